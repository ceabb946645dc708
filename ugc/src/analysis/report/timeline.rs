//! The points of one service's charts, in bounded memory: its stops, and the sizes of its heaps.

use std::collections::BTreeMap;

use super::stops::Stops;
use crate::{
    analysis::{
        directory::Directory,
        memory::{Readers, Reading, Source},
        slots::{Merge, Slots},
    },
    record::{Heap, Record, Usage},
};

/// The most heaps that are drawn. A further one replaces the smallest, if it is larger.
const MAX_HEAPS: usize = 12;

/// How a heap's size went in one slot of time.
#[derive(Clone, Copy)]
pub struct Course {
    /// Each as `(time_ns, bytes)`.
    pub first: (u64, u64),
    pub last: (u64, u64),
    /// If sizes between those two were dropped, the lowest and the highest of all.
    pub extremes: Option<[u64; 2]>,
}

#[derive(Default)]
pub struct Sizes {
    peak_bytes: u64,
    last_bytes: u64,
    pub in_use: Slots<Course>,
    pub live: Slots<Reading>,
    outside: Slots<Reading>,
}

#[derive(Default)]
pub struct Timeline {
    pub stops: Stops,
    /// By PID and heap. A process's anonymous memory has no heap.
    sizes: BTreeMap<(u32, Option<Heap>), Sizes>,
    pub has_left_heaps_out: bool,
    readers: Readers,
}

impl Merge for Reading {
    fn merge(&mut self, other: Self) {
        if other.bytes < self.bytes {
            *self = other;
        }
    }
}

impl Course {
    fn between(first: (u64, u64), last: (u64, u64)) -> Self {
        Self { first, last, extremes: None }
    }

    fn at(time_ns: u64, bytes: u64) -> Self {
        Self::between((time_ns, bytes), (time_ns, bytes))
    }

    fn lowest_and_highest(&self) -> [u64; 2] {
        let ((_, first), (_, last)) = (self.first, self.last);
        self.extremes.unwrap_or([first.min(last), first.max(last)])
    }
}

impl Merge for Course {
    fn merge(&mut self, other: Self) {
        let [one, another] = [*self, other].map(|it| it.lowest_and_highest());
        self.extremes = Some([one[0].min(another[0]), one[1].max(another[1])]);
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
    }
}

impl Timeline {
    /// `limit` is the most points that a series may have.
    pub fn add(&mut self, record: &Record, directory: &Directory, limit: usize) {
        let limit_of_sizes = self.limit_of_sizes(limit);
        match record {
            Record::Span(span) if span.has_ended() => {
                if span.blocks_program() {
                    self.stops.add(span, limit);
                }
                let facts = &span.facts;
                if let Some((before, after)) = facts.heap_before_bytes.zip(facts.heap_after_bytes) {
                    let course = Course::between((span.start_ns, before), (span.end_ns(), after));
                    self.add_in_use((span.pid, Some(span.heap)), course, limit_of_sizes);
                }
            }
            Record::Totals(totals) if totals.blocks_program() => {
                self.stops.add(totals, limit);
            }
            Record::Memory(memory) => {
                let size =
                    Course::at(memory.time_ns, memory.anonymous_bytes.unwrap_or(memory.rss_bytes));
                self.add_in_use((memory.pid, None), size, limit_of_sizes);
            }
            // Memory is recorded only when it changes, so its last size holds until now.
            &Record::Exit(Usage { pid, time_ns: Some(time_ns), .. }) => {
                if let Some(sizes) = self.sizes.get_mut(&(pid, None)) {
                    sizes.in_use.add(time_ns, Course::at(time_ns, sizes.last_bytes), limit);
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

    fn add_in_use(&mut self, key: (u32, Option<Heap>), course: Course, limit: usize) {
        let (time_ns, bytes) = course.first;
        if let Some(sizes) = self.sizes_of(key, bytes) {
            sizes.in_use.add(time_ns, course, limit);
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
        self.stops.thin_to(limit);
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
