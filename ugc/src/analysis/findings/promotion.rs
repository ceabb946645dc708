//! A nursery whose contents mostly survive.

use super::wording::{alarm, share};
use crate::{
    analysis::{
        sums::add,
        units::{count, percent, size},
    },
    record::{Finding, Kind, Span},
};

/// Fewer minor collections than this may be a one-off.
const MIN_PAUSES: u64 = 10;

/// The minor collections that say both what they promoted and what they freed.
#[derive(Default)]
pub struct Promotion {
    pauses: u64,
    /// What has left the nursery, by being promoted or freed. The nursery's size would mislead: a
    /// collector that keeps each survivor there for a second collection never promotes much more
    /// than half of the contents.
    nursery_bytes: u64,
    promoted_bytes: u64,
    total_ns: u64,
}

impl Promotion {
    pub fn add(&mut self, pause: &Span) {
        let Span { facts, duration_ns, .. } = pause;
        // Some runtimes call all that survives a major collection promoted.
        let promoted = facts.promoted_bytes.filter(|_| facts.kind != Some(Kind::Major));
        let Some(promoted) = promoted else { return };
        let freed = match (facts.heap_before_bytes, facts.heap_after_bytes) {
            (Some(before), Some(after)) => Some(before.saturating_sub(after)),
            _ => facts.nursery_used_bytes.map(|used| used.saturating_sub(promoted)),
        };
        if let Some(freed) = freed {
            self.pauses += pause.count();
            add(&mut self.total_ns, *duration_ns);
            add(&mut self.nursery_bytes, promoted.saturating_add(freed));
            add(&mut self.promoted_bytes, promoted);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.pauses += other.pauses;
        add(&mut self.total_ns, other.total_ns);
        add(&mut self.nursery_bytes, other.nursery_bytes);
        add(&mut self.promoted_bytes, other.promoted_bytes);
    }

    /// `cost_ns` is that of the collector's work, which matters.
    pub fn find(&self, cost_ns: u64) -> Option<Finding> {
        let Self { pauses, nursery_bytes, promoted_bytes, total_ns } = *self;
        if pauses < MIN_PAUSES || promoted_bytes <= nursery_bytes / 2 {
            return None;
        }
        let text = format!(
            "The nursery promotes most of its contents: {} of {} ({}) in {}. Objects outlive it, \
             so each is copied.",
            size(promoted_bytes),
            size(nursery_bytes),
            percent(share(promoted_bytes, nursery_bytes)),
            count(pauses, "minor collection"),
        );
        Some(alarm("promotion", total_ns.min(cost_ns), text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_needs_many_pauses_that_promote_most() {
        let is_found = |pauses, promoted_bytes| {
            Promotion { pauses, nursery_bytes: 100, promoted_bytes, total_ns: 1 }.find(1).is_some()
        };
        assert_eq!([is_found(10, 51), is_found(9, 51), is_found(10, 50)], [true, false, false]);
    }
}
