//! The collector's part in the CPU time of workers that have other jobs too, such as compiling.
//!
//! No counter tells those apart. So this takes what the workers use while a collection is under
//! way, less what they have lately used in as much time between collections.

use ugc_common::Sample;

use super::usage::Usage;
use crate::record::{Kind, Samples, Span};

/// The rate of the other jobs is that of about this much time between collections.
const RECENT_NS: u64 = 1_000_000_000;
/// A shorter time between collections says little about that rate, and counts for less.
const TELLING_NS: u64 = RECENT_NS / 10;

/// Follows the collections of one heap.
#[derive(Default)]
pub struct SharedWorkers {
    marking_since: Option<u64>,
    /// Nothing tells when the sweeping ends. It takes no longer than the marking did.
    sweeping_until: u64,
    /// The end of the latest pause or stall, and the sample there.
    last: Option<(u64, Sample)>,
    between_ns: u64,
    between_cpu_ns: u64,
    /// Where the other jobs have used less than their rate, this is taken off the next result.
    debt_ns: u64,
}

impl SharedWorkers {
    /// Returns what the workers have done for the collector in `span`, and since the one before.
    pub fn add(&mut self, span: &Span, samples: &Samples) -> u64 {
        let is_major = span.facts.kind == Some(Kind::Major);
        if is_major || span.is_stall() {
            self.marking_since.get_or_insert(span.start_ns);
        }
        let (mut cpu_ns, mut time_ns) = (Usage::between(samples).workers.cpu, span.duration_ns);
        if let Some((last_ns, last)) = self.last.replace((span.end_ns(), samples.end)) {
            let since = Usage::between(&Samples { begin: last, end: samples.begin, ..*samples });
            let since_ns = span.start_ns.saturating_sub(last_ns);
            if self.marking_since.is_some() || last_ns < self.sweeping_until {
                (cpu_ns, time_ns) = (cpu_ns + since.workers.cpu, time_ns + since_ns);
            } else {
                self.note_other_jobs(since.workers.cpu, since_ns);
            }
        }
        if let Some(since) = self.marking_since.take_if(|_| is_major) {
            self.sweeping_until = span.end_ns() + (span.end_ns() - since);
        }
        let rate = self.between_cpu_ns as f64 / self.between_ns.max(TELLING_NS) as f64;
        let of_others = (rate * time_ns as f64).round() as u64 + self.debt_ns;
        self.debt_ns = of_others.saturating_sub(cpu_ns).min(TELLING_NS);
        cpu_ns.saturating_sub(of_others)
    }

    fn note_other_jobs(&mut self, cpu_ns: u64, time_ns: u64) {
        if self.between_ns > RECENT_NS {
            (self.between_cpu_ns, self.between_ns) = (self.between_cpu_ns / 2, self.between_ns / 2);
        }
        (self.between_cpu_ns, self.between_ns) =
            (self.between_cpu_ns + cpu_ns, self.between_ns + time_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Class;

    #[test]
    fn the_usual_rate_of_other_jobs_is_not_the_collectors() {
        const MS: u64 = 1_000_000;
        // Each span lasts 10 ms and begins 200 after the last. Other jobs take half of a CPU.
        let [minor, major] = [Kind::Minor, Kind::Major].map(|kind| (Class::Collection, Some(kind)));
        let step = (Class::Stall, None);
        let spans = [(minor, 0), (minor, 0), (step, 5), (minor, 40), (major, 30), (minor, 20)];
        let (mut shared, mut collected) = (SharedWorkers::default(), 0);
        let add = |(((class, kind), before), index): (_, u64)| {
            collected += before * MS;
            let at = |time: u64| Sample { cpu: time / 2 + collected, ..Sample::default() };
            let (start_ns, duration_ns) = (index * 200 * MS, 10 * MS);
            let mut span = Span { class, start_ns, duration_ns, ..Span::default() };
            span.facts.kind = kind;
            let (begin, end) = (at(span.start_ns), at(span.end_ns()));
            shared.add(&span, &Samples { begin, end, same_thread: true, timed: None }) / MS
        };
        assert_eq!(Vec::from_iter(spans.into_iter().zip(0..).map(add))[1..], [0, 5, 40, 30, 20]);
    }
}
