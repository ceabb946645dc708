//! Totals of the heap's sizes, as Racket's gcstats defines them.

use std::collections::BTreeMap;

use crate::record::{Collection, Heap, PoolSummary, Summary};

/// Pools, and heaps in one process, beyond this many are left out.
const MAX_PARTS: usize = 256;

#[derive(Default)]
pub struct HeapTotals {
    /// The size of each heap after its last collection.
    last_after: BTreeMap<Heap, u64>,
    /// Signed, because a heap may shrink between pauses, or grow in one.
    allocated: Option<i128>,
    collected: Option<i128>,
    promoted: Option<u64>,
    max_heap: Option<u64>,
    max_slop: Option<u64>,
    peak_total: Option<u64>,
    pools: BTreeMap<String, PoolSummary>,
}

impl HeapTotals {
    pub fn add(&mut self, c: &Collection) {
        if let Some(promoted) = c.promoted_bytes {
            self.promoted = Some(self.promoted.unwrap_or(0).saturating_add(promoted));
        }
        for pool in c.pools.iter().take(MAX_PARTS.saturating_sub(self.pools.len())) {
            let earlier_peak = self.pools.get(&pool.name).map_or(0, |known| known.peak_used_bytes);
            let capacity = pool.max_bytes.or(pool.committed_bytes).filter(|&capacity| capacity > 0);
            let summary = PoolSummary {
                name: pool.name.clone(),
                peak_used_bytes: earlier_peak
                    .max(pool.used_before_bytes)
                    .max(pool.used_after_bytes),
                last_used_bytes: pool.used_after_bytes,
                committed_bytes: pool.committed_bytes,
                max_bytes: pool.max_bytes,
                utilisation: capacity
                    .map(|capacity| pool.used_after_bytes as f64 / capacity as f64),
            };
            self.pools.insert(pool.name.clone(), summary);
        }

        let Some((before, after)) = c.heap_before_bytes.zip(c.heap_after_bytes) else { return };
        if self.last_after.len() >= MAX_PARTS {
            self.last_after.pop_first();
        }

        let previous = self.last_after.insert(c.heap, after).unwrap_or(0);
        *self.allocated.get_or_insert(0) += i128::from(before) - i128::from(previous);
        *self.collected.get_or_insert(0) += i128::from(before) - i128::from(after);
        self.max_heap = self.max_heap.max(Some(before));
        self.peak_total = self.peak_total.max(c.total_bytes);
        for (total, heap) in [(c.total_bytes, before), (c.total_after_bytes, after)] {
            self.max_slop = self.max_slop.max(total.map(|total| total.saturating_sub(heap)));
        }
    }

    /// Moves the totals into `summary`, and starts the next interval.
    pub fn close(&mut self, summary: &mut Summary) {
        let next = Self { last_after: std::mem::take(&mut self.last_after), ..Self::default() };
        let done = std::mem::replace(self, next);
        let bytes = |total: i128| total.clamp(0, u64::MAX.into()) as u64;
        summary.allocated_bytes = done.allocated.map(bytes);
        summary.collected_bytes = done.collected.map(bytes);
        summary.promoted_bytes = done.promoted;
        summary.max_heap_bytes = done.max_heap;
        summary.max_slop_bytes = done.max_slop;
        summary.peak_total_bytes = done.peak_total;
        summary.pools = done.pools.into_values().collect();
    }
}
