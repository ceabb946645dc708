//! The live heap of one process, and its trend. Every output that shows them shares this.
//!
//! The live heap is what a collection of the whole heap leaves. After a minor collection the heap
//! still holds all the old garbage, and grows in a healthy program too.

mod trend;

use std::collections::BTreeMap;

pub use self::trend::Growth;
use self::trend::Trend;
use crate::record::{Heap, Kind, Record, Span};

/// The most heaps that are followed in one process. Beyond that, the one with the oldest reading is
/// dropped.
const MAX_HEAPS: usize = 16;
/// The pause in which G1 finishes marking, by its names in Java 8 to 11, 12 to 16, and later.
const ENDS_OF_MARKING: [&str; 3] = ["CGC_Operation", "G1Concurrent", "G1PauseRemark"];
/// G1 frees nothing in the first young pause after marking, and may need several more.
const PAUSES_TO_RECLAIM: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    LiveHeap(Heap),
    /// Resident memory, which stands in for the live heap where a runtime gives no heap sizes.
    Resident,
}

/// One measurement of the live heap, or of resident memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub source: Source,
    pub time_ns: u64,
    pub bytes: u64,
}

/// Picks the readings out of the records of one process.
///
/// A healthy G1 never collects its whole heap at once: it marks, and then frees the old garbage
/// during its next young pauses. So its reading is the lowest size between two markings.
#[derive(Default)]
pub struct Reader {
    has_marked: bool,
    pauses_since_marking: u32,
    lowest: Option<Reading>,
}

/// The trend of each heap in one process.
#[derive(Default)]
pub struct LiveMemory {
    reader: Reader,
    has_heap_sizes: bool,
    heaps: BTreeMap<Heap, Trend>,
    resident: Option<Trend>,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::LiveHeap(_) => "live heap",
            Self::Resident => "resident memory",
        }
    }
}

impl Reader {
    pub fn read(&mut self, record: &Record) -> Option<Reading> {
        match record {
            Record::Span(collection) if collection.is_collection() => {
                self.read_collection(collection)
            }
            Record::Memory(memory) => Some(Reading {
                source: Source::Resident,
                time_ns: memory.time_ns,
                bytes: memory.rss_bytes,
            }),
            _ => None,
        }
    }

    fn read_collection(&mut self, c: &Span) -> Option<Reading> {
        let Some(bytes) = c.facts.heap_after_bytes else {
            let ends_marking = ENDS_OF_MARKING.contains(&&*c.name);
            self.has_marked |= ends_marking;
            let lowest = self
                .lowest
                .take_if(|_| ends_marking && self.pauses_since_marking >= PAUSES_TO_RECLAIM)?;
            self.pauses_since_marking = 0;
            return Some(lowest);
        };
        let reading = Reading { source: Source::LiveHeap(c.heap), time_ns: c.end_ns(), bytes };
        match c.facts.kind {
            Some(Kind::Minor) if self.has_marked => {
                self.pauses_since_marking = self.pauses_since_marking.saturating_add(1);
                self.lowest = self.lowest.into_iter().chain([reading]).min_by_key(|r| r.bytes);
                None
            }
            Some(Kind::Minor) => None,
            // A collector without generations, such as Go's, gives no kind, and both sizes.
            None if c.facts.heap_before_bytes.is_none() => None,
            Some(Kind::Major) | None => {
                *self = Self::default();
                Some(reading)
            }
        }
    }
}

impl LiveMemory {
    /// Takes a record of this process. Returns whether it held a reading.
    pub fn add(&mut self, record: &Record) -> bool {
        self.has_heap_sizes |=
            record.collection().is_some_and(|c| c.facts.heap_after_bytes.is_some());
        let Some(reading) = self.reader.read(record) else { return false };
        let new = || Trend::new(reading);
        let trend = match reading.source {
            Source::LiveHeap(heap) => self.heaps.entry(heap).or_insert_with(new),
            Source::Resident => self.resident.get_or_insert_with(new),
        };
        trend.add(reading);
        if self.heaps.len() > MAX_HEAPS {
            let stalest = self.heaps.iter().min_by_key(|(_, trend)| trend.last().time_ns);
            let stalest = stalest.map(|(&heap, _)| heap);
            self.heaps.retain(|&heap, _| Some(heap) != stalest);
        }
        true
    }

    /// `None` if the runtime gives heap sizes, but has not yet collected its whole heap.
    pub fn growth(&self, now_ns: u64) -> Option<Growth> {
        let resident = self.resident.iter().filter(|_| !self.has_heap_sizes);
        Growth::foremost(self.heaps.values().chain(resident).map(|trend| trend.growth(now_ns)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(pauses: &[(&'static str, Option<Kind>, Option<u64>)]) -> Vec<u64> {
        let mut reader = Reader::default();
        let read = |&(name, kind, after): &(&'static str, _, _)| {
            let mut pause = Span { name: name.into(), ..Span::default() };
            let facts = &mut pause.facts;
            (facts.kind, facts.heap_before_bytes, facts.heap_after_bytes) = (kind, after, after);
            Some(reader.read(&Record::Span(pause))?.bytes)
        };
        pauses.iter().filter_map(read).collect()
    }

    #[test]
    fn only_a_collection_of_the_whole_heap_gives_a_reading() {
        let [minor, major] = [Kind::Minor, Kind::Major].map(Some);
        assert_eq!(readings(&[("", minor, Some(9)), ("", major, Some(5))]), [5]);
        assert_eq!(readings(&[("", None, None), ("", None, Some(7)), ("", major, None)]), [7]);
    }

    #[test]
    fn g1s_reading_is_the_lowest_size_between_two_markings() {
        let young = |after| ("", Some(Kind::Minor), Some(after));
        // In Java 11, Remark and Cleanup have one name, and a young pause may come between them.
        let mark = ("CGC_Operation", None, None);
        let cycle = |live| [mark, young(90), mark, young(95), young(live), young(70)];
        let pauses = [&[young(1)][..], &cycle(40), &cycle(45), &[mark]].concat();
        assert_eq!(readings(&pauses), [40, 45]);
    }
}
