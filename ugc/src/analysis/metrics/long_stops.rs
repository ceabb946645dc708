//! Counts each long stop of one process once, as soon as it is known to be long.

use std::mem;

use crate::record::Span;

/// The lengths that count as long: in seconds, and in nanoseconds.
pub const LONG_STOPS: [(&str, u64); 2] = [("0.1", 100_000_000), ("1", 1_000_000_000)];
/// A stall and a stop next to it, such as the time to a safepoint and its pause, count as one stop
/// if the gap is at most this long. With `--why`, ugc's own sampling leaves such a gap.
const MAX_GAP_NS: u64 = 1_000_000;

/// A count for each of [`LONG_STOPS`].
pub type ByLength = [u64; LONG_STOPS.len()];

#[derive(Default)]
pub struct LongStops {
    /// The start and end of the latest unbroken stop.
    latest: (u64, u64),
    was_stall: bool,
    /// For each length, the end of the last stop that it has counted.
    counted_until: [Option<u64>; LONG_STOPS.len()],
}

impl LongStops {
    /// Takes a span in which the whole process stood still. One stop may be reported in several,
    /// and the short pauses of other threads may come between those.
    pub fn count(&mut self, stop: &Span, counts: &mut ByLength) {
        let borders_stall = mem::replace(&mut self.was_stall, stop.is_stall()) || stop.is_stall();
        let max_gap = if borders_stall { MAX_GAP_NS } else { 0 };
        let is_apart = |end: u64, start: u64| start > end.saturating_add(max_gap);
        let (start, end) = &mut self.latest;
        (*start, *end) = if is_apart(*end, stop.start_ns) || is_apart(stop.end_ns(), *start) {
            (stop.start_ns, stop.end_ns())
        } else {
            (stop.start_ns.min(*start), stop.end_ns().max(*end))
        };
        for (index, (_, length_ns)) in LONG_STOPS.into_iter().enumerate() {
            if *end - *start > length_ns {
                let counted_until = self.counted_until[index].replace(*end);
                counts[index] += u64::from(counted_until.is_none_or(|it| is_apart(it, *start)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Class;

    #[test]
    fn a_long_stop_counts_once_however_it_is_told() {
        for (milliseconds, expected) in [
            (&[(0, 600), (600, 1200)][..], [1, 1]),
            (&[(600, 1200), (0, 600)], [1, 1]),
            (&[(0, 600), (700, 1300)], [2, 0]),
            (&[(0, 1100), (1500, 1501), (0, 2100)], [1, 1]),
            (&[(5000, 5001), (0, 1)], [0, 0]),
        ] {
            let (mut stops, mut counts) = (LongStops::default(), ByLength::default());
            for &(start, end) in milliseconds {
                let (start_ns, duration_ns) = (start * 1_000_000, (end - start) * 1_000_000);
                let stall = Span { class: Class::Stall, start_ns, duration_ns, ..Span::default() };
                stops.count(&stall, &mut counts);
            }
            assert_eq!(counts, expected, "{milliseconds:?}");
        }
    }
}
