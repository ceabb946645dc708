//! The CPU time of the threads that work only for the collector.

use std::collections::HashMap;

use ugc_common::NamedThread;

use super::choice::{ThreadKey, key};
use crate::probe::Workers;

#[derive(Default)]
pub struct DedicatedThreads {
    /// What each had used at the latest listing. `None` before the first.
    latest: Option<HashMap<ThreadKey, u64>>,
    used_ns: u64,
}

impl DedicatedThreads {
    /// Takes a listing of the process's threads. Returns what the dedicated ones have used since the
    /// first, those that have exited included, or `None` if this release does not name its threads.
    pub fn measure(&mut self, all: &[NamedThread], workers: &Workers) -> Option<u64> {
        let dedicated = all.iter().filter(|it| workers.is_dedicated(&it.name));
        let now = HashMap::from_iter(dedicated.map(|it| (key(&it.thread), it.thread.totals.cpu)));
        if let Some(earlier) = &self.latest {
            let rise = |(key, cpu): (_, &u64)| cpu.saturating_sub(*earlier.get(key).unwrap_or(&0));
            self.used_ns += now.iter().map(rise).sum::<u64>();
        }
        self.latest = Some(now);
        let has_names = workers.include_program || all.iter().any(|it| workers.has_name(&it.name));
        has_names.then_some(self.used_ns)
    }
}

#[cfg(test)]
mod tests {
    use ugc_common::{Thread, Totals};

    use super::*;
    use crate::probe::Concurrency;

    #[test]
    fn a_thread_counts_from_the_first_listing_or_its_birth_until_it_exits() {
        let workers = Workers::named(&["g", "v"]).with(Concurrency::Dedicated { except: &["v"] });
        let mut threads = DedicatedThreads::default();
        let mut measure = |all: &[(u8, u64, u64)]| {
            let thread = |&(letter, task, cpu)| NamedThread {
                thread: Thread { task, start_time: 0, totals: Totals { cpu, ..Totals::default() } },
                name: [letter; 16],
            };
            threads.measure(&Vec::from_iter(all.iter().map(thread)), &workers)
        };
        assert_eq!(measure(&[(b'g', 1, 100), (b'v', 2, 100)]), Some(0));
        assert_eq!(measure(&[(b'g', 1, 110), (b'v', 2, 900), (b'g', 3, 5)]), Some(15));
        assert_eq!(measure(&[(b'g', 3, 6), (b'x', 4, 900)]), Some(16));
        assert_eq!(measure(&[(b'x', 4, 900)]), None);
    }
}
