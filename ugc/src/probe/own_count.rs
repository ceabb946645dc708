//! The runtime's own count of its collections, which a look reads from its memory. It needs no
//! probe, so it shows the collections that fire none.

use super::{Memory, Span, Value};

type Reader = dyn Fn(&Memory) -> Option<u64> + Send + Sync;

pub struct OwnCount {
    /// `None` while the runtime is starting or ending. The count may start again from 0.
    pub read: Box<Reader>,
    /// Whether a pause stands for one of the collections that it counts. Each must have such a
    /// pause, which does not end before the count has risen. More pauses only blunt the check.
    pub is_counted: fn(&Span) -> bool,
}

impl OwnCount {
    /// A count that has a pause of its own for each collection.
    pub fn new(read: impl Fn(&Memory) -> Option<u64> + Send + Sync + 'static) -> Self {
        Self { read: Box::new(read), is_counted: |_| true }
    }

    /// As [`Self::new`], for the sum of `counters`.
    pub fn sum_of<const N: usize>(counters: [Value; N]) -> Self {
        Self::new(move |memory| {
            counters.iter().try_fold(0, |sum: u64, it| sum.checked_add(memory.get(it)?))
        })
    }

    pub fn of_pauses(self, is_counted: fn(&Span) -> bool) -> Self {
        Self { is_counted, ..self }
    }
}
