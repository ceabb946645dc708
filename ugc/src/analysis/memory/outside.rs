//! Works out the memory outside the heap: the process's anonymous memory, less the heap's part.
//!
//! The kernel could say which pages are the heap's, but only by walking them all while it holds up
//! the process. So that part is estimated, from the heap's sizes at each collection.

use std::collections::BTreeMap;

use super::{history::Point, shape::SECOND};
use crate::{
    analysis::bound::Bound,
    record::{Heap, Memory},
};

/// A collector that moves objects between regions touches up to this part more than it ever uses.
const STRAYING_PART: u64 = 4;

#[derive(Default)]
pub struct Outside {
    /// How much of each heap had been touched at its last collection.
    touched: BTreeMap<Heap, Point>,
    /// The most that has been allocated between two collections, and the most that one has left.
    /// A heap keeps the two apart, so it has touched their sum.
    peak_bytes: [u64; 2],
    left_bytes: Option<u64>,
    /// How much more of a heap may have been touched than its sizes show.
    pub doubtful_bytes: u64,
    /// A nursery is copied to a spare space of its own size, which no size shows.
    spare_bytes: u64,
    has_collected: bool,
    anonymous: Option<Point>,
    last_bytes: u64,
}

impl Outside {
    /// Takes a collection. A heap that says what it has `committed` keeps what it has touched of
    /// that, and any other soon gives back what it does not use.
    pub fn collect(
        &mut self,
        heap: Heap,
        used: Point,
        left_bytes: u64,
        committed: Option<u64>,
        nursery_bytes: Option<u64>,
    ) -> Option<u64> {
        self.spare_bytes = self.spare_bytes.max(nursery_bytes.unwrap_or(0));
        let earlier = self.left_bytes.replace(left_bytes).unwrap_or(left_bytes);
        let [young, old] = &mut self.peak_bytes;
        (*young, *old) = (used.bytes.saturating_sub(earlier).max(*young), left_bytes.max(*old));
        let bytes = committed.map_or(used.bytes, |it| it.min(young.saturating_add(*old)));
        self.doubtful_bytes =
            committed.map_or(self.spare_bytes, |it| (it - bytes).min(bytes / STRAYING_PART));
        self.touched.insert(heap, Point { bytes, ..used });
        if self.touched.len() > Bound::Trends.limit()
            && let Some((&stalest, _)) = self.touched.iter().min_by_key(|(_, it)| it.time_ns)
        {
            self.touched.remove(&stalest);
        }
        self.has_collected = true;
        // With no record since, the anonymous memory is still the same.
        let anonymous = self.anonymous?;
        let is_unchanged = used.time_ns.saturating_sub(anonymous.time_ns) > 2 * SECOND;
        is_unchanged.then(|| self.beside(anonymous.bytes, self.touched_bytes()))
    }

    /// Between collections a heap may be touched unseen, up to its `limit`.
    pub fn sample(&mut self, memory: &Memory, limit: Option<u64>) -> Option<u64> {
        let bytes = memory.anonymous_bytes?;
        self.anonymous = Some(Point { time_ns: memory.time_ns, bytes });
        let beyond_doubt =
            limit.filter(|&limit| bytes.saturating_sub(limit) >= self.last_bytes.max(1));
        let after_collection = self.has_collected.then(|| self.touched_bytes());
        Some(self.beside(bytes, memory.heap_bytes.or(after_collection).or(beyond_doubt)?))
    }

    fn touched_bytes(&self) -> u64 {
        self.touched.values().map(|it| it.bytes).fold(0, u64::saturating_add)
    }

    fn beside(&mut self, anonymous_bytes: u64, heap_bytes: u64) -> u64 {
        (self.has_collected, self.last_bytes) = (false, anonymous_bytes.saturating_sub(heap_bytes));
        self.last_bytes
    }
}
