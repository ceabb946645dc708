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
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| self.quantile(share));
        format!("{median:.decimals$} ({low:.decimals$} to {high:.decimals$})")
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
    fn quantiles_lie_between_the_samples() {
        assert_eq!(Samples::of([8, 0, 12, 4], f64::from).with_spread(0), "6 (3 to 9)");
        assert_eq!(Samples::of([7], f64::from).with_spread(0), "7 (7 to 7)");
    }
}
