//! A nursery whose contents mostly survive.

use super::case::{Case, alarm, share};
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
}

impl Promotion {
    pub fn add(&mut self, Span { facts, .. }: &Span) {
        // Some runtimes call all that survives a major collection promoted.
        let promoted = facts.promoted_bytes.filter(|_| facts.kind != Some(Kind::Major));
        let Some(promoted) = promoted else { return };
        let freed = match (facts.heap_before_bytes, facts.heap_after_bytes) {
            (Some(before), Some(after)) => Some(before.saturating_sub(after)),
            _ => facts.nursery_used_bytes.map(|used| used.saturating_sub(promoted)),
        };
        if let Some(freed) = freed {
            self.pauses += 1;
            add(&mut self.nursery_bytes, promoted.saturating_add(freed));
            add(&mut self.promoted_bytes, promoted);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.pauses += other.pauses;
        add(&mut self.nursery_bytes, other.nursery_bytes);
        add(&mut self.promoted_bytes, other.promoted_bytes);
    }

    pub fn find(&self, case: &Case) -> Option<Finding> {
        let Self { pauses, nursery_bytes, promoted_bytes } = *self;
        let is_most = pauses >= MIN_PAUSES && promoted_bytes > nursery_bytes / 2;
        if !is_most || !case.matters(case.summary.gc_ns, case.longest_pause_ns()) {
            return None;
        }
        let text = format!(
            "The nursery promotes most of its contents: {} of {} ({}) in {}. Objects outlive it, \
             so each is copied: make it larger, or hold on to them for less time.",
            size(promoted_bytes),
            size(nursery_bytes),
            percent(share(promoted_bytes, nursery_bytes)),
            count(pauses, "minor collection"),
        );
        Some(alarm("promotion", text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_needs_many_pauses_that_promote_most_and_that_matter() {
        let is_found = |pauses, promoted_bytes, milliseconds| {
            let promotion = Promotion { pauses, nursery_bytes: 100, promoted_bytes };
            promotion.find(&Case::of_a_minute(pauses, milliseconds)).is_some()
        };
        assert!(is_found(10, 51, 50));
        assert_eq!([is_found(9, 51, 50), is_found(10, 50, 50), is_found(10, 51, 49)], [false; 3]);
    }
}
