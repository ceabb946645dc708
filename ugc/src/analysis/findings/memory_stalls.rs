//! Threads that wait for memory, or are made to mark, because the collector cannot keep up.

use super::case::{Case, MIN_COST_NS, alarm, share};
use crate::{
    analysis::{
        sums::add,
        units::{count, time},
    },
    record::{Finding, Span},
};

/// The share of time in mark assists that is an alarm. A healthy program spends a little on them in
/// most cycles.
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

    pub fn find(&self, case: &Case) -> Option<Finding> {
        let (summary, assist_ns) = (&case.summary, self.total_ns);
        let stalls = summary.stalls.iter().filter(|stall| !stall.pause);
        let stalled_ns = summary.thread_stalled_ns.saturating_sub(assist_ns);
        let assists_much =
            assist_ns >= MIN_COST_NS && share(assist_ns, summary.whole_ns()) >= MUCH_ASSIST_SHARE;
        let evidence = match stalls.max_by_key(|stall| stall.total_ns) {
            Some(stalls) if case.matters(stalls.total_ns, stalls.max_ns) => format!(
                "{} took {}, and the longest {}",
                count(stalls.count, &format!("{} stall", stalls.name)),
                time(stalls.total_ns),
                time(stalls.max_ns),
            ),
            None if case.matters(stalled_ns, stalled_ns) => {
                format!("they have waited for {}, and still do", time(stalled_ns))
            }
            _ if assists_much => {
                format!("they were made to help with marking for {}", time(assist_ns))
            }
            _ => return None,
        };
        let text = format!(
            "Threads stall for memory: in {}, {evidence}. The collector cannot keep up: give it a \
             larger heap, or allocate less.",
            time(summary.elapsed_ns)
        );
        Some(alarm("memory-stalls", text))
    }
}

#[cfg(test)]
mod tests {
    use super::{super::case::MILLISECOND, *};

    #[test]
    fn stalls_must_matter_and_assists_must_take_a_twentieth_of_the_time() {
        let is_found = |stalls, assist_ms: u64| {
            let case = Case::of_a_minute(stalls, 10).into_stalls("allocation", false);
            MarkAssists { total_ns: assist_ms * MILLISECOND }.find(&case).is_some()
        };
        assert_eq!([is_found(60, 0), is_found(59, 2999), is_found(59, 3000)], [true, false, true]);
    }
}
