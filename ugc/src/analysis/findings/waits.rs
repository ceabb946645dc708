//! Pauses that were long because the collector had to wait: for a CPU, a disk or a lock.

use super::case::{Case, alarm, share};
use crate::{
    analysis::{
        sums::add,
        units::{percent, time},
    },
    record::{Bottleneck, Finding, Span},
};

#[derive(Default)]
pub struct Waits {
    /// The time in pauses that have the facts of `--why`, and its parts.
    explained_ns: u64,
    runqueue_ns: u64,
    throttled_ns: u64,
    blocked_ns: u64,
    paging_ns: u64,
    /// The time in pauses that have a CPU time, and the part of it for which no thread ran.
    sampled_ns: u64,
    off_cpu_ns: u64,
}

impl Waits {
    pub fn add(&mut self, Span { duration_ns, facts, .. }: &Span) {
        if let Some(cpu_ns) = facts.cpu_ns {
            add(&mut self.sampled_ns, *duration_ns);
            add(&mut self.off_cpu_ns, duration_ns.saturating_sub(cpu_ns));
        }
        let Some(bottleneck) = facts.bottleneck else { return };
        add(&mut self.explained_ns, *duration_ns);
        add(&mut self.runqueue_ns, facts.runqueue_ns.unwrap_or(0));
        add(&mut self.throttled_ns, facts.throttled_ns.unwrap_or(0));
        let is_paging = bottleneck == Bottleneck::PageFaults;
        let asleep = if is_paging { &mut self.paging_ns } else { &mut self.blocked_ns };
        add(asleep, facts.blocked_ns.unwrap_or(0));
    }

    pub fn merge(&mut self, other: Self) {
        add(&mut self.explained_ns, other.explained_ns);
        add(&mut self.runqueue_ns, other.runqueue_ns);
        add(&mut self.throttled_ns, other.throttled_ns);
        add(&mut self.blocked_ns, other.blocked_ns);
        add(&mut self.paging_ns, other.paging_ns);
        add(&mut self.sampled_ns, other.sampled_ns);
        add(&mut self.off_cpu_ns, other.off_cpu_ns);
    }

    pub fn explained_ns(&self) -> u64 {
        self.explained_ns
    }

    pub fn find(&self, case: &Case) -> Option<Finding> {
        let for_cpu_ns = self.runqueue_ns.saturating_add(self.throttled_ns);
        let asleep_ns = self.blocked_ns.saturating_add(self.paging_ns);
        let (name, wait_ns, what, remedy) = if self.explained_ns == 0 {
            let remedy = "run with --why to see whether it waits for a CPU, a disk or a lock";
            ("off-cpu", self.off_cpu_ns, "spent off the CPU", remedy)
        } else if for_cpu_ns >= asleep_ns && self.throttled_ns >= self.runqueue_ns {
            let what = "waiting for a CPU, throttled by its cgroup's quota";
            ("cpu-throttled", for_cpu_ns, what, "raise or remove the CPU limit")
        } else if for_cpu_ns >= asleep_ns {
            let remedy = "move other load off the host, or give the process a higher CPU weight";
            ("cpu-contention", for_cpu_ns, "waiting for a CPU that others were using", remedy)
        } else if self.paging_ns >= self.blocked_ns {
            let remedy = "add memory, or keep the heap out of swap";
            ("page-faults", asleep_ns, "waiting for pages to be read from disk", remedy)
        } else {
            let remedy =
                "look for a finalizer that does I/O or takes a lock, or a GC log on a slow disk";
            ("blocked", asleep_ns, "spent asleep", remedy)
        };
        let whole_ns = if self.explained_ns == 0 { self.sampled_ns } else { self.explained_ns };
        if wait_ns <= whole_ns / 2 || !case.matters(wait_ns, case.longest_pause_ns()) {
            return None;
        }
        let text = format!(
            "Most of the time in pauses was {what}: {} of {} ({}), and the longest pause took {}. \
             Don't tune the GC: {remedy}.",
            time(wait_ns),
            time(whole_ns),
            percent(share(wait_ns, whole_ns)),
            time(case.longest_pause_ns()),
        );
        Some(alarm(name, text))
    }
}

#[cfg(test)]
mod tests {
    use super::{super::case::MILLISECOND, *};

    #[test]
    fn a_wait_must_take_most_of_the_pauses_and_matter() {
        let name = |paused: u64, throttled: u64| {
            let [explained_ns, throttled_ns] = [paused, throttled].map(|ms| ms * MILLISECOND);
            let waits = Waits { explained_ns, throttled_ns, ..Waits::default() };
            Some(waits.find(&Case::of_a_minute(paused, 1))?.name)
        };
        assert_eq!([name(2000, 1001), name(2000, 1000)], [Some("cpu-throttled"), None]);
        assert_eq!(name(500, 500), None);
    }
}
