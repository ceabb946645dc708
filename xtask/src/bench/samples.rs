//! Taking a figure many times, and what to make of the results.

use std::array;

use anyhow::Result;

/// Runs every variant once a round, each round starting with another. Returns each one's results.
pub fn interleave<V, T, const N: usize>(
    rounds: usize,
    variants: &[V; N],
    mut run: impl FnMut(&V) -> Result<T>,
) -> Result<[Vec<T>; N]> {
    let mut results = array::from_fn(|_| Vec::new());
    for round in 0..rounds {
        for variant in (round..round + N).map(|turn| turn % N) {
            results[variant].push(run(&variants[variant])?);
        }
    }
    Ok(results)
}

/// Sorted, and never empty.
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn of<T>(results: impl IntoIterator<Item = T>, figure: impl Fn(T) -> f64) -> Self {
        let mut values: Vec<f64> = results.into_iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The median, and the range of the middle half.
    pub fn with_spread(&self, decimals: usize) -> String {
        self.median_with([0.25, 0.75].map(|share| self.quantile(share)), decimals)
    }

    /// The median, and how well it is known.
    pub fn with_confidence(&self, decimals: usize) -> String {
        self.median_with(self.bounds_of_median(), decimals)
    }

    /// Whether the true median is below `limit`; `None` if the samples cannot tell.
    pub fn is_below(&self, limit: f64) -> Option<bool> {
        let [low, high] = self.bounds_of_median().map(|bound| bound < limit);
        (low == high).then_some(low)
    }

    fn median_with(&self, [low, high]: [f64; 2], decimals: usize) -> String {
        format!("{:.decimals$} ({low:.decimals$} to {high:.decimals$})", self.median())
    }

    /// With 95% confidence, whatever the distribution: the count of samples below it is binomial.
    fn bounds_of_median(&self) -> [f64; 2] {
        let margin = (1.96 * 0.5 / (self.0.len() as f64).sqrt()).min(0.5);
        [0.5 - margin, 0.5 + margin].map(|share| self.quantile(share))
    }

    fn quantile(&self, share: f64) -> f64 {
        let rank = share * (self.0.len() - 1) as f64;
        let (below, above) = (self.0[rank.floor() as usize], self.0[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variant_takes_each_place_in_the_order() {
        let mut turns = 0..;
        let results = interleave(3, &[(); 3], |()| Ok(turns.next().unwrap())).unwrap();
        assert_eq!(results, [[0, 5, 7], [1, 3, 8], [2, 4, 6]]);
    }

    #[test]
    fn more_samples_pin_the_median_down() {
        let [few, many] =
            [2, 100].map(|count| Samples::of(1..=count, |n| f64::from(n * 100 / count)));
        assert_eq!(
            [few.with_confidence(0), many.with_confidence(0)],
            ["75 (50 to 100)", "50 (41 to 60)"]
        );
        assert_eq!(
            [40.0, 50.0, 61.0].map(|limit| many.is_below(limit)),
            [Some(false), None, Some(true)]
        );
    }

    #[test]
    fn quantiles_lie_between_the_samples() {
        assert_eq!(Samples::of([8, 0, 12, 4], f64::from).with_spread(0), "6 (3 to 9)");
        assert_eq!(Samples::of([7], f64::from).with_spread(0), "7 (7 to 7)");
    }
}
