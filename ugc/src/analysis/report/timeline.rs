//! The points of one service's charts, in bounded memory. Where points must be merged, the longest
//! pause stays, and the heap's highest and lowest size.

use std::collections::BTreeMap;

use crate::{
    analysis::{
        bound::Bound,
        directory::Directory,
        memory::{Readers, Reading, Source},
        slots::{Merge, Slots},
        sums::add,
    },
    record::{Bottleneck, Heap, Kind, Record, Span, Text, Usage},
};

/// The most heaps that are drawn. A further one replaces the smallest, if it is larger.
const MAX_HEAPS: usize = 12;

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
    outside: Slots<Reading>,
}

#[derive(Default)]
pub struct Timeline {
    pub stops: BTreeMap<Class, Slots<Stop>>,
    pub labels: Vec<Label>,
    lost_ns: u64,
    /// By PID and heap. A process's anonymous memory has no heap.
    sizes: BTreeMap<(u32, Option<Heap>), Sizes>,
    pub has_left_heaps_out: bool,
    readers: Readers,
    pub reached: Option<Bound>,
}

impl Merge for Stop {
    fn merge(&mut self, other: Self) {
        let count = self.count + other.count;
        *self = Self { count, ..if other.duration_ns > self.duration_ns { other } else { *self } };
    }
}

impl Merge for Reading {
    fn merge(&mut self, other: Self) {
        if other.bytes < self.bytes {
            *self = other;
        }
    }
}

impl Extremes {
    fn at(bytes: u64, time_ns: u64) -> Self {
        Self { highest: (bytes, time_ns), lowest: (bytes, time_ns) }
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
    pub fn add(&mut self, record: &Record, directory: &Directory, limit: usize) {
        let limit_of_sizes = self.limit_of_sizes(limit);
        match record {
            Record::Span(span) if span.has_ended() => {
                if span.blocks_program() {
                    self.add_stop(span, limit);
                }
                let facts = &span.facts;
                if let Some((before, after)) = facts.heap_before_bytes.zip(facts.heap_after_bytes) {
                    let extremes = Extremes {
                        highest: (before, span.start_ns),
                        lowest: (after, span.end_ns()),
                    };
                    self.add_in_use((span.pid, Some(span.heap)), extremes, limit_of_sizes);
                }
            }
            Record::Memory(memory) => {
                let size = Extremes::at(
                    memory.anonymous_bytes.unwrap_or(memory.rss_bytes),
                    memory.time_ns,
                );
                self.add_in_use((memory.pid, None), size, limit_of_sizes);
            }
            // Memory is recorded only when it changes, so its last size holds until now.
            &Record::Exit(Usage { pid, time_ns: Some(time_ns), .. }) => {
                if let Some(sizes) = self.sizes.get_mut(&(pid, None)) {
                    sizes.in_use.add(time_ns, Extremes::at(sizes.last_bytes, time_ns), limit);
                }
            }
            _ => {}
        }
        let Some(pid) = record.pid() else { return };
        for reading in self.readers.read(record, directory) {
            let slots = match reading.source {
                Source::LiveHeap(heap) => {
                    self.sizes_of((pid, Some(heap)), reading.bytes).map(|it| &mut it.live)
                }
                Source::HeapInUse => {
                    self.sizes_of((pid, Some(Heap::Shared)), reading.bytes).map(|it| &mut it.live)
                }
                Source::Outside => self.sizes.get_mut(&(pid, None)).map(|it| &mut it.outside),
                _ => None,
            };
            if let Some(slots) = slots {
                slots.add(reading.time_ns, reading, limit_of_sizes);
            }
        }
    }

    fn add_stop(&mut self, span: &Span, limit: usize) {
        let class = match span.facts.kind {
            _ if span.is_thread_stall() => Class::ThreadStall,
            _ if span.is_stall() => Class::Stall,
            Some(Kind::Minor) => Class::Minor,
            Some(Kind::Major) => Class::Major,
            None => Class::Pause,
        };
        let Span { start_ns, duration_ns, pid, .. } = *span;
        add(&mut self.lost_ns, duration_ns);
        let stop = Stop { start_ns, duration_ns, pid, label: self.label(span), count: 1 };
        self.stops.entry(class).or_default().add(start_ns, stop, limit);
    }

    /// The index of its label. That is past the end if there is no room for another.
    fn label(&mut self, Span { name, facts, .. }: &Span) -> usize {
        let (reason, bottleneck) = (&facts.reason, facts.bottleneck);
        let is_same = |l: &Label| (&l.name, &l.reason, l.bottleneck) == (name, reason, bottleneck);
        self.labels.iter().position(is_same).unwrap_or_else(|| {
            let index = self.labels.len();
            if index < Bound::ChartLabels.limit() {
                self.labels.push(Label { name: name.clone(), reason: reason.clone(), bottleneck });
            } else {
                self.reached = Some(Bound::ChartLabels);
            }
            index
        })
    }

    fn add_in_use(&mut self, key: (u32, Option<Heap>), extremes: Extremes, limit: usize) {
        let (bytes, time_ns) = extremes.highest;
        if let Some(sizes) = self.sizes_of(key, bytes) {
            sizes.in_use.add(time_ns, extremes, limit);
        }
    }

    /// The heaps share the points that one series of stops may have.
    fn limit_of_sizes(&self, limit: usize) -> usize {
        (limit / self.sizes.len().clamp(1, MAX_HEAPS)).max(2)
    }

    /// `None` if there is no room for a heap of this size.
    fn sizes_of(&mut self, key: (u32, Option<Heap>), bytes: u64) -> Option<&mut Sizes> {
        let alike = self.sizes.iter().filter(|((_, heap), _)| heap.is_some() == key.1.is_some());
        if !self.sizes.contains_key(&key) && alike.clone().count() >= MAX_HEAPS {
            self.has_left_heaps_out = true;
            let (&smallest, _) = (alike.min_by_key(|(_, sizes)| sizes.peak_bytes))
                .filter(|(_, sizes)| sizes.peak_bytes < bytes)?;
            self.sizes.remove(&smallest);
        }
        let sizes = self.sizes.entry(key).or_default();
        (sizes.peak_bytes, sizes.last_bytes) = (sizes.peak_bytes.max(bytes), bytes);
        Some(sizes)
    }

    pub fn thin_to(&mut self, limit: usize) {
        self.stops.values_mut().for_each(|stops| stops.thin_to(limit));
        let limit = self.limit_of_sizes(limit);
        for sizes in self.sizes.values_mut() {
            sizes.in_use.thin_to(limit);
            sizes.live.thin_to(limit);
            sizes.outside.thin_to(limit);
        }
    }

    /// Whether it shows anonymous memory, for want of heap sizes.
    pub fn is_resident(&self) -> bool {
        self.sizes.keys().all(|(_, heap)| heap.is_none())
    }

    /// The memory outside the heap, of each process.
    pub fn outside(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = &Reading>)> {
        let processes = self.sizes.iter().filter(|((_, heap), _)| heap.is_none());
        processes.map(|(&(pid, _), sizes)| (pid, sizes.outside.iter()))
    }

    /// The sizes to draw, by PID and heap.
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
