//! The points of one service's charts, in bounded memory. Where points must be merged, the longest
//! pause stays, and the heap's highest and lowest size.

use std::collections::{BTreeMap, HashMap};

use crate::{
    analysis::{
        live::{self, Reading, Source},
        slots::{Merge, Slots},
    },
    record::{Bottleneck, Heap, Kind, Record, Text, Usage},
};

/// The most heaps that are drawn. A further one replaces the smallest, if it is larger.
const MAX_HEAPS: usize = 12;
/// The most distinct labels, since a target chooses its own names and reasons. Points that would
/// need a further one have none.
const MAX_LABELS: usize = 64;

/// The kind of a stop. Each class is its own series, so that many short stops of one class never
/// hide a stop of another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Pause,
    Minor,
    Major,
    Stall,
    ThreadStall,
}

/// The longest of `count` stops.
#[derive(Clone, Copy)]
pub struct Stop {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub pid: u32,
    pub label: usize,
    pub count: u64,
}

pub struct Label {
    pub name: Text,
    pub reason: Option<String>,
    pub bottleneck: Option<Bottleneck>,
}

/// A heap's highest and lowest size in one slot of time, each as `(bytes, time_ns)`.
#[derive(Clone, Copy)]
struct Extremes {
    highest: (u64, u64),
    lowest: (u64, u64),
}

#[derive(Default)]
pub struct Sizes {
    peak_bytes: u64,
    last_bytes: u64,
    in_use: Slots<Extremes>,
    live: Slots<Reading>,
}

#[derive(Default)]
pub struct Timeline {
    pub stops: BTreeMap<Class, Slots<Stop>>,
    pub labels: Vec<Label>,
    lost_ns: u64,
    /// By PID and heap. Resident memory has no heap.
    sizes: BTreeMap<(u32, Option<Heap>), Sizes>,
    pub has_left_heaps_out: bool,
    readers: HashMap<u32, live::Reader>,
}

impl Merge for Stop {
    fn merge(&mut self, other: Self) {
        let count = self.count + other.count;
        *self = Self { count, ..if other.duration_ns > self.duration_ns { other } else { *self } };
    }
}

impl Merge for Extremes {
    fn merge(&mut self, other: Self) {
        self.highest = self.highest.max(other.highest);
        self.lowest = self.lowest.min(other.lowest);
    }
}

impl Timeline {
    pub fn lost_ns(&self) -> u64 {
        self.lost_ns
    }

    /// `limit` is the most points that a series may have.
    pub fn add(&mut self, record: &Record, limit: usize) {
        let (class, label, pid, start_ns, duration_ns) = match record {
            Record::Span(c) if c.is_pause() => {
                let class = c.facts.kind.map_or(Class::Pause, |kind| match kind {
                    Kind::Minor => Class::Minor,
                    Kind::Major => Class::Major,
                });
                (
                    class,
                    self.label(&c.name, &c.facts.reason, c.facts.bottleneck),
                    c.pid,
                    c.start_ns,
                    c.duration_ns,
                )
            }
            Record::Span(s) if s.is_stall() => {
                let class = if s.pause { Class::Stall } else { Class::ThreadStall };
                (
                    class,
                    self.label(&s.name, &s.facts.reason, s.facts.bottleneck),
                    s.pid,
                    s.start_ns,
                    s.duration_ns,
                )
            }
            Record::Exit(usage) => return self.end(usage, limit),
            _ => return self.add_sizes(record, limit),
        };
        self.lost_ns = self.lost_ns.saturating_add(duration_ns);
        let stop = Stop { start_ns, duration_ns, pid, label, count: 1 };
        self.stops.entry(class).or_default().add(start_ns, stop, limit);
        self.add_sizes(record, limit);
    }

    /// Resident memory is recorded only when it changes, so its last size holds until the exit.
    fn end(&mut self, &Usage { pid, time_ns, .. }: &Usage, limit: usize) {
        self.readers.remove(&pid);
        if let Some((sizes, time_ns)) = self.sizes.get_mut(&(pid, None)).zip(time_ns) {
            let size = (sizes.last_bytes, time_ns);
            sizes.in_use.add(time_ns, Extremes { highest: size, lowest: size }, limit);
        }
    }

    fn label(
        &mut self,
        name: &Text,
        reason: &Option<String>,
        bottleneck: Option<Bottleneck>,
    ) -> usize {
        let is_same = |l: &Label| (&l.name, &l.reason, l.bottleneck) == (name, reason, bottleneck);
        self.labels.iter().position(is_same).unwrap_or_else(|| {
            let index = self.labels.len();
            if index < MAX_LABELS {
                self.labels.push(Label { name: name.clone(), reason: reason.clone(), bottleneck });
            }
            index
        })
    }

    fn add_sizes(&mut self, record: &Record, limit: usize) {
        let (pid, heap, extremes) = match record {
            Record::Span(c) if c.is_collection() => {
                let sizes = c.facts.heap_before_bytes.zip(c.facts.heap_after_bytes);
                let extremes = sizes.map(|(before, after)| Extremes {
                    highest: (before, c.start_ns),
                    lowest: (after, c.end_ns()),
                });
                (c.pid, Some(c.heap), extremes)
            }
            Record::Memory(memory) => {
                let size = (memory.rss_bytes, memory.time_ns);
                (memory.pid, None, Some(Extremes { highest: size, lowest: size }))
            }
            _ => return,
        };
        let live = self.readers.entry(pid).or_default().read(record);
        let limit = (limit / self.sizes.len().max(1)).max(2);
        if let Some(extremes @ Extremes { highest: (bytes, time_ns), .. }) = extremes
            && let Some(sizes) = self.sizes_of((pid, heap), bytes)
        {
            sizes.in_use.add(time_ns, extremes, limit);
        }
        if let Some(reading @ Reading { source: Source::LiveHeap(heap), time_ns, bytes }) = live
            && let Some(sizes) = self.sizes_of((pid, Some(heap)), bytes)
        {
            sizes.live.add(time_ns, reading, limit);
        }
    }

    /// `None` if there is no room for a heap of this size.
    fn sizes_of(&mut self, key: (u32, Option<Heap>), bytes: u64) -> Option<&mut Sizes> {
        if self.sizes.len() >= MAX_HEAPS && !self.sizes.contains_key(&key) {
            self.has_left_heaps_out = true;
            let (&smallest, _) = (self.sizes.iter().min_by_key(|(_, sizes)| sizes.peak_bytes))
                .filter(|(_, sizes)| sizes.peak_bytes < bytes)?;
            self.sizes.remove(&smallest);
        }
        let sizes = self.sizes.entry(key).or_default();
        (sizes.peak_bytes, sizes.last_bytes) = (sizes.peak_bytes.max(bytes), bytes);
        Some(sizes)
    }

    pub fn thin_to(&mut self, limit: usize) {
        self.stops.values_mut().for_each(|stops| stops.thin_to(limit));
        let limit = (limit / self.sizes.len().max(1)).max(2);
        for sizes in self.sizes.values_mut() {
            sizes.in_use.thin_to(limit);
            sizes.live.thin_to(limit);
        }
    }

    /// Whether it shows resident memory, for want of heap sizes.
    pub fn is_resident(&self) -> bool {
        self.sizes.keys().all(|(_, heap)| heap.is_none())
    }

    /// The sizes to draw, by PID and heap. A few readings of resident memory may come before a
    /// runtime's first heap size, and are left out.
    pub fn heaps(&self) -> impl Iterator<Item = (&(u32, Option<Heap>), &Sizes)> {
        let is_resident = self.is_resident();
        self.sizes.iter().filter(move |((_, heap), _)| heap.is_none() == is_resident)
    }
}

impl Sizes {
    /// The bytes in use, by time.
    pub fn in_use(&self) -> BTreeMap<u64, u64> {
        let points = self.in_use.iter().flat_map(|extremes| [extremes.highest, extremes.lowest]);
        points.map(|(bytes, time_ns)| (time_ns, bytes)).collect()
    }

    pub fn live(&self) -> impl Iterator<Item = &Reading> {
        self.live.iter()
    }
}
