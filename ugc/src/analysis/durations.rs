//! A set of durations: exact count, total and extremes, and quantiles within 1%.

use hdrhistogram::Histogram;

use super::sums::add;
use crate::record::Span;

#[derive(Clone)]
pub struct Durations {
    pub count: u64,
    pub total: u64,
    /// The sum of the squares, from which `--compare` estimates how much `total` varies by chance.
    pub squares: f64,
    pub min: u64,
    pub max: u64,
    histogram: Histogram<u64>,
}

impl Default for Durations {
    fn default() -> Self {
        let histogram = Histogram::new(2).expect("two significant digits are allowed");
        Self { count: 0, total: 0, squares: 0.0, min: u64::MAX, max: 0, histogram }
    }
}

impl Durations {
    pub fn add(&mut self, duration: u64) {
        self.add_exact(1, duration, [duration; 2]);
        self.add_to_histogram((duration, 1));
    }

    /// Of totals, the quantiles are only as exact as their buckets.
    pub fn add_span(&mut self, span: &Span) {
        let Some(totals) = &span.totals else { return self.add(span.duration_ns) };
        self.add_exact(span.count(), span.duration_ns, [totals.min_ns, totals.max_ns]);
        totals.durations().for_each(|alike| self.add_to_histogram(alike));
    }

    fn add_exact(&mut self, count: u64, total: u64, [min, max]: [u64; 2]) {
        self.count += count;
        add(&mut self.total, total);
        (self.min, self.max) = (self.min.min(min), self.max.max(max));
    }

    fn add_to_histogram(&mut self, (duration, count): (u64, u64)) {
        self.squares += (duration as f64).powi(2) * count as f64;
        if self.histogram.record_n(duration, count).is_err() {
            self.histogram.saturating_record_n(duration, count);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_exact(other.count, other.total, [other.min, other.max]);
        self.squares += other.squares;
        self.histogram.add(&other.histogram).expect("a histogram grows to hold what is added");
    }

    /// The duration that `fraction` of all durations do not exceed, by nearest rank. The set must
    /// not be empty.
    pub fn quantile(&self, fraction: f64) -> u64 {
        let bucket_top = self.histogram.value_at_quantile(fraction);
        let middle = if bucket_top >= self.max {
            self.max
        } else {
            self.histogram.median_equivalent(bucket_top)
        };
        middle.max(self.min)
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
        fn quantiles_are_within_one_percent(
            mut all in prop::collection::vec(
                (0..40u32, any::<u64>()).prop_map(|(bits, n)| n >> (24 + bits)),
                1..200,
            ),
        ) {
            let mut durations = Durations::default();
            all.iter().for_each(|&duration| durations.add(duration));
            all.sort_unstable();
            for fraction in [0.5, 0.99] {
                let exact = all[(fraction * all.len() as f64).ceil() as usize - 1];
                prop_assert!(durations.quantile(fraction).abs_diff(exact) <= exact / 100);
            }
            prop_assert_eq!((durations.min, durations.max), (all[0], all[all.len() - 1]));
        }
    }
}
