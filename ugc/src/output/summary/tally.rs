//! The running totals of one runtime in one process.

use std::{collections::BTreeMap, sync::Arc};

use super::{Coverage, Durations, heap::HeapTotals};
use crate::record::{
    Bottleneck, BottleneckSummary, Bucket, Collection, KindSummary, Summary, Transition,
};

/// A target chooses the names of its spans, so their number must be bounded. Any further names are
/// counted together.
const MAX_KINDS: usize = 64;
const OTHER_KINDS: &str = "(other)";
/// The histogram's buckets double from here.
const FIRST_BUCKET_NS: u64 = 1000;

pub struct Tally {
    pub pid: u32,
    comm: Arc<str>,
    language: Arc<str>,
    pub start: u64,
    init_cpu: Option<u64>,
    start_cpu: Option<u64>,
    is_continuation: bool,
    heap: HeapTotals,
    totals: Totals,
}

/// The totals that are reset at the start of each interval.
#[derive(Default)]
struct Totals {
    kinds: Vec<KindTotals>,
    previous_kind: Option<usize>,
    transitions: BTreeMap<(usize, usize), u64>,
    pauses: Coverage,
    lacks_cpu: bool,
    buckets: BTreeMap<u32, u64>,
    bottlenecks: BTreeMap<Bottleneck, (u64, u64)>,
    lost: u64,
}

struct KindTotals {
    name: String,
    pause: bool,
    durations: Durations,
    cpu: Option<u64>,
}

impl Tally {
    pub fn new(
        pid: u32,
        comm: &Arc<str>,
        language: &Arc<str>,
        start: u64,
        cpu: Option<u64>,
    ) -> Self {
        Self {
            pid,
            comm: comm.clone(),
            language: language.clone(),
            start,
            init_cpu: cpu,
            start_cpu: cpu,
            is_continuation: false,
            heap: HeapTotals::default(),
            totals: Totals::default(),
        }
    }

    pub fn is_empty_continuation(&self) -> bool {
        self.is_continuation && self.totals.kinds.is_empty() && self.totals.lost == 0
    }

    pub fn add_lost(&mut self, count: u64) {
        self.totals.lost = self.totals.lost.saturating_add(count);
        // Collections are missing here, so the next one must not count as a transition from the
        // last.
        self.totals.previous_kind = None;
    }

    pub fn add(&mut self, c: &Collection) {
        self.heap.add(c);
        let totals = &mut self.totals;
        let index = totals.kind_index(&c.name, c.pause);
        let kind = &mut totals.kinds[index];
        kind.durations.add(c.duration_ns);
        kind.cpu = kind.cpu.zip(c.cpu_ns).map(|(sum, cpu)| sum.saturating_add(cpu));
        let transition = match &c.next_phase {
            Some(next) => Some((index, totals.kind_index(next, false))),
            None if c.pause => {
                totals.previous_kind.replace(index).map(|previous| (previous, index))
            }
            None => None,
        };
        if let Some(transition) = transition {
            *totals.transitions.entry(transition).or_default() += 1;
        }
        if !c.pause {
            return;
        }
        totals.pauses.add(c.start_ns, c.end_ns(), c.cpu_ns.unwrap_or(0));
        totals.lacks_cpu |= c.cpu_ns.is_none();
        *totals
            .buckets
            .entry((c.duration_ns / FIRST_BUCKET_NS).checked_ilog2().map_or(0, |log| log + 1))
            .or_default() += 1;
        if let Some(bottleneck) = c.bottleneck {
            let (count, time) = totals.bottlenecks.entry(bottleneck).or_default();
            (*count, *time) = (*count + 1, time.saturating_add(c.stall_ns()));
        }
    }

    /// Returns the summary up to `end`, when the process had used `end_cpu`, and starts the next
    /// interval there.
    pub fn close(&mut self, end: u64, end_cpu: Option<u64>, with_histogram: bool) -> Summary {
        let totals = std::mem::take(&mut self.totals);
        let elapsed = end.saturating_sub(self.start);
        let cpu = end_cpu.zip(self.start_cpu).map(|(end, start)| end.saturating_sub(start));
        let (gc, gc_cpu) = (totals.pauses.time(), (!totals.lacks_cpu).then(|| totals.pauses.cpu()));
        let share =
            |part: u64, whole: u64| (whole > 0).then(|| (part as f64 / whole as f64).min(1.0));
        let mut summary = Summary {
            pid: self.pid,
            comm: self.comm.clone(),
            language: self.language.clone(),
            start_ns: self.start,
            elapsed_ns: elapsed,
            cpu_ns: cpu,
            init_cpu_ns: self.init_cpu.filter(|_| !self.is_continuation),
            gc_ns: gc,
            gc_cpu_ns: gc_cpu,
            gc_fraction: share(gc, elapsed),
            gc_cpu_fraction: gc_cpu.zip(cpu).and_then(|(gc_cpu, cpu)| share(gc_cpu, cpu)),
            lost_hits: totals.lost,
            kinds: totals.kind_summaries(),
            transitions: totals.transitions(),
            bottlenecks: (totals.bottlenecks.iter())
                .map(|(&name, &(count, total_ns))| BottleneckSummary { name, count, total_ns })
                .collect(),
            histogram: with_histogram.then(|| totals.histogram()),
            ..Summary::default()
        };
        self.heap.close(&mut summary);
        let mutator_cpu =
            cpu.zip(gc_cpu).and_then(|(cpu, gc)| cpu.checked_sub(gc)).filter(|&cpu| cpu > 0);
        summary.allocated_bytes_per_second = summary
            .allocated_bytes
            .zip(mutator_cpu)
            .map(|(bytes, cpu)| (bytes as f64 * 1e9 / cpu as f64) as u64);
        (self.start, self.start_cpu, self.is_continuation) = (end, end_cpu, true);
        summary
    }
}

impl Totals {
    fn kind_index(&mut self, name: &str, pause: bool) -> usize {
        let position = |name: &str| {
            self.kinds.iter().position(|kind| kind.name == name && kind.pause == pause)
        };
        let name = if self.kinds.len() >= MAX_KINDS && position(name).is_none() {
            OTHER_KINDS
        } else {
            name
        };
        position(name).unwrap_or_else(|| {
            self.kinds.push(KindTotals {
                name: name.into(),
                pause,
                durations: Durations::default(),
                cpu: Some(0),
            });
            self.kinds.len() - 1
        })
    }

    fn kind_summaries(&self) -> Vec<KindSummary> {
        let summarise = |KindTotals { name, pause, durations, cpu }: &KindTotals| KindSummary {
            name: name.clone(),
            pause: *pause,
            count: durations.count,
            total_ns: durations.total,
            min_ns: durations.min,
            mean_ns: durations.total / durations.count,
            median_ns: durations.quantile(0.5),
            p99_ns: durations.quantile(0.99),
            max_ns: durations.max,
            cpu_ns: *cpu,
        };
        // The last phase has been entered, but has no duration yet.
        let ended = self.kinds.iter().filter(|kind| kind.durations.count > 0);
        let mut kinds: Vec<KindSummary> = ended.map(summarise).collect();
        kinds.sort_by(|a, b| (!a.pause, &a.name).cmp(&(!b.pause, &b.name)));
        kinds
    }

    fn transitions(&self) -> Vec<Transition> {
        let name = |index: usize| self.kinds[index].name.clone();
        let mut all: Vec<Transition> = self
            .transitions
            .iter()
            .map(|(&(from, to), &count)| Transition { from: name(from), to: name(to), count })
            .collect();
        all.sort_by(|a, b| (&a.from, &a.to).cmp(&(&b.from, &b.to)));
        all
    }

    fn histogram(&self) -> Vec<Bucket> {
        let bound = |bucket: u32| FIRST_BUCKET_NS.saturating_mul(1 << bucket);
        let (Some(&first), Some(&last)) =
            (self.buckets.keys().next(), self.buckets.keys().next_back())
        else {
            return Vec::new();
        };
        let bucket = |n: u32| Bucket {
            from_ns: n.checked_sub(1).map_or(0, bound),
            to_ns: bound(n),
            count: self.buckets.get(&n).copied().unwrap_or(0),
        };
        (first..=last).map(bucket).collect()
    }
}
