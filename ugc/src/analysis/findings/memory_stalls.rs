//! Threads that wait for memory, or are made to mark, because the collector cannot keep up.

use super::{
    case::Case,
    costs::{Costs, MIN_COST_NS},
    stops::NOTICEABLE_NS,
    wording::{alarm, share},
};
use crate::{
    analysis::{
        sums::add,
        units::{count, time},
    },
    record::{Finding, Span},
};

/// Stalls that add up to this share of the time are an alarm, and so is a noticeable one.
const MUCH_STALLED_SHARE: f64 = 0.01;
/// The share of the CPU time in mark assists that is an alarm. A healthy program spends a little on
/// them in most cycles.
const MUCH_ASSIST_SHARE: f64 = 0.05;

#[derive(Default)]
pub struct MarkAssists {
    total_ns: u64,
}

impl MarkAssists {
    pub fn add(&mut self, pause: &Span) {
        add(&mut self.total_ns, pause.facts.assist_ns.unwrap_or(0));
    }

    pub fn merge(&mut self, other: Self) {
        add(&mut self.total_ns, other.total_ns);
    }

    /// An assist's time includes its wait for a CPU, so
    /// it counts only as a part of the collector's CPU time, where that is known.
    fn are_much(&self, case: &Case, costs: &Costs) -> bool {
        let collector_ns = case.summary.collector_cpu_ns;
        let assist_ns = self.total_ns.min(collector_ns.unwrap_or(u64::MAX));
        assist_ns >= MIN_COST_NS
            && case.cpu_ns.is_some_and(|cpu_ns| share(assist_ns, cpu_ns) >= MUCH_ASSIST_SHARE)
            && (collector_ns.is_none() || costs.blame_for_cpu(false).is_some())
    }

    pub fn find(&self, case: &Case, costs: &Costs) -> Option<Finding> {
        if case.meanings.stalls_are_work {
            return None;
        }
        let (summary, assist_ns) = (&case.summary, self.total_ns);
        let stalls = summary.stalls.iter().filter(|stall| !stall.pause);
        let stalled_ns = summary.thread_stalled_ns.saturating_sub(assist_ns);
        let matter = |total_ns, longest_ns| {
            total_ns >= MIN_COST_NS
                && (share(total_ns, summary.whole_ns()) >= MUCH_STALLED_SHARE
                    || longest_ns >= NOTICEABLE_NS)
        };
        let (cost_ns, evidence) = match stalls.max_by_key(|stall| stall.total_ns) {
            Some(stalls) if matter(stalls.total_ns, stalls.max_ns) => {
                let many = count(stalls.count, &format!("{} stall", stalls.name));
                let [total, longest] = [stalls.total_ns, stalls.max_ns].map(time);
                (stalls.total_ns, format!("{many} took {total}, and the longest {longest}"))
            }
            None if matter(stalled_ns, stalled_ns) => {
                (stalled_ns, format!("they have waited for {}, and still do", time(stalled_ns)))
            }
            _ if self.are_much(case, costs) => {
                let evidence =
                    format!("they were made to help with marking for {}", time(assist_ns));
                (assist_ns.min(summary.collector_cpu_ns.unwrap_or(u64::MAX)), evidence)
            }
            _ => return None,
        };
        let text = format!(
            "Threads stall for memory, because the collector cannot keep up: in {}, {evidence}.",
            time(summary.observed_ns()),
        );
        // Many threads may stall at once, and the process can get no more back than all its time.
        Some(alarm("memory-stalls", cost_ns.min(summary.whole_ns()), text))
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{stops::Stops, wording::MILLISECOND},
        *,
    };
    use crate::tuning::Meanings;

    fn is_found(case: &Case, assist_ms: u64) -> bool {
        let costs = Costs::new(case, Stops::default(), 0.0);
        MarkAssists { total_ns: assist_ms * MILLISECOND }.find(case, &costs).is_some()
    }

    #[test]
    fn stalls_must_matter() {
        let stalls = |count| Case::of_a_minute(count, 10).into_stalls("allocation", false);
        assert_eq!([is_found(&stalls(60), 0), is_found(&stalls(59), 0)], [true, false]);
        let meanings = &Meanings { stalls_are_work: true, ..Meanings::NONE };
        assert!(!is_found(&Case { meanings, ..stalls(60) }, 0));
    }

    #[test]
    fn assists_are_judged_against_cpu_time() {
        let using =
            |collector_ms, program_ms| Case::of_a_minute(1, 1).with_cpu(collector_ms, program_ms);
        assert!(is_found(&using(9000, 51_000), 3000));
        assert!(!is_found(&using(300_000, 1_620_000), 3000), "on 32 CPUs");
        assert!(!is_found(&using(3000, 57_000), 9000), "while they wait for a CPU");
    }
}
