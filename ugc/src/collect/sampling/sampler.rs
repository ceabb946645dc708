//! Adds the times that samples give to the spans of one process.

use std::{io, mem, sync::Arc};

use super::{
    collector_time::CollectorTime,
    process_time::ProcessTime,
    rosters::{KeptRoster, Reading, Rosters},
    usage::Usage,
    why,
};
use crate::{
    bpf::{Counters, RosterTable},
    probe::{Plan, Workers},
    process::{CpuTime, Namespace, Process},
    record::{Bottleneck, Span},
    runtime::Runtime,
    sys::diagnostics,
};

/// What all processes share.
#[derive(Clone)]
pub struct Sampling {
    counters: Counters,
    namespace: Namespace,
    rosters: Arc<Rosters>,
}

/// The sampling of one runtime in one process.
pub struct Sampler {
    sampling: Sampling,
    process: Arc<Process>,
    workers: Option<Workers>,
    roster: Option<Arc<KeptRoster>>,
    /// The number of CPUs on which the process may run.
    cpus: u64,
    process_time: ProcessTime,
    collector_time: CollectorTime,
    /// The process's CPU time at the start, and how much of what followed has been reported, in all
    /// and as the collector's.
    start_ns: u64,
    reported_ns: u64,
    reported_collector_ns: u64,
}

impl Sampling {
    pub fn new(
        counters: Counters,
        table: Arc<RosterTable>,
        namespace: Namespace,
    ) -> io::Result<Self> {
        Ok(Self { counters, namespace, rosters: Arc::new(Rosters::start(table)?) })
    }

    /// Call this before the probes of `attachment` are set, so that its first pause is sampled in
    /// full. It may block.
    pub fn start(
        &self,
        attachment: u32,
        process: &Arc<Process>,
        runtime: &dyn Runtime,
        plan: &Plan,
    ) -> Sampler {
        let takes_samples = plan.sites.iter().any(|site| site.reads.sample);
        let workers = runtime.workers().filter(|_| takes_samples);
        let ids = process.ids(&self.namespace).ok();
        let clock = ids.map(CpuTime::of).unwrap_or_default();
        let mut process_time = ProcessTime::new(process.clone(), clock);
        Sampler {
            sampling: self.clone(),
            process: process.clone(),
            workers: runtime.workers(),
            roster: workers.and_then(|workers| self.rosters.create(attachment, process, workers)),
            cpus: ids.and_then(|ids| ids.allowed_cpus()).unwrap_or(u64::MAX),
            start_ns: process_time.read(),
            process_time,
            collector_time: CollectorTime::new(runtime.workers()),
            reported_ns: 0,
            reported_collector_ns: 0,
        }
    }
}

impl Sampler {
    /// CPU time that the process is known to have used by the end of its latest pause.
    pub fn cpu_ns(&self) -> Option<u64> {
        Some(self.process_time.at_least()).filter(|&cpu_ns| cpu_ns > 0)
    }

    fn roster_with_dedicated(&self) -> Option<&Arc<KeptRoster>> {
        self.roster.as_ref().filter(|_| self.workers.is_some_and(|it| it.has_dedicated()))
    }

    /// Has the dedicated workers read soon, if that is due. They work between pauses too.
    pub fn request_reading(&self, now: u64) {
        if let Some(roster) = self.roster_with_dedicated() {
            self.sampling.rosters.request_update(roster, now);
        }
    }

    /// Reads them at once, which takes a system call for each few threads of the process.
    pub fn take_reading(&self) {
        if let Some(roster) = self.roster_with_dedicated() {
            roster.update();
        }
    }

    /// The CPU time that the process has used since the last call, and the collector's part of it.
    pub fn take_cpu_times(&mut self) -> (u64, Option<u64>) {
        let reading = self.roster.as_ref().and_then(|roster| roster.reading());
        if let Some(Reading { time, used_ns: Some(used_ns) }) = reading {
            self.collector_time.correct(used_ns, time);
        }
        let are_workers_known = match self.workers {
            Some(workers) if workers.has_dedicated() => {
                reading.is_some_and(|it| it.used_ns.is_some())
            }
            workers => workers.is_none() || self.roster.is_some(),
        };
        let used_ns = self.process_time.read().saturating_sub(self.start_ns);
        let collector_ns = self.collector_time.total_ns().filter(|_| are_workers_known);
        let rise = |total: u64, reported: &mut u64| total - mem::replace(reported, total);
        (
            rise(used_ns, &mut self.reported_ns),
            collector_ns.map(|total| rise(total.min(used_ns), &mut self.reported_collector_ns)),
        )
    }

    pub fn add_times(&mut self, span: &mut Span) {
        let Some(samples) = span.samples.take() else { return };
        match &self.roster {
            Some(roster) => self.sampling.rosters.request_update(roster, span.end_ns()),
            None if self.workers.is_some() || !samples.same_thread => return,
            None => {}
        }
        if span.is_concurrent_work() {
            return self.collector_time.add_cycle(&samples);
        }
        let usage = Usage::between(&samples);
        span.facts.cpu_ns = Some(usage.cpu());
        self.process_time.note(span, samples.end.own_cpu.cast_signed().max(0).cast_unsigned());
        if !span.blocks_program() {
            // Nothing says which of the phases that the user has named are the collector's.
            return self.collector_time.note_unmeasured();
        }
        if span.gc {
            self.collector_time.add(span, &samples, &usage, &self.process);
        }

        why::explain(span, &usage, self.sampling.counters, self.cpus);
        let is_short = self.roster.as_ref().is_some_and(|roster| roster.is_short());
        if span.facts.bottleneck == Some(Bottleneck::Blocked)
            && (is_short || samples.end.is_roster_full != 0)
        {
            (span.facts.bottleneck, span.facts.blocked_ns) = (None, None);
            diagnostics::warn_once(format!(
                "no bottleneck for some pauses of process {}: its collector slept, and may have \
                 waited for threads that were too many to read",
                self.process.pid()
            ));
        }
    }
}
