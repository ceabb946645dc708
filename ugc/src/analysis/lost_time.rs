//! The time that one process has lost since the attach. Summaries, metrics and `--top` share it.
//!
//! A long pause is reported several times: by an `ongoing` record each second, and by the record of
//! its end. Here each moment of it counts once, and as soon as it is known.

use std::collections::BTreeMap;

use super::coverage::Coverage;
use crate::record::Span;

/// Bounds memory. A further thread's stall is not counted while it lasts, but whole at its end.
const MAX_ONGOING: usize = 32_768;
/// A pause whose `ongoing` record is not repeated within this time is no longer known to go on.
const LAPSE_NS: u64 = Span::ONGOING_PERIOD_NS * 3 / 2;

#[derive(Default)]
pub struct LostTime {
    stopped: Coverage,
    thread_stalled_ns: u64,
    /// By thread id.
    ongoing: BTreeMap<u32, Ongoing>,
}

/// A pause or stall that has not ended.
struct Ongoing {
    start_ns: u64,
    seen_at_ns: u64,
    is_pause: bool,
}

impl LostTime {
    /// Takes a span of this process.
    pub fn add(&mut self, span: &Span) {
        self.add_thread_stall(span.facts.assist_ns.unwrap_or(0));
        if !span.blocks_program() {
            return;
        }
        if span.totals.is_some() {
            return match span.stops_process() {
                true => self.stopped.add_span(span),
                false => self.add_thread_stall(span.duration_ns),
            };
        }
        let (start_ns, end_ns) = (span.start_ns, span.end_ns());
        let earlier = self.ongoing.remove(&span.tid);
        let is_kept = !span.has_ended() && self.ongoing.len() < MAX_ONGOING;
        if is_kept {
            let ongoing = Ongoing { start_ns, seen_at_ns: end_ns, is_pause: span.pause };
            self.ongoing.insert(span.tid, ongoing);
        }
        if span.stops_process() {
            self.stopped.add(start_ns, end_ns, 0);
        } else if is_kept || span.has_ended() {
            let counted_until = earlier.map_or(0, |earlier| earlier.seen_at_ns).max(start_ns);
            self.add_thread_stall(end_ns.saturating_sub(counted_until));
        }
    }

    fn add_thread_stall(&mut self, duration_ns: u64) {
        self.thread_stalled_ns = self.thread_stalled_ns.saturating_add(duration_ns);
    }

    /// The time for which the whole process stood still.
    pub fn stopped_ns(&self) -> u64 {
        self.stopped.time()
    }

    /// The sum of the times for which single threads stood still.
    pub fn thread_stalled_ns(&self) -> u64 {
        self.thread_stalled_ns
    }

    /// How long the process has been in a pause that has not ended.
    pub fn current_pause_ns(&self, now: u64) -> Option<u64> {
        let is_current =
            |it: &&Ongoing| it.is_pause && now.saturating_sub(it.seen_at_ns) < LAPSE_NS;
        let age = |pause: &Ongoing| now.max(pause.seen_at_ns) - pause.start_ns;
        self.ongoing.values().filter(is_current).map(age).max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Class;

    const SECOND: u64 = 1_000_000_000;

    /// The spans of a wait that begins at 1 s, and ends at 4.5 s.
    fn long_wait(tid: u32, pause: bool) -> [Span; 4] {
        let span = |(class, tenths): (Class, u64)| {
            let duration_ns = tenths * SECOND / 10;
            Span { class, tid, pause, start_ns: SECOND, duration_ns, ..Span::default() }
        };
        [(Class::Ongoing, 10), (Class::Ongoing, 20), (Class::Ongoing, 30), (Class::Stall, 35)]
            .map(span)
    }

    #[test]
    fn each_moment_of_a_long_wait_counts_once() {
        for (pause, total) in [
            (true, LostTime::stopped_ns as fn(&LostTime) -> u64),
            (false, LostTime::thread_stalled_ns),
        ] {
            let mut lost = LostTime::default();
            let after = |span: Span| {
                lost.add(&span);
                total(&lost) / (SECOND / 10)
            };
            assert_eq!(long_wait(1, pause).map(after), [10, 20, 30, 35]);
        }
    }

    #[test]
    fn a_stall_counts_once_however_many_threads_are_in_one() {
        let (mut lost, threads) = (LostTime::default(), MAX_ONGOING as u32 + 1);
        for step in [0, 3] {
            (0..threads).for_each(|tid| lost.add(&long_wait(tid, false)[step]));
        }
        assert_eq!(lost.thread_stalled_ns(), u64::from(threads) * SECOND * 7 / 2);
    }

    #[test]
    fn a_pause_is_current_until_it_ends_or_is_no_longer_confirmed() {
        let (mut lost, spans) = (LostTime::default(), long_wait(1, true));
        lost.add(&spans[0]);
        assert_eq!(lost.current_pause_ns(3 * SECOND), Some(2 * SECOND));
        assert_eq!(lost.current_pause_ns(4 * SECOND), None);
        spans.iter().for_each(|span| lost.add(span));
        assert_eq!(lost.current_pause_ns(5 * SECOND), None);
    }
}
