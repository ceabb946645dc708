//! What every rule is given.

use std::collections::BTreeSet;

#[cfg(test)]
use super::wording::{MILLISECOND, share};
use super::{gaps::Gaps, process_alarms::ProcessAlarms, witness::OutOfMemory};
use crate::{
    analysis::{bound::Reached, memory::Outlook},
    record::{Summary, Text},
    tuning::Meanings,
};

pub struct Case<'a> {
    pub summary: Summary,
    /// The CPU time of its processes.
    pub cpu_ns: Option<u64>,
    /// The number of CPUs on which it may run, if it is one process.
    pub cpus: Option<u64>,
    pub version: Option<&'a str>,
    /// The names of those that have had more than one value.
    pub changed_settings: &'a BTreeSet<Text>,
    /// These four are of one process. In a service, that is the one whose memory matters most.
    pub memory: &'a Outlook,
    pub pid: u32,
    pub ns_pid: Option<u32>,
    pub has_ended: bool,
    pub out_of_memory: &'a OutOfMemory,
    pub reached: Reached,
    pub gaps: &'a Gaps,
    pub process_alarms: &'a ProcessAlarms,
    pub meanings: &'static Meanings,
}

impl Case<'_> {
    /// How many CPUs it can keep busy.
    pub fn usable_cpus(&self) -> Option<f64> {
        let allowed = self.cpus.map(|cpus| cpus as f64);
        allowed.into_iter().chain(self.summary.config.cpu_limit).reduce(f64::min)
    }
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
            version: None,
            changed_settings: Box::leak(Box::default()),
            memory: Box::leak(Box::default()),
            pid: 1,
            ns_pid: None,
            has_ended: false,
            out_of_memory: Box::leak(Box::default()),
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
