//! Decides whether an end without a begin belongs to a pause from before the attach.

use std::collections::BTreeMap;

use crate::record::{Span, StallKind};

/// The threads that may have been in a pause at the attach, each with the earliest start of a span
/// that was seen of it. A thread was in one only if it existed then, and the end of that pause is
/// the first thing that is seen of it.
pub struct ThreadsAtAttach(BTreeMap<u32, u64>);

impl ThreadsAtAttach {
    /// Takes the threads that exist at the attach.
    pub fn new(threads: impl IntoIterator<Item = u32>) -> Self {
        Self(threads.into_iter().map(|tid| (tid, u64::MAX)).collect())
    }

    /// Call this after a loss: an end without a begin then no longer shows that its pause began
    /// before the attach.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes each pause and stall in turn. Returns true if `span` began before the attach.
    pub fn began_before(&mut self, span: &Span) -> bool {
        let Some(earliest) = self.0.get_mut(&span.tid) else { return false };
        *earliest = span.start_ns.min(*earliest);
        // A pause may hold others, whose ends come before its own.
        let is_first = span.stall_kind() == Some(StallKind::Partial) && span.start_ns == *earliest;
        is_first && self.0.remove(&span.tid).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hit;

    #[test]
    fn only_the_first_thing_on_a_thread_can_be_from_before_the_attach() {
        let unseen = |time, tid| hit(time, tid).mark.end_of_unseen_pause("GC");
        let pause = |time, tid| hit(time, tid).mark.pause_until(&hit(time + 1, tid).mark, "", "");
        let mut threads = ThreadsAtAttach::new(1..=4);
        for (span, began_before) in [
            (unseen(5, 1), true),
            (unseen(5, 1), false),
            (pause(10, 2), false),
            (unseen(20, 2), false),
            (pause(10, 3), false),
            (unseen(10, 3), true),
            (unseen(10, 3), false),
            (unseen(10, 5), false),
        ] {
            assert_eq!(threads.began_before(&span), began_before, "{span:?}");
        }
        threads.clear();
        assert!(!threads.began_before(&unseen(30, 4)));
    }
}
