//! The running totals of one runtime in one process.

use std::mem;

use super::{
    config::ConfigHistory, counts::Counts, cpu::CpuTotals, heap::HeapTotals, memory::MemoryOf,
    period::Period, traced_again::TracedAgain,
};
use crate::{
    analysis::{
        coverage::Coverage,
        directory::Owner,
        findings::{Gaps, ProcessAlarms, Witness},
        lost_time::LostTime,
        memory::ProcessMemory,
    },
    record::{Class, ExitCause, Record, Span, TracedProcess, Untraced, Usage},
};

pub struct Tally {
    pub owner: Owner,
    pub start: u64,
    start_cpu: Option<u64>,
    /// Whether an earlier interval has been closed.
    is_continuation: bool,
    config: ConfigHistory,
    heap: HeapTotals,
    /// A trend needs all the time there is, so intervals do not reset it.
    pub memory: ProcessMemory,
    witness: Witness,
    traced_since: u64,
    pub lost_time: LostTime,
    /// How much of `lost_time` was reported in earlier intervals.
    stopped_before: u64,
    thread_stalled_before: u64,
    untraced: Untraced,
    /// The processes that had ceased to be left out when this interval began.
    formerly_untraced: u64,
    gaps: Gaps,
    /// Whether the trace gives the collector's CPU time. An idle process then has no record of it.
    measures_collector: bool,
    totals: Totals,
}

/// The totals that are reset at the start of each interval.
#[derive(Default)]
struct Totals {
    counts: Counts,
    pauses: Coverage,
    lacks_cpu: bool,
    cpu: Option<CpuTotals>,
}

impl Tally {
    pub fn new(owner: Owner, start: u64, cpu: Option<u64>, untraced: Untraced) -> Self {
        Self {
            memory: ProcessMemory::new(owner.meanings),
            witness: Witness::default(),
            traced_since: start,
            owner,
            start,
            start_cpu: cpu,
            is_continuation: false,
            config: ConfigHistory::default(),
            heap: HeapTotals::default(),
            lost_time: LostTime::default(),
            stopped_before: 0,
            thread_stalled_before: 0,
            untraced,
            formerly_untraced: untraced.former(),
            gaps: Gaps::default(),
            measures_collector: false,
            totals: Totals::default(),
        }
    }

    /// The heap of any earlier program is gone, and its sizes say nothing about this one.
    pub fn start_program(&mut self, process: &TracedProcess) {
        self.heap.start_program(process.from_start == Some(true));
        self.config = ConfigHistory::of(process);
        self.memory = ProcessMemory::new(self.owner.meanings);
        self.memory.add(&Record::Process(process.clone()));
    }

    pub fn is_empty(&self) -> bool {
        self.totals.counts.is_empty() && self.witness.is_empty()
    }

    pub fn is_empty_continuation(&self) -> bool {
        self.is_continuation && self.is_empty()
    }

    pub fn add(&mut self, record: &Record) {
        self.memory.add(record);
        match record {
            Record::Span(span) | Record::Totals(span) => self.add_span(span),
            Record::Lost(lost) => self.totals.counts.add_lost(lost.count),
            Record::Untraced(untraced) => self.untraced = *untraced,
            Record::Reconfigured(process) => self.config.change_to(&process.config),
            Record::Exhaustion(it) => {
                self.witness.add_exhaustion(it, &self.memory, self.traced_since)
            }
            Record::Gap(gap) => self.gaps.add(gap),
            Record::Cpu(cpu) => {
                self.measures_collector = cpu.collector_cpu_ns.is_some();
                self.totals.cpu.get_or_insert(CpuTotals::IDLE).merge(CpuTotals::of(cpu));
            }
            _ => {}
        }
    }

    fn add_span(&mut self, span: &Span) {
        let Totals { counts, pauses, lacks_cpu, .. } = &mut self.totals;
        self.lost_time.add(span);
        counts.add(span, self.owner.meanings);
        if matches!(span.class, Class::Collection | Class::Cycle) {
            self.heap.add(span);
        }
        if span.is_pause() {
            pauses.add_span(span);
            self.witness.add_pause(span);
            *lacks_cpu |= span.facts.cpu_ns.is_none();
        }
    }

    /// Returns the totals up to `end`, and starts the next interval there. `usage` is the process's
    /// at that moment, if it is known.
    pub fn close(&mut self, end: u64, usage: Option<&Usage>) -> Period {
        let Totals { counts, pauses, lacks_cpu, cpu } = mem::take(&mut self.totals);
        let is_idle = self.measures_collector && counts.is_empty();
        let end_cpu = usage.and_then(|usage| usage.cpu_ns);
        let cause = usage.and_then(|usage| usage.cause);
        self.memory.has_run_out = usage.is_some_and(Usage::has_run_out);
        let since_before =
            |total: u64, before: &mut u64| total.saturating_sub(mem::replace(before, total));
        let period = Period {
            owner: self.owner.clone(),
            processes: 1,
            traced_again: TracedAgain::of(&self.owner, cause),
            start: self.start,
            end,
            dates: None,
            traced_ns: end.saturating_sub(self.start),
            cpu_ns: end_cpu.zip(self.start_cpu).map(|(end, start)| end.saturating_sub(start)),
            init_cpu_ns: self.start_cpu.filter(|_| !self.is_continuation),
            gc_ns: pauses.time(),
            gc_cpu_ns: (!lacks_cpu).then(|| pauses.cpu()),
            cpu: cpu.or(is_idle.then_some(CpuTotals::IDLE)).unwrap_or_default(),
            stopped_ns: since_before(self.lost_time.stopped_ns(), &mut self.stopped_before),
            thread_stalled_ns: since_before(
                self.lost_time.thread_stalled_ns(),
                &mut self.thread_stalled_before,
            ),
            current_pause_ns: self.lost_time.current_pause_ns(end),
            untraced: mem::replace(&mut self.formerly_untraced, self.untraced.former())
                ..self.untraced.total,
            rss_bytes: usage.and_then(|usage| usage.rss_bytes),
            memory: MemoryOf {
                outlook: self.memory.outlook(end),
                pid: self.owner.pid,
                ns_pid: self.owner.ns_pid,
                has_ended: cause.is_some_and(|cause| cause != ExitCause::TraceEnded),
            },
            out_of_memory: self.witness.close(cause, &self.memory, [self.traced_since, end]),
            config: self.config.close(),
            heap: self.heap.close(),
            counts,
            reached: self.memory.reached.into_iter().collect(),
            gaps: self.gaps.close(),
            process_alarms: ProcessAlarms::default(),
        };
        (self.start, self.start_cpu, self.is_continuation) = (end, end_cpu, true);
        period
    }
}
