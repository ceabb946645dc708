//! What thinning leaves of the spans that a history has no room for.
//!
//! Spans that are alike become one, whose duration and numeric facts are their sums. So whatever
//! adds up time or bytes stays exact without knowing of it, and totals can be thinned again.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Durations under this share the first bucket. From here on each doubling has [`STEPS`] buckets.
const FIRST_BUCKET_NS: u64 = 1000;
const STEPS: u32 = 4;

/// What the sums of several spans do not say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub count: u32,
    /// When the last of them ended. The span's `start_ns` is when the first did.
    pub end_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    /// How much of their time was within other pauses, and so must not count again as time stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap_ns: u64,
    /// How many there were of each length, from the bucket `first_bucket` on.
    first_bucket: u8,
    buckets: Vec<u32>,
}

/// How a span relates to the one before it, where that one has no record of its own.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sequel {
    /// Whether it is a later step of the same collection.
    #[serde(default, skip_serializing_if = "is_default")]
    pub same_cycle: bool,
    /// By how much the heap had grown since.
    pub grown_bytes: Option<u64>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Totals {
    pub fn of_one(end_ns: u64, duration_ns: u64) -> Self {
        let (min_ns, max_ns, first_bucket) = (duration_ns, duration_ns, bucket_of(duration_ns));
        Self { count: 1, end_ns, min_ns, max_ns, overlap_ns: 0, first_bucket, buckets: vec![1] }
    }

    pub fn add_one(&mut self, end_ns: u64, duration_ns: u64) {
        self.extend(1, end_ns, [duration_ns; 2]);
        self.add_to_bucket(bucket_of(duration_ns), 1);
    }

    pub fn merge(&mut self, other: &Self) {
        self.extend(other.count, other.end_ns, [other.min_ns, other.max_ns]);
        self.overlap_ns = self.overlap_ns.saturating_add(other.overlap_ns);
        other.buckets().for_each(|(bucket, count)| self.add_to_bucket(bucket, count));
    }

    fn extend(&mut self, count: u32, end_ns: u64, [min_ns, max_ns]: [u64; 2]) {
        (self.count, self.end_ns) = (self.count.saturating_add(count), self.end_ns.max(end_ns));
        (self.min_ns, self.max_ns) = (self.min_ns.min(min_ns), self.max_ns.max(max_ns));
    }

    fn add_to_bucket(&mut self, bucket: u8, count: u32) {
        if bucket < self.first_bucket {
            self.buckets.splice(..0, (bucket..self.first_bucket).map(|_| 0));
            self.first_bucket = bucket;
        }
        let index = usize::from(bucket - self.first_bucket);
        self.buckets.resize(self.buckets.len().max(index + 1), 0);
        self.buckets[index] = self.buckets[index].saturating_add(count);
    }

    fn buckets(&self) -> impl Iterator<Item = (u8, u32)> {
        (self.first_bucket..=u8::MAX).zip(self.buckets.iter().copied()).filter(|it| it.1 > 0)
    }

    /// Each length, within an eighth from a microsecond on, and how many had it.
    pub fn durations(&self) -> impl Iterator<Item = (u64, u64)> {
        let length = |bucket| middle_of(bucket).max(self.min_ns).min(self.max_ns);
        self.buckets().map(move |(bucket, count)| (length(bucket), count.into()))
    }
}

fn bucket_of(duration_ns: u64) -> u8 {
    let Some(doublings) = (duration_ns / FIRST_BUCKET_NS).checked_ilog2() else { return 0 };
    let base = FIRST_BUCKET_NS << doublings;
    let step = (duration_ns - base) / (base / u64::from(STEPS));
    (1 + doublings * STEPS + step as u32) as u8
}

fn middle_of(bucket: u8) -> u64 {
    let Some(index) = u32::from(bucket).checked_sub(1) else { return FIRST_BUCKET_NS / 2 };
    let base = FIRST_BUCKET_NS as f64 * f64::from(index / STEPS).exp2();
    (base * (1.0 + (f64::from(index % STEPS) + 0.5) / f64::from(STEPS))) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_length_is_kept_within_an_eighth() {
        for length in [1000, 1249, 1250, 1999, 2000, 77_777, 49_999_999, u64::MAX] {
            assert!(middle_of(bucket_of(length)).abs_diff(length) <= length / 8, "{length}");
        }
        let mut totals = Totals::of_one(5, 9000);
        totals.add_one(6, 1100);
        totals.merge(&Totals::of_one(7, 9100));
        assert_eq!(Vec::from_iter(totals.durations()), [(1125, 1), (9000, 2)]);
        assert_eq!((totals.count, totals.end_ns, totals.min_ns, totals.max_ns), (3, 7, 1100, 9100));
    }
}
