//! The memory of one process: the trend of each part, which of them leaks, and how long that leaves.
//! Every output that shows those shares this.
//!
//! A `Reader` picks sizes out of the records, and a `Trend` keeps those of one part. An [`Outlook`]
//! is what they all say at one moment.

mod forecast;
mod history;
mod marking;
mod outlook;
mod outside;
mod reading;
mod shape;
mod trend;

use std::collections::BTreeMap;

use self::{forecast::Limits, reading::Reader, trend::Trend};
pub use self::{
    outlook::{Forecast, Outlook},
    reading::{Readers, Reading, Source},
    shape::{MIN_SPAN_NS, Rise},
    trend::{Doubt, Growth, Verdict},
};
use super::bound::Bound;
use crate::{
    record::{Heap, Limit, Record, SharedMemory},
    tuning::Meanings,
};

pub struct ProcessMemory {
    meanings: &'static Meanings,
    reader: Reader,
    trends: BTreeMap<Source, Trend>,
    limits: Limits,
    has_collected: bool,
    /// How many of its records have held a size.
    pub readings: u64,
    /// Whether it has died for want of memory.
    pub has_run_out: bool,
    pub reached: Option<Bound>,
}

impl ProcessMemory {
    pub fn new(meanings: &'static Meanings) -> Self {
        Self {
            meanings,
            reader: Reader::new(meanings),
            trends: BTreeMap::new(),
            limits: Limits::default(),
            has_collected: false,
            readings: 0,
            has_run_out: false,
            reached: None,
        }
    }

    /// Takes a record of this process. Returns whether it held a size.
    pub fn add(&mut self, record: &Record) -> bool {
        self.limits.note(record, &self.meanings.memory);
        self.has_collected |= record.collection().is_some();
        let (known, mut has_size) = (self.trends.len(), false);
        self.reader.read(record, &mut |reading| {
            has_size = true;
            self.trends
                .entry(reading.source)
                .or_insert_with(|| Trend::new(reading.source))
                .add(reading);
        });
        if self.trends.len() > known {
            self.bound_heaps();
        }
        self.readings += u64::from(has_size);
        has_size
    }

    fn bound_heaps(&mut self) {
        let heaps = self.trends.iter().filter_map(|(source, trend)| match source {
            Source::LiveHeap(heap) => Some((trend.last_ns(), *heap)),
            _ => None,
        });
        let heaps: Vec<(u64, Heap)> = heaps.collect();
        if let Some(&(_, stalest)) =
            heaps.iter().min().filter(|_| heaps.len() > Bound::Trends.limit())
        {
            self.trends.remove(&Source::LiveHeap(stalest));
            self.trends.remove(&Source::External(stalest));
            self.reached = Some(Bound::Trends);
        }
    }

    /// The cgroup or host that it shares, at the last reading.
    pub fn shared(&self) -> Option<SharedMemory> {
        self.limits.shared
    }

    /// The size of `source` a while ago, if it was known by then, or else its first. And its highest
    /// since.
    pub fn since(&self, source: Source, time_ns: u64) -> Option<[u64; 2]> {
        let history = self.trends.get(&source)?.history(time_ns);
        let (before, after) = shape::split(history.points(), time_ns);
        let first = before.last().or(after.first())?;
        Some([first.bytes, after.iter().chain([first]).map(|point| point.bytes).max()?])
    }

    fn rate(&self, source: Source, since_ns: u64, now_ns: u64) -> Option<f64> {
        let trend = self.trends.get(&source)?;
        // A host's other work comes and goes, so only a steady rise says anything of the next hours.
        if source == Source::Shared && self.shared()?.limit == Limit::Host {
            return Some(trend.growth(now_ns, |_| false)?.leak()?.bytes_per_second);
        }
        shape::slope(shape::split(trend.history(now_ns).points(), since_ns).1)
    }

    pub fn outlook(&self, now_ns: u64) -> Outlook {
        let own = self.trends.iter().filter(|(source, _)| **source != Source::Shared);
        let parts = Vec::from_iter(own.filter_map(|(&source, trend)| {
            trend.growth(now_ns, |bytes| self.has_run_out || self.limits.is_full(source, bytes))
        }));
        let rate_since = |source, time_ns| self.rate(source, time_ns, now_ns);
        // Without its heap's sizes, all that is known of a process is its anonymous memory.
        let memory = &self.meanings.memory;
        let may_touch_heap = memory.reserves_heap || !(self.has_collected || memory.frees_at_once);
        let doubtful_bytes = self.reader.outside.doubtful_bytes;
        let mut outlook = Outlook::of(parts, may_touch_heap, doubtful_bytes, &rate_since);
        outlook.forecast = self.limits.forecast(&outlook, now_ns, &rate_since);
        let is_hiding =
            |heap: &Growth| self.limits.hiding_bytes.is_some_and(|it| heap.last.bytes > it);
        outlook.hiding = outlook.heap().filter(is_hiding);
        outlook
    }
}
