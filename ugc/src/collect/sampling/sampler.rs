//! Adds the times that samples give to the spans of one process.

use std::{io, sync::Arc};

use super::{
    process_time::ProcessTime,
    rosters::{KeptRoster, Rosters},
    usage::Usage,
    why,
};
use crate::{
    bpf::{Counters, RosterTable},
    probe::Plan,
    process::{Namespace, Process},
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
    pid: u32,
    has_workers: bool,
    roster: Option<Arc<KeptRoster>>,
    process_time: ProcessTime,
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
        Sampler {
            sampling: self.clone(),
            pid: process.pid(),
            has_workers: runtime.workers().is_some(),
            roster: workers.and_then(|workers| self.rosters.create(attachment, process, workers)),
            process_time: ProcessTime::new(process.clone(), &self.namespace),
        }
    }
}

impl Sampler {
    /// CPU time that the process is known to have used by the end of its latest pause.
    pub fn cpu_ns(&self) -> Option<u64> {
        self.process_time.at_least()
    }

    pub fn add_times(&mut self, span: &mut Span) {
        let Some(samples) = span.samples.take() else { return };
        match &self.roster {
            Some(roster) => self.sampling.rosters.request_update(roster, span.end_ns()),
            None if self.has_workers || !samples.same_thread => return,
            None => {}
        }
        let usage = Usage::between(&samples);
        span.facts.cpu_ns = Some(usage.cpu());
        self.process_time.note(span, samples.end.own_cpu);
        if !span.blocks_program() {
            return;
        }

        why::explain(span, &usage, self.sampling.counters);
        let is_short = self.roster.as_ref().is_some_and(|roster| roster.is_short());
        if span.facts.bottleneck == Some(Bottleneck::Blocked)
            && (is_short || samples.end.is_roster_full != 0)
        {
            (span.facts.bottleneck, span.facts.blocked_ns) = (None, None);
            diagnostics::warn_once(format!(
                "no bottleneck for some pauses of process {}: its collector slept, and may have \
                 waited for threads that were too many to read",
                self.pid
            ));
        }
    }
}
