//! Turns the scheduler's counters, sampled at both ends of a span, into its CPU time and the facts
//! of `--why`.

use std::sync::Arc;

use crate::{bpf::Counters, diagnostics, process::Process, runtime::Runtime, span::Span, why};

/// What all processes share.
#[derive(Clone)]
pub struct Sampling {
    pub counters: Counters,
    /// Whether pauses get the facts of `--why`, and not only their CPU time.
    pub explains: bool,
}

/// The sampling of one runtime in one process.
pub struct Sampler {
    sampling: Sampling,
    pid: u32,
    runtime: &'static dyn Runtime,
    cpu_ns: Option<u64>,
}

impl Sampling {
    pub fn start(&self, process: &Arc<Process>, runtime: &'static dyn Runtime) -> Sampler {
        Sampler { sampling: self.clone(), pid: process.pid(), runtime, cpu_ns: None }
    }
}

impl Sampler {
    /// The process's CPU time at its latest pause.
    pub fn cpu_ns(&self) -> Option<u64> {
        self.cpu_ns
    }

    pub fn add_times(&mut self, span: &mut Span) {
        let Some(samples) = span.samples else { return };
        if samples.begin.complete == 0 || samples.end.complete == 0 {
            let (pid, limit) = (self.pid, ugc_common::MAX_THREADS);
            return diagnostics::warn_once(format!(
                "no CPU time for the pauses of process {pid}: it has over {limit} threads"
            ));
        }
        self.cpu_ns = self.cpu_ns.max(Some(samples.end.cpu));
        span.facts.cpu_ns = Some(samples.end.cpu.saturating_sub(samples.begin.cpu));
        if self.sampling.explains && !span.is_concurrent() {
            why::explain(span, &samples, self.sampling.counters, self.runtime.has_workers());
        }
    }
}
