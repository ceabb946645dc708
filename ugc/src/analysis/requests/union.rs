//! How much of a request a set of spans covers.

use std::ops::Range;

/// Bounds the time that a flood of short pauses takes to search.
const MAX_PLACES: usize = 16;

/// Disjoint spans in order, each with the total length of those before it.
pub struct Union(Vec<(Range<u64>, u64)>);

impl Union {
    pub fn of(mut spans: Vec<Range<u64>>) -> Self {
        spans.sort_unstable_by_key(|span| span.start);
        let mut union: Vec<(Range<u64>, u64)> = Vec::new();
        for span in spans {
            match union.last_mut() {
                Some((last, _)) if span.start <= last.end => last.end = last.end.max(span.end),
                last => {
                    let before = last.map_or(0, |(last, before)| *before + (last.end - last.start));
                    union.push((span, before));
                }
            }
        }
        Self(union)
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(span, _)| span.clone())
    }

    /// Whether one span lasts through all of `time`.
    pub fn lasts_through(&self, time: &Range<u64>) -> bool {
        let next = self.0.partition_point(|(span, _)| span.end < time.end);
        self.0.get(next).is_some_and(|(span, _)| span.start <= time.start)
    }

    /// How much of `request` the spans cover. `None` if it meets none.
    pub fn overlap(&self, request: &Range<u64>) -> Option<u64> {
        let met = self.meeting(request);
        let ((first, before_first), (last, before_last)) = (met.first()?, met.last()?);
        let until_end = before_last + (last.end.min(request.end) - last.start);
        Some(until_end - before_first - request.start.saturating_sub(first.start))
    }

    /// The most of `request` that the spans can cover, if it may have been up to `slack` later.
    pub fn most_overlap(&self, request: &Range<u64>, slack: u64) -> Option<u64> {
        if slack == 0 {
            return self.overlap(request);
        }
        let (length, latest) = (request.end - request.start, request.start + slack);
        // The most is covered if it starts with a span, or as near to one as it can. Of many spans,
        // several are tried at once, which can only overstate it.
        let met = self.meeting(&(request.start..request.end + slack));
        let start = |(span, _): &(Range<u64>, u64)| span.start.clamp(request.start, latest);
        let covered = |spans: &[_]| {
            self.overlap(&(start(spans.first()?)..start(spans.last()?) + length)).or(Some(0))
        };
        let most = met.chunks(met.len().div_ceil(MAX_PLACES).max(1)).filter_map(covered).max()?;
        Some(most.min(length))
    }

    fn meeting(&self, time: &Range<u64>) -> &[(Range<u64>, u64)] {
        let first = self.0.partition_point(|(span, _)| span.end <= time.start);
        let after = self.0.partition_point(|(span, _)| span.start < time.end);
        self.0.get(first..after).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_overlap_is_the_number_of_moments_in_any_span(
            spans in prop::collection::vec((0..200u64, 1..20u64), 0..20),
            (start, length) in (0..200u64, 1..60u64),
        ) {
            let spans = Vec::from_iter(spans.iter().map(|&(start, length)| start..start + length));
            let request = start..start + length;
            let covered = request.clone().filter(|t| spans.iter().any(|span| span.contains(t)));
            let expected = Some(covered.count() as u64).filter(|&count| count > 0);
            let union = Union::of(spans);
            prop_assert_eq!(union.overlap(&request), expected);
            prop_assert_eq!(union.lasts_through(&request), expected == Some(length));
        }

        #[test]
        fn the_most_overlap_is_that_of_the_worst_time(
            spans in prop::collection::vec((0..400u64, 1..8u64), 0..60),
            (start, length, slack) in (0..200u64, 1..60u64, 0..300u64),
        ) {
            let union = Union::of(spans.iter().map(|&(at, length)| at..at + length).collect());
            let worst = (start..=start + slack).filter_map(|at| union.overlap(&(at..at + length))).max();
            let most = union.most_overlap(&(start..start + length), slack);
            prop_assert!(worst <= most && most <= Some(length));
            prop_assert!(most == worst || union.0.len() > MAX_PLACES);
        }
    }
}
