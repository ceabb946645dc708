//! Tells the requests that met a pause because of it from those that met one by chance.
//!
//! Chance is measured with controls: the same request, moved to nearby times. Those have its length,
//! its workers and about its load, but whatever made it slow did not choose their time.

use std::ops::Range;

use super::workers::{Request, Workers};

/// GC is blamed only for a request that spent this share of its time in pauses and stalls.
pub const TELLING_SHARE: f64 = 1.0 / 3.0;
/// Among many workers, one covers a third of nearly any request. Few cover nine tenths by chance.
const SHARES: [f64; 6] = [TELLING_SHARE, 1.0 / 2.0, 2.0 / 3.0, 0.8, 0.9, 0.95];
/// A share is of no use if chance gives it to more of the requests than this. A small error in the
/// controls, as from a lull in the load, would then decide the whole excess.
const MAX_CHANCE: f64 = 2.0 / 3.0;
/// Where a request's time is uncertain, a pause may have come just before or after it. So that pause
/// is evidence only if it also accounts for this share of the request's length.
const MIN_SHARE_WITH_SLACK: f64 = 2.0 / 3.0;
const CONTROLS: usize = 32;
/// How far a control is from its request, in lengths of that request and its slack.
const SHIFTS: Range<f64> = 1.5..12.0;
/// An excess counts if it is as unlikely as this many standard errors.
const STANDARD_ERRORS: f64 = 3.0;
/// Bounds the time taken. Of more requests, an even sample is compared with its controls.
const MAX_SAMPLE: usize = 4096;

/// Where controls may lie.
pub struct Periods {
    /// From the start of the first request to the end of the last.
    pub logged: Range<u64>,
    pub traced: Range<u64>,
}

#[derive(Default)]
pub struct Chance {
    /// How many of the requests would spend [`TELLING_SHARE`] in pauses by chance alone.
    pub expected: f64,
    pub excess: Option<Excess>,
}

/// Of the requests that spent `share` of their time in pauses, `fraction` are beyond chance.
#[derive(Clone, Copy)]
pub struct Excess {
    pub share: f64,
    pub fraction: f64,
}

/// How many requests spent some share of their time in pauses, and how many of each set of controls.
#[derive(Default)]
struct Counts {
    observed: f64,
    controls: [f64; CONTROLS],
}

/// `requests` must be in the order of their starts.
pub fn measure(requests: &[&Request], workers: &Workers, periods: &Periods) -> Chance {
    if requests.is_empty() {
        return Chance::default();
    }
    let sample = requests.iter().step_by(requests.len().div_ceil(MAX_SAMPLE));
    let size = sample.len() as f64;
    let mut counts = SHARES.map(|share| (share, Counts::default()));
    let (mut burst, mut burst_end) = (0, 0);
    for request in sample {
        // Requests that overlap meet the same pauses, so their controls move together.
        burst += usize::from(request.time.start >= burst_end);
        burst_end = burst_end.max(request.reach().end);
        let candidates = workers.candidates(request);
        let share_of = |request: &Request| request.share(candidates.longest_standstill(request));
        let observed = share_of(request);
        let controls: [f64; CONTROLS] =
            std::array::from_fn(|n| share_of(&periods.control(request, burst * CONTROLS + n)));
        for (share, counts) in &mut counts {
            counts.observed += f64::from(observed >= *share);
            for (count, control) in counts.controls.iter_mut().zip(controls) {
                *count += f64::from(control >= *share);
            }
        }
    }
    let has_slack = requests.iter().any(|request| request.slack_ns > 0);
    let evidence = counts.iter().filter(|(share, _)| !has_slack || *share >= MIN_SHARE_WITH_SLACK);
    let excesses = evidence.filter_map(|(share, counts)| {
        let excess = counts.excess(size)?;
        Some((excess, Excess { share: *share, fraction: excess / counts.observed }))
    });
    Chance {
        expected: counts[0].1.expected() / size * requests.len() as f64,
        excess: excesses.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, largest)| largest),
    }
}

impl Periods {
    /// A request's control of this number. Past one end of the period, it wraps around.
    fn control(&self, request: &Request, number: usize) -> Request {
        // The multiples of this spread evenly and never repeat, so no rhythm of pauses matches them.
        const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
        let (length, reach) = (request.length(), request.length() + request.slack_ns);
        // Outside the log the workers may be idle, which would understate chance.
        let has_room = (self.logged.end - self.logged.start) as f64 >= SHIFTS.end * length as f64;
        let period = if has_room { &self.logged } else { &self.traced };

        let spread = 2.0 * (number as f64 * GOLDEN_RATIO).fract() - 1.0;
        let lengths = SHIFTS.start.copysign(spread) + spread * (SHIFTS.end - SHIFTS.start);
        let offset =
            i128::from(request.time.start - period.start) + (lengths * reach as f64) as i128;
        let room = i128::from(period.end - period.start - reach) + 1;
        let start = period.start + offset.rem_euclid(room) as u64;
        Request { time: start..start + length, ..*request }
    }
}

impl Counts {
    fn expected(&self) -> f64 {
        self.controls.iter().sum::<f64>() / CONTROLS as f64
    }

    /// How many of `size` requests are beyond chance, if that is significant. Only those that GC did
    /// not cause can meet a pause by chance, so `observed = excess + (size - excess) * chance`.
    fn excess(&self, size: f64) -> Option<f64> {
        let chance = self.expected() / size;
        (chance <= MAX_CHANCE && self.is_significant(size))
            .then(|| (self.observed - self.expected()) / (1.0 - chance))
    }

    /// A likelihood-ratio test, which unlike a test of the difference holds for small counts too.
    fn is_significant(&self, size: f64) -> bool {
        let (controls, mean) = (CONTROLS as f64, self.expected());
        // The half is the continuity correction. And even if no control met a pause, one can.
        let (observed, expected) = (self.observed - 0.5, mean + 1.0 / controls);
        if observed <= expected {
            return false;
        }
        let term = |seen: f64, due: f64| seen * (seen / due).ln();
        let deviance = 2.0 * (term(observed, expected) + term(size - observed, size - expected));
        // A burst of requests in one pause is one coincidence, not many. The controls then vary more
        // than independent requests would, and the evidence counts for that much less.
        let squares = self.controls.iter().map(|count| (count - mean).powi(2)).sum::<f64>();
        let dispersion = squares / (controls - 1.0) / (expected * (1.0 - expected / size));
        deviance / dispersion.max(1.0) >= STANDARD_ERRORS.powi(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excess_counts_only_if_chance_is_unlikely_to_give_it() {
        for (size, observed, expected, excess) in [
            (5.0, 5.0, 0.0, Some(5.0)),
            (28.0, 1.0, 0.0, None),
            (100.0, 60.0, 50.0, None),
            (100.0, 70.0, 50.0, Some(40.0)),
            (4000.0, 3990.0, 3900.0, None),
        ] {
            let counts = Counts { observed, controls: [expected; CONTROLS] };
            assert_eq!(counts.excess(size), excess, "{observed} of {size}");
        }
    }
}
