//! The metrics of lost time. Prometheus sees only the change between two samples of a counter, so
//! each counter exists, at 0, from the attach on. A process often dies right after a long pause, so
//! the counters of one that had such a pause outlive it for long enough to be scraped.

use std::{collections::VecDeque, mem, sync::atomic::AtomicU64, time::UNIX_EPOCH};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::{Registry, Unit},
};

use super::{Labels, with};
use crate::{
    analysis::lost_time::{LostTime, Standstill},
    record::{Record, Scope},
};

/// The values of the label `over`, and their nanoseconds.
const LONG_PAUSES: [(&str, u64); 2] = [("0.1", 100_000_000), ("1", 1_000_000_000)];
/// A stall and a stop next to it, such as a JVM's time to safepoint and its pause, count as one
/// stop if the gap is at most this long. With `--why`, ugc's own sampling leaves such a gap.
const SEAM_NS: u64 = 1_000_000;
/// How long the counters outlive their process: twice Prometheus's default scrape interval.
const LINGER_NS: u64 = 120_000_000_000;
/// Bounds the series of exited processes. Beyond this many, the oldest go early.
const MAX_LINGERING: usize = 1024;

type Seconds = Counter<f64, AtomicU64>;

#[derive(Default)]
pub struct LostMetrics {
    stopped: Family<Labels, Seconds>,
    thread_stalled: Family<Labels, Seconds>,
    long_pauses: Family<Labels, Counter>,
    long_thread_stalls: Family<Labels, Counter>,
    current_pause: Family<Labels, Gauge<f64, AtomicU64>>,
    attach_time: Family<Labels, Gauge<f64, AtomicU64>>,
    /// The exited processes whose series remain, oldest first, each with the time of its exit.
    lingering: VecDeque<(u64, Labels)>,
}

/// What one runtime in one process adds to its series, which a service's processes share.
pub struct LostSeries {
    lost: LostTime,
    /// How much of the time stopped, and of the time stalled, has been added to the counters.
    counted_ns: [u64; 2],
    /// The start and end of the latest unbroken stop of the whole process.
    latest_stop: (u64, u64),
    has_ended_in_stall: bool,
    /// For each of [`LONG_PAUSES`], the end of the last stop that it has counted.
    counted_until: [Option<u64>; 2],
    stopped: Seconds,
    thread_stalled: Seconds,
    long_pauses: [Counter; 2],
    long_thread_stalls: [Counter; 2],
    current_pause: Gauge<f64, AtomicU64>,
}

impl LostMetrics {
    pub fn register(&self, registry: &mut Registry) {
        registry.register_with_unit(
            "gc_stopped",
            "Time for which the whole process stood still, in pauses and stalls",
            Unit::Seconds,
            self.stopped.clone(),
        );
        registry.register_with_unit(
            "gc_thread_stalled",
            "Time that single threads lost to the collector, summed over the threads",
            Unit::Seconds,
            self.thread_stalled.clone(),
        );
        registry.register(
            "gc_long_pauses",
            "Times that the whole process stood still for over this many seconds",
            self.long_pauses.clone(),
        );
        registry.register_with_unit(
            "gc_current_pause",
            "How long the process has been in a pause, once that is over a second",
            Unit::Seconds,
            self.current_pause.clone(),
        );
        registry.register(
            "gc_long_thread_stalls",
            "Times that one thread waited for the collector for over this many seconds",
            self.long_thread_stalls.clone(),
        );
        registry.register_with_unit(
            "process_attach_time",
            "When ugc attached to the process, and its counters were 0, since 1970",
            Unit::Seconds,
            self.attach_time.clone(),
        );
    }

    /// Creates the series with these labels. Any that exist go on counting, even if they have
    /// outlived their processes.
    pub fn open(&mut self, process: &Labels) -> LostSeries {
        self.lingering.retain(|(_, exited)| exited != process);
        if self.attach_time.get(process).is_none() {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default();
            self.attach_time.get_or_create(process).set(now.as_secs_f64());
        }
        let by_length = |family: &Family<Labels, Counter>| {
            long_pause_labels(process).map(|labels| family.get_or_create(&labels).clone())
        };
        LostSeries {
            lost: LostTime::default(),
            counted_ns: [0; 2],
            latest_stop: (0, 0),
            has_ended_in_stall: false,
            counted_until: [None; 2],
            stopped: self.stopped.get_or_create(process).clone(),
            thread_stalled: self.thread_stalled.get_or_create(process).clone(),
            long_pauses: by_length(&self.long_pauses),
            long_thread_stalls: by_length(&self.long_thread_stalls),
            current_pause: self.current_pause.get_or_create(process).clone(),
        }
    }

    /// Ends the series whose last process exited at `now_ns`.
    pub fn close(&mut self, process: Labels, mut series: LostSeries, now_ns: u64) {
        LostSeries::refresh_together([&mut series], now_ns);
        self.current_pause.remove(&process);
        if series.long_pauses.iter().chain(&series.long_thread_stalls).any(|long| long.get() > 0) {
            self.lingering.push_back((now_ns, process));
        } else {
            self.forget(&process);
        }
    }

    /// Removes the series that have outlived their process for long enough.
    pub fn expire(&mut self, now_ns: u64) {
        let is_due = |(exit_ns, _): &(u64, _)| now_ns.saturating_sub(*exit_ns) >= LINGER_NS;
        let excess = self.lingering.len().saturating_sub(MAX_LINGERING);
        let due = self.lingering.partition_point(is_due).max(excess);
        for (_, process) in Vec::from_iter(self.lingering.drain(..due)) {
            self.forget(&process);
        }
    }

    pub fn forget(&self, process: &Labels) {
        self.stopped.remove(process);
        self.thread_stalled.remove(process);
        self.attach_time.remove(process);
        for labels in long_pause_labels(process) {
            self.long_pauses.remove(&labels);
            self.long_thread_stalls.remove(&labels);
        }
    }
}

fn long_pause_labels(process: &Labels) -> [Labels; 2] {
    LONG_PAUSES.map(|(over, _)| with(process, "over", over))
}

impl LostSeries {
    pub fn add(&mut self, record: &Record) {
        self.lost.add(record);
        match Standstill::of(record) {
            Some(stop) if stop.scope == Scope::Process => {
                self.count_stop(stop, matches!(record, Record::Span(span) if span.is_stall()))
            }
            Some(stall) if stall.has_ended => {
                for ((_, over), counter) in LONG_PAUSES.iter().zip(&self.long_thread_stalls) {
                    counter.inc_by((stall.end_ns - stall.start_ns > *over).into());
                }
            }
            _ => {}
        }
    }

    /// Counts a long stop once, as soon as it is known to be long. One stop may be reported in
    /// several records, and the short pauses of other threads may come between those.
    fn count_stop(&mut self, stop: Standstill, is_stall: bool) {
        let borders_stall = mem::replace(&mut self.has_ended_in_stall, is_stall) || is_stall;
        let seam = if borders_stall { SEAM_NS } else { 0 };
        let is_apart = |end: u64, start: u64| start > end.saturating_add(seam);
        let (start, end) = &mut self.latest_stop;
        (*start, *end) = if is_apart(*end, stop.start_ns) || is_apart(stop.end_ns, *start) {
            (stop.start_ns, stop.end_ns)
        } else {
            (stop.start_ns.min(*start), stop.end_ns.max(*end))
        };
        for (index, (_, over)) in LONG_PAUSES.into_iter().enumerate() {
            if *end - *start > over {
                let counted_until = self.counted_until[index].replace(*end);
                let is_new = counted_until.is_none_or(|counted| is_apart(counted, *start));
                self.long_pauses[index].inc_by(is_new.into());
            }
        }
    }

    /// Updates the counters and the gauge that `sharers` have in common. This is not done for each
    /// record, because adding up the time stopped is too slow.
    pub fn refresh_together<'a>(sharers: impl IntoIterator<Item = &'a mut Self>, now_ns: u64) {
        let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
        let (mut longest, mut gauge) = (None, None);
        for Self { lost, counted_ns, stopped, thread_stalled, current_pause, .. } in sharers {
            let totals = [(stopped, lost.stopped_ns()), (thread_stalled, lost.thread_stalled_ns())];
            for ((counter, total), counted) in totals.into_iter().zip(counted_ns) {
                counter.inc_by(seconds(total.saturating_sub(*counted)));
                *counted = total.max(*counted);
            }
            (longest, gauge) = (longest.max(lost.current_pause_ns(now_ns)), Some(current_pause));
        }
        gauge.map(|gauge| gauge.set(seconds(longest.unwrap_or(0))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        probe::{
            Mark,
            span::{Cut, Owner, Unended},
        },
        record::Heap,
    };

    const MILLISECOND: u64 = 1_000_000;

    fn process(pid: u32) -> Labels {
        vec![("pid", pid.to_string())]
    }

    /// The series of a process that has stood still for each of `spans`, in milliseconds.
    fn after(
        metrics: &mut LostMetrics,
        pid: u32,
        scope: Scope,
        spans: &[(u64, u64)],
    ) -> LostSeries {
        let mut series = metrics.open(&process(pid));
        for &(start, end) in spans {
            let begin = Mark { time: start * MILLISECOND, ..Mark::default() };
            let span = Unended { scope, ..begin.unended_pause("a") };
            let owner = Owner { pid, comm: "b".into(), language: "c".into() };
            let span = span.cut_at(end * MILLISECOND, Cut::ProcessDied);
            series.add(&span.into_record(owner, Heap::Shared));
        }
        series
    }

    #[test]
    fn a_long_stop_counts_once_however_it_is_told() {
        for (spans, expected) in [
            (&[(0, 600), (600, 1200)][..], [1, 1]),
            (&[(600, 1200), (0, 600)], [1, 1]),
            (&[(0, 600), (700, 1300)], [2, 0]),
            (&[(0, 1100), (1500, 1501), (0, 2100)], [1, 1]),
            (&[(5000, 5001), (0, 1)], [0, 0]),
        ] {
            let series = after(&mut LostMetrics::default(), 1, Scope::Process, spans);
            assert_eq!(series.long_pauses.map(|counter| counter.get()), expected, "{spans:?}");
        }
    }

    #[test]
    fn a_long_stall_of_one_thread_is_no_long_pause() {
        let series = after(&mut LostMetrics::default(), 1, Scope::Thread, &[(0, 200), (0, 2000)]);
        assert_eq!(series.long_thread_stalls.map(|counter| counter.get()), [2, 1]);
        assert_eq!(series.long_pauses.map(|counter| counter.get()), [0, 0]);
    }

    #[test]
    fn series_outlive_a_process_only_after_a_long_pause_and_only_for_a_while() {
        let mut metrics = LostMetrics::default();
        for (pid, length) in [(1, 50), (2, 500), (3, 500)] {
            let series = after(&mut metrics, pid, Scope::Process, &[(0, length)]);
            metrics.close(process(pid), series, 0);
        }
        let _successor = metrics.open(&process(3));
        let mut stopped_at = |now| {
            metrics.expire(now);
            [1, 2, 3].map(|pid| metrics.stopped.get(&process(pid)).map(|seconds| seconds.get()))
        };
        assert_eq!(stopped_at(LINGER_NS - 1), [None, Some(0.5), Some(0.5)]);
        assert_eq!(stopped_at(LINGER_NS), [None, None, Some(0.5)]);
    }
}
