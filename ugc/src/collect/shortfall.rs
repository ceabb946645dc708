//! Compares a runtime's own count of its collections with the pauses that ugc has seen.
//!
//! The count is ahead by a *lead*: the collections from before the attach. A lead that grows means
//! collections that fired no probe. The count is read at no moment in particular, and pauses arrive
//! late, so each reading gives the lead only between two bounds. Only what lies beyond those is
//! reported, which makes the figure a minimum.
//!
//! It takes two readings in a row to move the lead either way. One could be garbage, from a runtime
//! that is just changing its count, or tearing itself down.

use std::{mem, ops::Range};

/// A collection may have raised the count without a pause that is open or done: it has not reached
/// its first probe, or it had passed that before the attach.
const UNDER_WAY: i128 = 1;

/// One reading of the count.
#[derive(Clone)]
pub struct Counted {
    pub count: u64,
    /// It was read at some moment in this time.
    pub time: Range<u64>,
}

#[derive(Default)]
pub struct Shortfall {
    seen: u64,
    /// Every pause in `seen` had ended by then.
    seen_until: u64,
    /// The lowest that the lead has been at most. It also follows a count that starts again.
    lead: Option<i128>,
    /// What it was at most by the reading before.
    latest_lead: Option<i128>,
    /// The reading that waits for the hits from before it.
    pending: Option<Counted>,
    /// What the reading before showed to be missing, beyond `missed`.
    suspected: u64,
    missed: u64,
    reported: u64,
}

impl Shortfall {
    pub fn since(time: u64) -> Self {
        Self { seen_until: time, ..Self::default() }
    }

    /// Starts afresh at `time`, before which hits are missing for a reason that is known.
    pub fn restart(&mut self, time: u64) {
        *self = Self { missed: self.missed, reported: self.reported, ..Self::since(time) };
    }

    pub fn add_pause(&mut self, end: u64) {
        (self.seen, self.seen_until) = (self.seen + 1, self.seen_until.max(end));
    }

    pub fn add_reading(&mut self, reading: Counted) {
        if reading.time.start >= self.seen_until {
            let at_most = i128::from(reading.count) - i128::from(self.seen);
            let at_most = at_most.max(self.latest_lead.replace(at_most).unwrap_or(at_most));
            self.lead = Some(self.lead.map_or(at_most, |lead| lead.min(at_most)));
        }
        self.pending.get_or_insert(reading);
    }

    /// Judges the reading that waits, if it is from before `now`. Every hit until then must have been
    /// taken. `is_in_doubt` says whether a pause is open, or hits were lost: either may hold any
    /// number of collections.
    pub fn settle(&mut self, now: u64, is_in_doubt: impl FnOnce() -> bool) {
        let reading = self.pending.take_if(|reading| reading.time.end <= now);
        let Some((reading, lead)) = reading.zip(self.lead) else { return };
        let beyond = i128::from(reading.count) - i128::from(self.seen) - lead - UNDER_WAY;
        let beyond = u64::try_from(beyond).unwrap_or(0);
        if beyond > 0 && is_in_doubt() {
            return;
        }
        let certain = beyond.min(mem::replace(&mut self.suspected, beyond));
        self.suspected -= certain;
        self.lead = Some(lead + i128::from(certain));
        self.missed = self.missed.saturating_add(certain);
    }

    /// How many collections were missed, if it is time to say so: at first, whenever the number has
    /// doubled, and at the end.
    pub fn take_news(&mut self, is_last: bool) -> Option<u64> {
        let least = if is_last { self.reported } else { self.reported.saturating_mul(2) };
        (self.missed > least).then(|| {
            self.reported = self.missed;
            self.missed
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes the runtime's count at each reading, and the pauses that have ended since the one before.
    fn missed(readings: &[(u64, u64)], is_in_doubt: bool) -> u64 {
        let mut shortfall = Shortfall::default();
        for (&(count, pauses), now) in readings.iter().zip((10..).step_by(10)) {
            (0..pauses).for_each(|_| shortfall.add_pause(now - 5));
            shortfall.add_reading(Counted { count, time: now - 1..now });
            shortfall.settle(now, || is_in_doubt);
        }
        shortfall.take_news(true).unwrap_or(0)
    }

    #[test]
    fn a_lead_that_grows_is_missed_but_for_a_collection_under_way() {
        let readings = [(50, 0), (60, 4), (70, 4), (70, 0)];
        assert_eq!([false, true].map(|is_in_doubt| missed(&readings, is_in_doubt)), [11, 0]);
        assert_eq!(missed(&[(50, 0), (60, 10), (71, 10), (71, 0)], false), 0);
    }

    #[test]
    fn one_wild_reading_counts_for_nothing() {
        assert_eq!(missed(&[(50, 0), (50, 0), (u64::MAX, 0), (50, 0)], false), 0);
        assert_eq!(missed(&[(50, 0), (7, 0), (50, 0), (50, 0)], false), 0);
    }

    #[test]
    fn a_count_that_starts_again_or_spare_pauses_hide_nothing_later() {
        assert_eq!(missed(&[(50, 0), (2, 3), (2, 0), (8, 0), (8, 0)], false), 5);
        assert_eq!(missed(&[(50, 0), (51, 30), (51, 0), (57, 0), (57, 0)], false), 5);
    }

    #[test]
    fn a_reading_from_before_a_seen_pause_sets_no_lead() {
        let mut shortfall = Shortfall::default();
        (0..5).for_each(|_| shortfall.add_pause(20));
        for (count, time) in [(0, 10), (5, 30), (5, 40), (5, 50)] {
            shortfall.add_reading(Counted { count, time: time..time });
            shortfall.settle(time.max(20), || false);
        }
        assert_eq!(shortfall.take_news(true), None);
    }

    #[test]
    fn it_is_news_at_first_when_it_has_doubled_and_at_the_end() {
        let mut shortfall = Shortfall::default();
        let news =
            [(3, false), (6, false), (7, false), (8, true), (8, true)].map(|(missed, last)| {
                shortfall.missed = missed;
                shortfall.take_news(last)
            });
        assert_eq!(news, [Some(3), None, Some(7), Some(8), None]);
    }
}
