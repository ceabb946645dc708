//! A series in time that fits in bounded memory, however long it gets.
//!
//! Time is cut into slots of equal width, and what falls in one slot is merged. When there are too
//! many, the width doubles. So a short series is kept whole, and a long one keeps its extremes.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    mem,
};

/// How two items that fall in the same slot become one.
pub trait Merge {
    fn merge(&mut self, other: Self);
}

#[derive(Clone)]
pub struct Slots<T> {
    /// A slot is 2 to this power nanoseconds wide.
    width_log: u32,
    slots: BTreeMap<u64, T>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self::at_least(1)
    }
}

impl<T> Slots<T> {
    /// Slots that are about `width_ns` wide to begin with.
    pub fn at_least(width_ns: u64) -> Self {
        Self { width_log: width_ns.ilog2(), slots: BTreeMap::new() }
    }

    /// In the order of time.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots.values()
    }
}

impl<T: Merge> Slots<T> {
    pub fn add(&mut self, time_ns: u64, item: T, limit: usize) {
        self.put(time_ns >> self.width_log, item);
        self.thin_to(limit);
    }

    /// `limit` must be 2 or more.
    pub fn thin_to(&mut self, limit: usize) {
        while self.slots.len() > limit {
            self.width_log += 1;
            mem::take(&mut self.slots)
                .into_iter()
                .for_each(|(slot, item)| self.put(slot / 2, item));
        }
    }

    fn put(&mut self, slot: u64, item: T) {
        match self.slots.entry(slot) {
            Entry::Occupied(mut present) => present.get_mut().merge(item),
            Entry::Vacant(free) => drop(free.insert(item)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// A count, and the highest value.
    impl Merge for (usize, u64) {
        fn merge(&mut self, other: Self) {
            *self = (self.0 + other.0, self.1.max(other.1));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn nothing_is_lost_and_the_limit_holds(all: Vec<(u64, u64)>, limit in 2..50usize) {
            let mut slots = Slots::default();
            all.iter().for_each(|&(time, value)| slots.add(time, (1, value), limit));
            prop_assert!(slots.iter().count() <= limit);
            prop_assert_eq!(slots.iter().map(|slot| slot.0).sum::<usize>(), all.len());
            prop_assert_eq!(slots.iter().map(|s| s.1).max(), all.iter().map(|a| a.1).max());
        }
    }
}
