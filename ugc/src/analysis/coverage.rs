//! The time that a set of spans covers. Where they nest or overlap, it counts once.

use super::sums::add;
use crate::record::Span;

/// Bounds memory: beyond this many stretches, the older half are merged in pairs.
const MAX_STRETCHES: usize = 512;

/// A stretch of time, and how much of it spans cover. A stretch is wholly covered until it is
/// merged with a neighbour, which brings in the gap between the two.
#[derive(Clone, Copy, Default)]
struct Stretch {
    start: u64,
    end: u64,
    covered: u64,
    cpu: u64,
}

#[derive(Clone, Default)]
pub struct Coverage {
    /// In order, and disjoint.
    stretches: Vec<Stretch>,
    /// The time and the CPU time of totals, which have no place in time.
    thinned: [u64; 2],
}

impl Coverage {
    pub fn add_span(&mut self, span: &Span) {
        let cpu = span.facts.cpu_ns.unwrap_or(0);
        let Some(totals) = &span.totals else { return self.add(span.start_ns, span.end_ns(), cpu) };
        let time = span.duration_ns.saturating_sub(totals.overlap_ns);
        let cpu = u128::from(cpu) * u128::from(time) / u128::from(span.duration_ns.max(1));
        self.add_thinned(time);
        add(&mut self.thinned[1], cpu as u64);
    }

    pub fn add_thinned(&mut self, time: u64) {
        add(&mut self.thinned[0], time);
    }

    /// Adds a span in which the process used `cpu`. Spans come roughly in the order of their ends.
    pub fn add(&mut self, start: u64, end: u64, cpu: u64) {
        let new = Stretch { start, end, covered: end - start, cpu };
        if self.stretches.last().is_none_or(|last| last.end <= start) {
            self.stretches.push(new);
        } else {
            self.merge_in(new);
        }
        if self.stretches.len() > MAX_STRETCHES {
            self.merge_older_half();
        }
    }

    fn merge_in(&mut self, new: Stretch) {
        let (Stretch { start, end, .. }, mut merged) = (new, new);
        let first = self.stretches.partition_point(|stretch| stretch.end <= start);
        let last = self.stretches.partition_point(|stretch| stretch.start < end).max(first);
        for old in self.stretches.drain(first..last) {
            let length = (old.end - old.start).max(1);
            let outside = start.saturating_sub(old.start) + old.end.saturating_sub(end);
            let share = |amount: u64| {
                (u128::from(amount) * u128::from(outside) / u128::from(length)) as u64
            };
            merged.covered = merged.covered.saturating_add(share(old.covered));
            merged.cpu = merged.cpu.saturating_add(share(old.cpu));
            (merged.start, merged.end) = (merged.start.min(old.start), merged.end.max(old.end));
        }
        self.stretches.insert(first, merged);
    }

    fn merge_older_half(&mut self) {
        const PAIRS: usize = MAX_STRETCHES / 4;
        for pair in 0..PAIRS {
            let (a, b) = (self.stretches[2 * pair], self.stretches[2 * pair + 1]);
            let (covered, cpu) = (a.covered.saturating_add(b.covered), a.cpu.saturating_add(b.cpu));
            self.stretches[pair] = Stretch { start: a.start, end: b.end, covered, cpu };
        }
        self.stretches.drain(PAIRS..2 * PAIRS);
    }

    pub fn time(&self) -> u64 {
        self.stretches.iter().fold(self.thinned[0], |sum, it| sum.saturating_add(it.covered))
    }

    pub fn cpu(&self) -> u64 {
        self.stretches.iter().fold(self.thinned[1], |sum, it| sum.saturating_add(it.cpu))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_span_around_a_million_others_counts_once() {
        let mut coverage = Coverage::default();
        (0..1_000_000).for_each(|i| coverage.add(10 + i * 10, 13 + i * 10, 2));
        assert_eq!((coverage.time(), coverage.cpu()), (3_000_000, 2_000_000));
        assert!(coverage.stretches.len() <= MAX_STRETCHES);
        coverage.add(5, 10_000_105, 77);
        assert_eq!((coverage.time(), coverage.cpu()), (10_000_100, 77));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_is_the_size_of_the_union(
            spans in prop::collection::vec((0..500u64, 0..40u64), 0..60),
        ) {
            let mut coverage = Coverage::default();
            spans.iter().for_each(|&(start, length)| coverage.add(start, start + length, 0));
            let is_covered = |time: &u64| {
                spans.iter().any(|&(start, length)| (start..start + length).contains(time))
            };
            prop_assert_eq!(coverage.time(), (0..540).filter(is_covered).count() as u64);
        }
    }
}
