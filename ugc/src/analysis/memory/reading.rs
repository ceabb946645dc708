//! Picks the sizes of each part of a process's memory out of the records.

use std::{collections::BTreeMap, mem};

use super::{
    history::Point,
    marking::{Minor, Reclaiming},
    outside::Outside,
};
use crate::{
    analysis::directory::Directory,
    record::{Config, Facts, Heap, Kind, Memory, Record, Span},
    tuning::Meanings,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// What a collection of the whole heap leaves.
    LiveHeap(Heap),
    /// The same, in a runtime that frees most things at once, and counts what is in use.
    HeapInUse,
    Metaspace,
    /// What the objects of a heap hold outside it.
    External(Heap),
    /// All anonymous memory but the heap's, including the last two.
    Outside,
    Anonymous,
    Resident,
    /// What all processes of its cgroup or host hold.
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub source: Source,
    pub time_ns: u64,
    pub bytes: u64,
    /// Whether it includes garbage that only a major collection frees.
    pub is_floor: bool,
}

/// Reads the records of one process.
pub struct Reader {
    meanings: &'static Meanings,
    /// The most anonymous memory that its heap can take.
    heap_limit: Option<u64>,
    reclaiming: Reclaiming,
    pub outside: Outside,
    /// The heap whose last size was its live one. What its objects held has then been freed too.
    just_collected: Option<Heap>,
}

/// Reads the records of many processes.
#[derive(Default)]
pub struct Readers(BTreeMap<u32, Reader>);

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::LiveHeap(_) | Self::HeapInUse => "live heap",
            Self::Metaspace => "metaspace",
            Self::External(_) => "external memory",
            Self::Outside => "memory outside the heap",
            Self::Anonymous => "anonymous memory",
            Self::Resident => "resident memory",
            Self::Shared => "shared limit",
        }
    }

    pub fn is_heap(self) -> bool {
        matches!(self, Self::LiveHeap(_) | Self::HeapInUse)
    }

    /// How much memory goes with each of its bytes. A class and its loader also take heap and
    /// native memory, several times their metaspace.
    pub fn weight(self) -> f64 {
        if self == Self::Metaspace { 4.0 } else { 1.0 }
    }

    /// Whether it is read each second, but recorded only when it has changed.
    pub fn is_polled(self) -> bool {
        matches!(self, Self::HeapInUse | Self::Anonymous | Self::Resident | Self::Shared)
    }

    fn at(self, Point { time_ns, bytes }: Point, is_floor: bool) -> Reading {
        Reading { source: self, time_ns, bytes, is_floor }
    }
}

impl Reader {
    pub fn new(meanings: &'static Meanings) -> Self {
        let (reclaiming, outside) = Default::default();
        Self { meanings, heap_limit: None, reclaiming, outside, just_collected: None }
    }

    pub fn read(&mut self, record: &Record, take: &mut impl FnMut(Reading)) {
        match record {
            Record::Process(process) | Record::Reconfigured(process) => {
                let is_mapped = self.meanings.memory.is_heap_mapped(&process.config);
                let Config { heap_limit_bytes, .. } = process.config;
                self.heap_limit = if is_mapped { Some(0) } else { heap_limit_bytes };
            }
            Record::Memory(memory) => self.read_memory(memory, take),
            // Their sizes are sums, but a marking may have ended among them.
            Record::Totals(totals) if totals.facts.heap_after_bytes.is_none() => {
                self.follow_marking(totals, take)
            }
            _ => {
                if let Some(collection) = record.collection_or_cycle() {
                    self.read_collection(collection, take);
                }
            }
        }
    }

    fn read_memory(&mut self, memory: &Memory, take: &mut impl FnMut(Reading)) {
        let is_mapped = self.heap_limit == Some(0);
        let outside = match is_mapped {
            true => memory.anonymous_bytes,
            false => self.outside.sample(memory, self.heap_limit),
        };
        for (source, bytes) in [
            (Source::Resident, Some(memory.rss_bytes)),
            (Source::Anonymous, memory.anonymous_bytes),
            (Source::HeapInUse, memory.heap_bytes),
            (Source::Outside, outside),
            (Source::Shared, memory.shared.map(|shared| shared.limit_used_bytes)),
        ] {
            if let Some(bytes) = bytes {
                take(source.at(Point { time_ns: memory.time_ns, bytes }, false));
            }
        }
    }

    fn follow_marking(&mut self, Span { name, heap, .. }: &Span, take: &mut impl FnMut(Reading)) {
        if self.meanings.memory.ends_of_marking.contains(&&**name)
            && let Some(live) = self.reclaiming.end_marking()
        {
            self.just_collected = Some(*heap);
            take(Source::LiveHeap(*heap).at(live, false));
        }
    }

    fn read_collection(&mut self, collection: &Span, take: &mut impl FnMut(Reading)) {
        let (Span { facts, heap, .. }, memory) = (collection, &self.meanings.memory);
        let (source, point) =
            (Source::LiveHeap(*heap), |bytes| Point { time_ns: collection.end_ns(), bytes });
        let marked = facts.marked_slots.map(|slots| slots.saturating_mul(memory.slot_bytes));
        let Some(after) = facts.heap_after_bytes.or(marked).map(point) else {
            return self.follow_marking(collection, take);
        };

        let is_floor = mem::take(&mut self.just_collected) != Some(*heap);
        let metaspace = facts.pools.iter().find(|pool| Some(&*pool.name) == memory.metaspace_pool);
        let metaspace = metaspace.map(|pool| (Source::Metaspace, pool.used_after_bytes));
        let external = facts.external_bytes.map(|bytes| (Source::External(*heap), bytes));
        for (source, bytes) in metaspace.into_iter().chain(external) {
            take(source.at(point(bytes), is_floor));
        }
        if self.heap_limit != Some(0) {
            let (used, committed) = touched(facts, after.bytes);
            let (used, nursery) = (point(used), facts.nursery_bytes);
            if let Some(bytes) = self.outside.collect(*heap, used, after.bytes, committed, nursery)
            {
                take(Source::Outside.at(point(bytes), false));
            }
        }

        let is_young = facts.pools.iter().any(|it| Some(&*it.name) == memory.young_pool_of_cycles);
        match facts.kind.or((is_young && !collection.pause).then_some(Kind::Minor)) {
            Some(Kind::Minor) => match self.reclaiming.add_minor(after) {
                Minor::Floor => take(source.at(after, true)),
                Minor::Nothing => {}
                Minor::After(live) => {
                    self.just_collected = Some(*heap);
                    take(source.at(live, false));
                    take(source.at(after, true));
                }
            },
            // A collector without generations gives no kind, and both sizes.
            None if facts.heap_before_bytes.is_none() => {}
            Some(Kind::Major) | None => {
                (self.reclaiming, self.just_collected) = (Reclaiming::default(), Some(*heap));
                take(source.at(after, false));
            }
        }
    }
}

/// How much of a heap a collection has found in use, and how much is committed.
fn touched(facts: &Facts, after_bytes: u64) -> (u64, Option<u64>) {
    let slots = facts.size_pools.iter().map(|pool| pool.slots.saturating_mul(pool.slot_bytes));
    let before_bytes = facts.heap_before_bytes.unwrap_or(slots.fold(0, u64::saturating_add));
    (before_bytes.max(after_bytes), facts.total_after_bytes.or(facts.total_bytes))
}

impl Readers {
    /// The readings of `record` that are no floors.
    pub fn read(&mut self, record: &Record, directory: &Directory) -> Vec<Reading> {
        let mut readings = Vec::new();
        let Some(pid) = record.pid() else { return readings };
        if matches!(record, Record::Exit(_) | Record::Process(_)) {
            self.0.remove(&pid);
        }
        if let Some((_, _, language)) = record.owner() {
            self.0.entry(pid).or_insert_with(|| Reader::new(directory.meanings(language)));
        }
        if let Some(reader) = self.0.get_mut(&pid) {
            reader.read(record, &mut |reading| {
                readings.extend((!reading.is_floor).then_some(reading))
            });
        }
        readings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::MemoryMeanings;

    fn live_sizes(pauses: &[(&'static str, Option<Kind>, Option<u64>)]) -> Vec<u64> {
        const MEANINGS: Meanings = Meanings {
            memory: MemoryMeanings { ends_of_marking: &["remark"], ..MemoryMeanings::NONE },
            ..Meanings::NONE
        };
        let (mut reader, mut sizes) = (Reader::new(&MEANINGS), Vec::new());
        for &(name, kind, size) in pauses {
            let facts =
                Facts { kind, heap_before_bytes: size, heap_after_bytes: size, ..Facts::default() };
            let pause = Record::Span(Span { name: name.into(), facts, ..Span::default() });
            reader.read(&pause, &mut |it| sizes.extend((!it.is_floor).then_some(it.bytes)));
        }
        sizes
    }

    #[test]
    fn only_a_collection_of_the_whole_heap_gives_its_live_size() {
        let [minor, major] = [Kind::Minor, Kind::Major].map(Some);
        assert_eq!(live_sizes(&[("", minor, Some(9)), ("", major, Some(5))]), [5]);
        assert_eq!(live_sizes(&[("", None, None), ("", None, Some(7)), ("", major, None)]), [7]);
    }

    #[test]
    fn after_concurrent_marking_that_is_the_lowest_size_that_follows() {
        let young = |after| ("", Some(Kind::Minor), Some(after));
        // In Java 11, Remark and Cleanup have one name, and a young pause may come between them.
        let mark = ("remark", None, None);
        let cycle = |live| [mark, young(90), mark, young(95), young(live), young(70)];
        assert_eq!(live_sizes(&[&[young(1)][..], &cycle(40), &cycle(45)].concat()), [40, 45]);
    }
}
