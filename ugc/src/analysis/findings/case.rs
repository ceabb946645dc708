//! What every rule is given.

#[cfg(test)]
use super::wording::{MILLISECOND, share};
use super::{gaps::Gaps, process_alarms::ProcessAlarms};
use crate::{
    analysis::{bound::Reached, live::Growth},
    record::{Meanings, Summary},
};

pub struct Case<'a> {
    pub summary: Summary,
    /// The CPU time of its processes.
    pub cpu_ns: Option<u64>,
    /// The number of CPUs on which it may run, if it is one process.
    pub cpus: Option<u64>,
    pub growth: Option<Growth>,
    pub reached: Reached,
    pub gaps: &'a Gaps,
    pub process_alarms: &'a ProcessAlarms,
    pub meanings: &'static Meanings,
}

#[cfg(test)]
impl Case<'_> {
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
        Self {
            summary,
            cpu_ns: None,
            cpus: None,
            growth: None,
            reached: Reached::new(),
            gaps: Box::leak(Box::default()),
            process_alarms: Box::leak(Box::default()),
            meanings: &Meanings::NONE,
        }
    }

    pub fn with_cpu(mut self, collector_ms: u64, program_ms: u64) -> Self {
        self.summary.collector_cpu_ns = Some(collector_ms * MILLISECOND);
        Self { cpu_ns: Some((collector_ms + program_ms) * MILLISECOND), ..self }
    }

    /// Turns its pauses into stalls called `name`.
    pub fn into_stalls(mut self, name: &str, pause: bool) -> Self {
        let stalls = self.summary.kinds.remove(0);
        self.summary.stalls.push(crate::record::KindSummary { name: name.into(), pause, ..stalls });
        self
    }
}
