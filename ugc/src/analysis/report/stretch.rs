//! The totals of what the charts cannot show one by one.

use crate::{
    analysis::{slots::Merge, sums::add},
    record::Span,
};

/// `count` stops or gaps that lie between two moments, and of which only the totals are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
    pub total_ns: u64,
    pub longest_ns: u64,
}

impl Stretch {
    pub fn of_one(from_ns: u64, length_ns: u64) -> Self {
        let to_ns = from_ns.saturating_add(length_ns);
        Self { from_ns, to_ns, count: 1, total_ns: length_ns, longest_ns: length_ns }
    }

    pub fn of_totals(totals: &Span) -> Self {
        Self {
            from_ns: totals.start_ns,
            to_ns: totals.end_ns(),
            count: totals.count(),
            total_ns: totals.duration_ns,
            longest_ns: totals.longest_ns(),
        }
    }
}

impl Merge for Stretch {
    fn merge(&mut self, other: Self) {
        self.from_ns = self.from_ns.min(other.from_ns);
        self.to_ns = self.to_ns.max(other.to_ns);
        add(&mut self.count, other.count);
        add(&mut self.total_ns, other.total_ns);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }
}
