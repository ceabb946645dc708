//! Answers whether GC is why requests were slow, and how fast they would be without it.

mod blame;
mod chance;
#[cfg(test)]
mod tests;
mod union;
mod verdict;
mod workers;

use std::{cmp::Reverse, ops::Range, time::Duration};

use serde::Serialize;
use serde_with::skip_serializing_none;

use self::{
    blame::{Blame, Percentile, WithoutGc},
    chance::Periods,
    verdict::Missed,
    workers::{Doubt, Workers},
};
pub use self::{
    verdict::TooCoarse,
    workers::{Request, Standstills},
};

/// The `requests` record.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(tag = "type", rename = "requests")]
pub struct Answer {
    pub count: u64,
    /// The requests of the file that lie outside the time in question, and are not in `count`.
    pub outside: u64,
    /// The requests in `count` whose worker is not in the recording.
    pub untraced: u64,
    /// How far the time of a slow request may be from the true one. If it is not 0, a request is in
    /// a pause if it can have met one.
    pub time_uncertainty_ns: u64,
    /// A request of at least this length is slow.
    pub slow_from_ns: u64,
    pub slow: u64,
    pub slow_in_pause: u64,
    pub fast_in_pause: u64,
    pub slow_in_pause_fraction: Option<f64>,
    pub fast_in_pause_fraction: Option<f64>,
    /// This and the next three are the counts of [`Blame`], for the slow requests.
    pub slow_from_pause: u64,
    pub slow_from_pause_max: u64,
    pub slow_by_chance: f64,
    pub slow_beyond_chance: u64,
    pub p99_ns: u64,
    pub p99_without_gc_ns: u64,
    pub p99_without_gc_min_ns: u64,
    pub p99_without_gc_max_ns: u64,
    pub text: String,
}

/// The answer for `requests`, which must lie in the time `traced`. `outside` is the number of those
/// that were left out. Without `slow_from`, the slowest 1% are slow.
pub fn answer(
    standstills: Standstills,
    mut requests: Vec<Request>,
    traced: Range<u64>,
    outside: u64,
    slow_from: Option<Duration>,
) -> Result<Answer, TooCoarse> {
    let mut missed = Missed { collections: standstills.is_incomplete(), requests: 0, slack_ns: 0 };
    let workers = standstills.into_workers();
    let mut p99 = Percentile::of(requests.len());
    requests.iter().for_each(|request| p99.add(request.length()));
    let slow_from_ns = match slow_from {
        Some(minimum) => minimum.as_nanos().try_into().unwrap_or(u64::MAX),
        None => p99.get().saturating_add(1),
    };

    let [mut slow, mut slow_in_pause, mut fast_in_pause] = [0; 3];
    for request in &requests {
        let candidates = workers.candidates(request);
        let (is_slow, is_in_pause) =
            (request.length() >= slow_from_ns, candidates.meet(&request.reach()));
        slow += u64::from(is_slow);
        slow_in_pause += u64::from(is_slow && is_in_pause);
        fast_in_pause += u64::from(!is_slow && is_in_pause);
        missed.requests += u64::from(candidates.doubt == Some(Doubt::Untraced));
        if is_slow {
            missed.slack_ns = missed.slack_ns.max(request.slack_ns);
        }
    }
    let (blame, without_gc) = blame_longest(&mut requests, slow as usize, &workers, traced);
    let [estimate, max] = [without_gc.estimate.get(), without_gc.max.get()];
    // A collection that is not recorded may have taken any time.
    let min = if missed.collections { 0 } else { without_gc.min.get() };

    let count = requests.len() as u64;
    let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
    let sentences = [
        verdict::of_slow_requests(slow, &blame, &missed)?,
        verdict::of_percentile(p99.get(), [min, estimate, max]),
    ];
    Ok(Answer {
        count,
        outside,
        untraced: missed.requests,
        time_uncertainty_ns: missed.slack_ns,
        slow_from_ns,
        slow,
        slow_in_pause,
        fast_in_pause,
        slow_in_pause_fraction: share(slow_in_pause, slow),
        fast_in_pause_fraction: share(fast_in_pause, count - slow),
        slow_from_pause: blame.count,
        slow_from_pause_max: blame.at_most,
        slow_by_chance: blame.by_chance,
        slow_beyond_chance: blame.beyond_chance,
        p99_ns: p99.get(),
        p99_without_gc_ns: estimate,
        p99_without_gc_min_ns: min,
        p99_without_gc_max_ns: max,
        text: sentences.join(" "),
    })
}

/// The blame for the `slow` longest requests, and the percentile of them all.
///
/// Without GC, shorter requests take the place of the slow ones. Chance depends on length, so those
/// are judged in bands of their own, until the rest are too short to move the percentile.
fn blame_longest(
    requests: &mut [Request],
    slow: usize,
    workers: &Workers,
    traced: Range<u64>,
) -> (Blame, WithoutGc) {
    let times = || requests.iter().map(Request::reach);
    let (first, last) = (times().map(|time| time.start).min(), times().map(|time| time.end).max());
    let periods = Periods { logged: first.unwrap_or(0)..last.unwrap_or(0), traced };
    let mut without_gc = WithoutGc::of(requests.len());
    let mut size = slow.max(requests.len() / 100 + 1);

    let (longest, mut rest) = split_longest(requests, slow);
    let blame = Blame::of(longest, workers, &periods, &mut without_gc);
    while rest.iter().any(|request| request.length() > without_gc.min.get()) {
        let band;
        (band, rest) = split_longest(rest, size);
        Blame::of(band, workers, &periods, &mut without_gc);
        size *= 2;
    }
    (blame, without_gc)
}

/// The `count` longest requests, and the others.
fn split_longest(requests: &mut [Request], count: usize) -> (&mut [Request], &mut [Request]) {
    if count < requests.len() {
        requests.select_nth_unstable_by_key(count, |request| Reverse(request.length()));
    }
    requests.split_at_mut(count.min(requests.len()))
}
