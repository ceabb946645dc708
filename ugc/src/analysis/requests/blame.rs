//! How many of some requests GC made slow, and how long each would have taken without it.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    chance::{self, Periods, TELLING_SHARE},
    workers::{Doubt, Request, Workers},
};

/// Counts of the requests that spent [`TELLING_SHARE`] of their time in pauses and stalls.
#[derive(Default)]
pub struct Blame {
    /// All that did for certain, and of those in doubt the excess over chance.
    pub count: u64,
    /// The excess over chance, also of those that did for certain.
    pub beyond_chance: u64,
    /// If each request was served by the worker that stood still longest.
    pub at_most: u64,
    /// What chance alone gives for that.
    pub by_chance: f64,
    /// The gravest doubt about any request in `at_most`.
    pub doubt: Option<Doubt>,
}

/// The 99th percentile of the requests' lengths without GC, and its bounds.
pub struct WithoutGc {
    pub estimate: Percentile,
    pub min: Percentile,
    pub max: Percentile,
}

/// Keeps the longest few of some lengths. The shortest of those is the percentile.
pub struct Percentile {
    longest: BinaryHeap<Reverse<u64>>,
    kept: usize,
}

impl Blame {
    /// Also adds each of `requests` to `without_gc`.
    pub fn of(
        requests: &mut [Request],
        workers: &Workers,
        periods: &Periods,
        without_gc: &mut WithoutGc,
    ) -> Self {
        requests
            .sort_unstable_by_key(|request| (request.time.start, request.time.end, request.pid));
        let (certain, in_doubt): (Vec<_>, Vec<_>) =
            requests.iter().partition(|request| workers.candidates(request).doubt.is_none());
        let mut blame = Self::default();
        for alike in [certain, in_doubt] {
            blame.add(&alike, workers, periods, without_gc);
        }
        blame
    }

    fn add(
        &mut self,
        requests: &[&Request],
        workers: &Workers,
        periods: &Periods,
        without_gc: &mut WithoutGc,
    ) {
        let chance = chance::measure(requests, workers, periods);
        self.by_chance += chance.expected;
        // It is known how many are beyond chance, but not which. So they are picked evenly.
        let mut due = 0.0;
        for request in requests {
            let candidates = workers.candidates(request);
            let (doubt, stood_ns) = (candidates.doubt, candidates.longest_standstill(request));
            let share = request.share(stood_ns);
            due += chance.excess.filter(|it| share >= it.share).map_or(0.0, |it| it.fraction);
            let is_beyond_chance = due >= 0.5;
            due -= f64::from(is_beyond_chance);

            let (is_certain, is_untraced) = (doubt.is_none(), doubt == Some(Doubt::Untraced));
            let is_telling = share >= TELLING_SHARE;
            self.count += u64::from(if is_certain { is_telling } else { is_beyond_chance });
            self.beyond_chance += u64::from(is_beyond_chance);
            if is_telling || is_untraced {
                self.at_most += 1;
                self.doubt = self.doubt.max(doubt);
            }

            let (whole, rest) = (request.length(), request.length() - stood_ns);
            without_gc.estimate.add(if is_certain || is_beyond_chance { rest } else { whole });
            without_gc.min.add(if is_untraced { 0 } else { rest });
            without_gc.max.add(if is_certain { rest } else { whole });
        }
    }
}

impl WithoutGc {
    pub fn of(count: usize) -> Self {
        let [estimate, min, max] = [count; 3].map(Percentile::of);
        Self { estimate, min, max }
    }
}

impl Percentile {
    /// The 99th of `count` lengths, by the nearest-rank method.
    pub fn of(count: usize) -> Self {
        Self { longest: BinaryHeap::new(), kept: count / 100 + 1 }
    }

    pub fn add(&mut self, length: u64) {
        if self.longest.len() < self.kept {
            self.longest.push(Reverse(length));
        } else if let Some(mut shortest) = self.longest.peek_mut().filter(|it| it.0 < length) {
            shortest.0 = length;
        }
    }

    /// The lengths that have not been added count as 0.
    pub fn get(&self) -> u64 {
        self.longest.peek().filter(|_| self.longest.len() == self.kept).map_or(0, |it| it.0)
    }
}
