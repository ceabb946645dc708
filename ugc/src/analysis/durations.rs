//! A set of durations: exact count, total and extremes, and quantiles within 1%.

use hdrhistogram::Histogram;

use super::sums::add;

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
        self.count += 1;
        add(&mut self.total, duration);
        self.squares += (duration as f64).powi(2);
        (self.min, self.max) = (self.min.min(duration), self.max.max(duration));
        if self.histogram.record(duration).is_err() {
            self.histogram.saturating_record(duration);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        add(&mut self.total, other.total);
        self.squares += other.squares;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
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
