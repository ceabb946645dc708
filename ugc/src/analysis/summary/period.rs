//! The totals of one stretch of time, which can still be added to those of other processes.

use std::ops::Range;

use jiff::Timestamp;

use super::{
    config::ConfigHistory, counts::Counts, cpu::CpuTotals, heap::HeapFigures, kinds,
    memory::MemoryOf, settings::Settings, traced_again::TracedAgain,
};
use crate::{
    analysis::{
        bound::Reached,
        directory::Owner,
        durations::Durations,
        findings::{Case, Gaps, OutOfMemory, ProcessAlarms},
        group::By,
        sums::{self, add},
    },
    record::Summary,
};

pub struct Period {
    /// If several processes were merged, this is the first.
    pub owner: Owner,
    /// How many periods of single processes were merged.
    pub processes: u64,
    pub traced_again: TracedAgain,
    pub start: u64,
    pub end: u64,
    /// Those of `start` and `end`, if they are wanted.
    pub dates: Option<(Timestamp, Timestamp)>,
    /// The sum of the times for which each process was traced.
    pub traced_ns: u64,
    pub cpu_ns: Option<u64>,
    pub init_cpu_ns: Option<u64>,
    pub gc_ns: u64,
    pub gc_cpu_ns: Option<u64>,
    pub cpu: CpuTotals,
    pub stopped_ns: u64,
    pub thread_stalled_ns: u64,
    pub current_pause_ns: Option<u64>,
    /// The processes that were left out in this time, numbered so that periods which overlap do not
    /// count them twice.
    pub untraced: Range<u64>,
    pub rss_bytes: Option<u64>,
    pub memory: MemoryOf,
    /// In a service, that is among the alarms of its processes.
    pub out_of_memory: OutOfMemory,
    /// If several processes were merged, that of one which paused more than the others.
    pub config: ConfigHistory,
    pub heap: HeapFigures,
    pub counts: Counts,
    pub reached: Reached,
    pub gaps: Gaps,
    /// Those of the processes that were merged, each judged by itself.
    pub process_alarms: ProcessAlarms,
}

impl Period {
    pub fn merge(&mut self, mut other: Self) {
        for period in [&mut *self, &mut other] {
            period.judge_as_process();
        }
        self.process_alarms.merge(other.process_alarms);
        self.gaps.merge(other.gaps);
        self.cpu.merge(other.cpu);
        if other.gc_ns / other.processes > self.gc_ns / self.processes {
            self.config = other.config;
        }
        self.processes += other.processes;
        self.traced_again.merge(other.traced_again);
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        self.dates = self.dates.zip(other.dates).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        add(&mut self.traced_ns, other.traced_ns);
        self.cpu_ns = sums::of_both(self.cpu_ns, other.cpu_ns);
        self.init_cpu_ns = sums::of_both(self.init_cpu_ns, other.init_cpu_ns);
        add(&mut self.gc_ns, other.gc_ns);
        self.gc_cpu_ns = sums::of_both(self.gc_cpu_ns, other.gc_cpu_ns);
        add(&mut self.stopped_ns, other.stopped_ns);
        add(&mut self.thread_stalled_ns, other.thread_stalled_ns);
        self.current_pause_ns = self.current_pause_ns.max(other.current_pause_ns);
        self.untraced = self.untraced.start.min(other.untraced.start)
            ..self.untraced.end.max(other.untraced.end);
        self.rss_bytes = self.rss_bytes.max(other.rss_bytes);
        self.memory.merge(other.memory);
        self.out_of_memory = OutOfMemory::default();
        self.heap.merge(other.heap);
        self.counts.merge(other.counts);
        self.reached.extend(other.reached);
    }

    /// One sick worker would vanish in the sums of a service.
    fn judge_as_process(&mut self) {
        if self.processes == 1 {
            let findings = self.summary(Settings::default()).findings;
            self.process_alarms = ProcessAlarms::of(self.owner.pid, findings);
        }
    }

    /// The CPU time of its processes. Where a replay has cut off their `process` and `exit` records,
    /// that is the sum of the `cpu` records between.
    pub fn process_cpu_ns(&self) -> Option<u64> {
        self.cpu_ns.or(Some(self.cpu.process_ns).filter(|&cpu_ns| cpu_ns > 0))
    }

    /// The durations of the pauses of all kinds.
    pub fn pauses(&self) -> Durations {
        self.counts.kinds.durations(|is_pause| is_pause)
    }

    pub fn summary(&self, settings: Settings) -> Summary {
        let Self { owner, counts, .. } = self;
        let is_service = settings.by == By::Service;
        let share =
            |part: u64, whole: u64| (whole > 0).then(|| (part as f64 / whole as f64).min(1.0));
        let cpu = self.gc_cpu_ns.zip(self.cpu_ns);
        let mut summary = Summary {
            pid: (!is_service).then_some(owner.pid),
            comm: owner.comm.clone(),
            language: owner.language.clone(),
            service: owner.service.name.clone(),
            pod_namespace: owner.service.pod_namespace.clone(),
            processes: is_service.then_some(self.processes - self.traced_again.count),
            traced_ns: is_service.then_some(self.traced_ns),
            start_ns: self.start,
            elapsed_ns: self.end.saturating_sub(self.start),
            time: self.dates.map(|(start, _)| start),
            end_time: self.dates.map(|(_, end)| end),
            cpu_ns: self.cpu_ns,
            init_cpu_ns: self.init_cpu_ns,
            gc_ns: self.gc_ns,
            gc_cpu_ns: self.gc_cpu_ns,
            gc_fraction: share(self.gc_ns, self.traced_ns),
            gc_cpu_fraction: cpu.and_then(|(gc, all)| share(gc, all)),
            collector_cpu_ns: self.cpu.collector_ns,
            collector_cpu_fraction: (self.cpu.collector_ns.zip(self.process_cpu_ns()))
                .and_then(|(collector, all)| share(collector, all)),
            stopped_ns: self.stopped_ns,
            stopped_fraction: share(self.stopped_ns, self.traced_ns),
            thread_stalled_ns: self.thread_stalled_ns,
            current_pause_ns: self.current_pause_ns,
            lost_hits: counts.lost,
            untraced_processes: self.untraced.end.saturating_sub(self.untraced.start),
            rss_bytes: self.rss_bytes,
            all_pauses: kinds::summarise("all", true, &self.pauses(), None),
            kinds: counts.kinds.summaries(),
            stalls: counts.stalls.summaries(),
            config: self.config.summary(),
            reasons: counts.evidence.groups.reasons(owner.meanings),
            transitions: counts.transitions(),
            bottlenecks: counts.bottlenecks(),
            triggers: counts.triggers.worst(settings.explicit_only),
            histogram: settings.has_histogram.then(|| counts.histogram()),
            ..Summary::default()
        };
        self.heap.describe(&mut summary);
        let mutator_cpu = cpu.and_then(|(gc, all)| all.checked_sub(gc)).filter(|&cpu| cpu > 0);
        summary.allocated_bytes_per_second = (summary.allocated_bytes.zip(mutator_cpu))
            .map(|(bytes, cpu)| (bytes as f64 * 1e9 / cpu as f64) as u64);
        self.memory.describe(&mut summary);

        let mut reached = self.reached.clone();
        reached.extend(self.heap.reached().chain(counts.triggers.reached));
        reached.extend(counts.evidence.groups.reached);
        let case = Case {
            summary,
            cpu_ns: self.process_cpu_ns(),
            cpus: owner.cpus.filter(|_| self.processes == 1),
            version: self.config.version.as_deref(),
            changed_settings: &self.config.changed,
            memory: &self.memory.outlook,
            pid: self.memory.pid,
            ns_pid: self.memory.ns_pid,
            has_ended: self.memory.has_ended,
            out_of_memory: &self.out_of_memory,
            reached,
            gaps: &self.gaps,
            process_alarms: &self.process_alarms,
            meanings: owner.meanings,
        };
        Summary { findings: counts.evidence.findings(&case), ..case.summary }
    }
}
