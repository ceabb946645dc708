//! What every rule is given, and the measures that rules share.
//!
//! An alarm needs both a cause and a cost: the pauses of a healthy program on a busy host also wait
//! for a CPU, but for too little time to matter.

use crate::{
    analysis::{
        bound::Reached,
        live::Growth,
        units::{percent, time},
    },
    record::{Finding, Meanings, Summary},
};

pub const MILLISECOND: u64 = 1_000_000;
/// A cost matters if it is this much in all...
pub const MIN_COST_NS: u64 = 100 * MILLISECOND;
/// ...and either this share of the time, or this long at once.
const MIN_COST_SHARE: f64 = 0.01;
const NOTICEABLE_NS: u64 = 50 * MILLISECOND;
/// This share of the time stopped is an alarm whatever its cause.
pub const MUCH_STOPPED_SHARE: f64 = 0.1;

pub struct Case {
    pub summary: Summary,
    pub growth: Option<Growth>,
    /// Whether the records come from a recording that holds only some of the collections.
    pub is_filtered: bool,
    pub reached: Reached,
    pub meanings: &'static Meanings,
}

impl Case {
    pub fn matters(&self, cost_ns: u64, longest_ns: u64) -> bool {
        cost_ns >= MIN_COST_NS
            && (share(cost_ns, self.summary.whole_ns()) >= MIN_COST_SHARE
                || longest_ns >= NOTICEABLE_NS)
    }

    pub fn longest_pause_ns(&self) -> u64 {
        self.summary.all_pauses.as_ref().map_or(0, |pauses| pauses.max_ns)
    }

    /// A clause that says how much the process stood still.
    pub fn time_stopped(&self) -> String {
        let summary = &self.summary;
        match summary.longest_stop_ns() {
            Some(longest_ns) => format!(
                "it stood still for {} of {}, and at most for {}",
                percent(summary.stopped_fraction.unwrap_or(0.0)),
                time(summary.elapsed_ns),
                time(longest_ns)
            ),
            None => format!("it did not pause in {}", time(summary.elapsed_ns)),
        }
    }
}

pub fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub fn alarm(name: &'static str, text: String) -> Finding {
    Finding { name, alarm: true, text }
}

pub fn remark(name: &'static str, text: String) -> Finding {
    Finding { name, alarm: false, text }
}

#[cfg(test)]
impl Case {
    /// A minute with `count` pauses of `milliseconds` each.
    pub fn of_a_minute(count: u64, milliseconds: u64) -> Self {
        let (elapsed_ns, each_ns) = (60_000 * MILLISECOND, milliseconds * MILLISECOND);
        let pauses = crate::record::KindSummary {
            name: "pause".into(),
            pause: true,
            count,
            total_ns: count * each_ns,
            min_ns: each_ns,
            mean_ns: each_ns,
            median_ns: each_ns,
            p99_ns: each_ns,
            max_ns: each_ns,
            cpu_ns: None,
        };
        let summary = Summary {
            elapsed_ns,
            gc_ns: pauses.total_ns,
            stopped_ns: pauses.total_ns,
            stopped_fraction: Some(share(pauses.total_ns, elapsed_ns)),
            kinds: vec![pauses.clone()],
            all_pauses: Some(pauses),
            ..Summary::default()
        };
        let (reached, meanings) = (Reached::new(), &Meanings::NONE);
        Self { summary, growth: None, is_filtered: false, reached, meanings }
    }

    /// Turns its pauses into stalls called `name`.
    pub fn into_stalls(mut self, name: &str, pause: bool) -> Self {
        let stalls = self.summary.kinds.remove(0);
        self.summary.stalls.push(crate::record::KindSummary { name: name.into(), pause, ..stalls });
        self
    }
}
