//! Totals of the heap's sizes, as Racket's gcstats and GHC's `+RTS -s` define them. Those see a
//! program from its start. What was on a heap before ugc attached does not count as allocated.

use std::{collections::BTreeMap, mem};

use lru::LruCache;

use crate::{
    analysis::{bound::Bound, sums::of_known},
    record::{Heap, Kind, Pool, PoolSummary, Span, Summary},
};

#[derive(Default)]
pub struct HeapTotals {
    last_after: LastSizes,
    figures: HeapFigures,
}

/// The totals of one interval.
#[derive(Default)]
pub struct HeapFigures {
    /// Signed, because a heap may shrink between pauses, or grow in one.
    allocated: Option<i128>,
    /// Whether some of the growth is unknown, because a heap's last size was forgotten.
    lacks_growth: bool,
    collected: Option<i128>,
    promoted: Option<u64>,
    copied: Option<u64>,
    max_heap: Option<u64>,
    max_live: Option<u64>,
    max_slop: Option<u64>,
    peak_total: Option<u64>,
    pools: BTreeMap<String, PoolSummary>,
    lacks_pools: bool,
}

impl HeapTotals {
    /// `is_empty` says whether the program is known to have allocated nothing yet.
    pub fn start_program(&mut self, is_empty: bool) {
        self.last_after = LastSizes { initial: is_empty.then_some(0), ..LastSizes::default() };
    }

    pub fn add(&mut self, Span { facts, pause, heap, totals, .. }: &Span) {
        let figures = &mut self.figures;
        figures.promoted = of_known(figures.promoted, facts.promoted_bytes);
        figures.copied = of_known(figures.copied, facts.copied_bytes);
        let sizes = facts.heap_before_bytes.zip(facts.heap_after_bytes);
        if totals.is_some() {
            // Sums of sizes are no sizes. What these pauses freed was allocated between the others.
            if let Some((before, after)) = sizes.filter(|_| *pause) {
                for total in [&mut figures.collected, &mut figures.allocated] {
                    *total.get_or_insert(0) += i128::from(before) - i128::from(after);
                }
            }
            return;
        }
        for pool in &facts.pools {
            figures.add_pool(pool);
        }

        let Some((before, after)) = sizes else { return };
        figures.max_heap = figures.max_heap.max(Some(before));
        let peak = facts.peak_total_bytes.or(facts.total_bytes).or(facts.total_after_bytes);
        figures.peak_total = figures.peak_total.max(peak);
        let is_major = facts.kind == Some(Kind::Major);
        figures.max_live = figures.max_live.max(is_major.then_some(after));
        let unused = |total: Option<u64>, heap| total.map(|total| total.saturating_sub(heap));
        figures.max_slop = figures.max_slop.max(match facts.slop_bytes {
            Some(slop) => is_major.then_some(slop),
            None => unused(facts.total_bytes, before).max(unused(facts.total_after_bytes, after)),
        });

        // The program allocates during a concurrent cycle, so the sizes at its ends tell neither
        // what was allocated nor what was collected.
        if !pause {
            return;
        }
        *figures.collected.get_or_insert(0) += i128::from(before) - i128::from(after);
        match self.last_after.replace(*heap, after) {
            Ok(Some(last)) => {
                *figures.allocated.get_or_insert(0) += i128::from(before) - i128::from(last)
            }
            Ok(None) => {}
            Err(Forgotten) => figures.lacks_growth = true,
        }
    }

    /// Returns the totals, and starts the next interval.
    pub fn close(&mut self) -> HeapFigures {
        mem::take(&mut self.figures)
    }
}

impl HeapFigures {
    fn add_pool(&mut self, pool: &Pool) {
        let capacity = pool.max_bytes.or(pool.committed_bytes).filter(|&capacity| capacity > 0);
        let summary = |name, earlier_peak: u64| PoolSummary {
            name,
            peak_used_bytes: earlier_peak.max(pool.used_before_bytes).max(pool.used_after_bytes),
            last_used_bytes: pool.used_after_bytes,
            committed_bytes: pool.committed_bytes,
            max_bytes: pool.max_bytes,
            utilisation: capacity.map(|capacity| pool.used_after_bytes as f64 / capacity as f64),
        };
        if let Some(known) = self.pools.get_mut(&pool.name) {
            *known = summary(mem::take(&mut known.name), known.peak_used_bytes);
        } else if self.pools.len() < Bound::Pools.limit() {
            self.pools.insert(pool.name.clone(), summary(pool.name.clone(), 0));
        } else {
            self.lacks_pools = true;
        }
    }

    pub fn reached(&self) -> impl Iterator<Item = Bound> {
        let sizes = self.lacks_growth.then_some(Bound::HeapSizes);
        sizes.into_iter().chain(self.lacks_pools.then_some(Bound::Pools))
    }

    /// Amounts are added. Sizes are those of the largest process.
    pub fn merge(&mut self, other: Self) {
        let sum = |a: Option<i128>, b| a.into_iter().chain(b).reduce(i128::saturating_add);
        self.allocated = sum(self.allocated, other.allocated);
        self.lacks_growth |= other.lacks_growth;
        self.lacks_pools |= other.lacks_pools;
        self.collected = sum(self.collected, other.collected);
        self.promoted = of_known(self.promoted, other.promoted);
        self.copied = of_known(self.copied, other.copied);
        if self.pools.is_empty() || other.max_heap > self.max_heap {
            self.pools = other.pools;
        }
        self.max_heap = self.max_heap.max(other.max_heap);
        self.max_live = self.max_live.max(other.max_live);
        self.max_slop = self.max_slop.max(other.max_slop);
        self.peak_total = self.peak_total.max(other.peak_total);
    }

    pub fn describe(&self, summary: &mut Summary) {
        let bytes = |total: i128| total.clamp(0, u64::MAX.into()) as u64;
        summary.allocated_bytes = self.allocated.filter(|_| !self.lacks_growth).map(bytes);
        summary.collected_bytes = self.collected.map(bytes);
        summary.promoted_bytes = self.promoted;
        summary.copied_bytes = self.copied;
        summary.max_heap_bytes = self.max_heap;
        summary.max_live_bytes = self.max_live;
        summary.max_slop_bytes = self.max_slop;
        summary.peak_total_bytes = self.peak_total;
        summary.pools = self.pools.values().cloned().collect();
    }
}

/// The size of each heap after its last collection. No record says when a thread has exited, so the
/// least recent are forgotten.
#[derive(Default)]
struct LastSizes {
    /// The size of a heap when the trace began, if that is known.
    initial: Option<u64>,
    shared: Option<u64>,
    of_threads: Option<LruCache<u32, u64>>,
    highest_forgotten: Option<u32>,
}

/// The heap may have had a size, for which there was no room.
struct Forgotten;

impl LastSizes {
    /// Stores the size of `heap` and returns its previous one. Thread ids rise, so a thread is new
    /// if its id is above all that were forgotten.
    fn replace(&mut self, heap: Heap, size: u64) -> Result<Option<u64>, Forgotten> {
        let Heap::OfThread(tid) = heap else {
            return Ok(self.shared.replace(size).or(self.initial));
        };
        let sizes = self.of_threads.get_or_insert_with(LruCache::unbounded);
        let last = match sizes.put(tid, size) {
            None if Some(tid) <= self.highest_forgotten => Err(Forgotten),
            last => Ok(last.or(self.initial)),
        };
        if sizes.len() > Bound::HeapSizes.limit() {
            let forgotten = sizes.pop_lru().map(|(tid, _)| tid);
            self.highest_forgotten = self.highest_forgotten.max(forgotten);
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_HEAPS: usize = Bound::HeapSizes.limit();

    /// A pause that finds `before` bytes on the heap of thread `tid`, and leaves 100.
    fn pause(tid: usize, before: u64) -> Span {
        let mut pause = Span { heap: Heap::OfThread(tid as u32), pause: true, ..Span::default() };
        (pause.facts.heap_before_bytes, pause.facts.heap_after_bytes) = (Some(before), Some(100));
        pause
    }

    fn from_start() -> HeapTotals {
        let mut totals = HeapTotals::default();
        totals.start_program(true);
        totals
    }

    fn interval(totals: &mut HeapTotals, all: impl IntoIterator<Item = Span>) -> Summary {
        let mut summary = Summary::default();
        all.into_iter().for_each(|collection| totals.add(&collection));
        totals.close().describe(&mut summary);
        summary
    }

    #[test]
    fn each_of_many_heaps_grows_from_its_own_last_size() {
        let rounds = (0..3).flat_map(|_| 0..MAX_HEAPS).map(|tid| pause(tid, 101));
        let summary = interval(&mut from_start(), rounds);
        assert_eq!(summary.allocated_bytes, Some(103 * MAX_HEAPS as u64));
    }

    #[test]
    fn threads_may_come_and_go_for_ever_in_bounded_memory() {
        let (mut totals, workers) = (from_start(), 3 * MAX_HEAPS);
        let with_main = (1..=workers).flat_map(|tid| [pause(0, 100), pause(tid, 101)]);
        let summary = interval(&mut totals, with_main);
        assert_eq!(summary.allocated_bytes, Some(100 + 101 * workers as u64));
        assert_eq!(totals.last_after.of_threads.unwrap().len(), MAX_HEAPS);
    }

    #[test]
    fn a_forgotten_heap_leaves_one_interval_without_the_figure() {
        let mut totals = from_start();
        let summary = interval(&mut totals, (0..=MAX_HEAPS).chain([0]).map(|tid| pause(tid, 101)));
        assert_eq!(summary.allocated_bytes, None);
        assert_eq!(interval(&mut totals, [pause(0, 107)]).allocated_bytes, Some(7));
    }

    #[test]
    fn a_concurrent_cycle_counts_only_for_the_largest_heap() {
        let cycle = Span { pause: false, ..pause(0, 500) };
        let Summary { allocated_bytes, collected_bytes, max_heap_bytes, .. } =
            interval(&mut HeapTotals::default(), [cycle]);
        assert_eq!([allocated_bytes, collected_bytes, max_heap_bytes], [None, None, Some(500)]);
    }
}
