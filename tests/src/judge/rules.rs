//! When two lists of durations agree. All figures are nanoseconds.

use crate::median;

/// This many of the longest pauses by each clock are judged one by one.
const LONGEST: usize = 3;
/// A figure may be off by this share of itself, because logs round.
const ROUNDING: f64 = 0.05;
/// Each pause may also be off by what runs between the runtime's clock and ugc's probe. That is
/// from two breakpoints, to the dozens that a JVM's pools take and the lines that it logs.
const EDGES: (f64, f64) = (10e3, 200e3);
/// Within those bounds, the edges get no more than this share of a short pause.
const EDGES_SHARE: f64 = 0.2;
/// By this share a figure may be off under an emulator.
pub const EMULATED_SHARE: f64 = 0.25;
/// Even a busy machine gives a thread its CPU back within this time.
const LONGEST_WAIT: f64 = 250e6;

/// The same pauses by both clocks. There is at least one.
#[derive(Debug)]
pub struct Durations {
    traced: Vec<f64>,
    logged: Vec<f64>,
}

impl Durations {
    pub fn new(traced: Vec<f64>, logged: Vec<f64>) -> Self {
        Self { traced, logged }
    }

    /// Says how well they agree, or why they cannot be accepted.
    pub fn judge(&self) -> Result<String, String> {
        let figures = self.compare()?;
        match self.falsified().into_iter().find(|(_, wrong)| wrong.compare().is_ok()) {
            Some((how, _)) => Err(format!("too short to judge: they would also agree {how}")),
            None => Ok(figures),
        }
    }

    /// As [`Self::judge`], as far as an emulator allows. That may take milliseconds for any
    /// instruction, so only the typical one of the longer pauses tells anything.
    pub fn judge_roughly(&self) -> Result<String, String> {
        let middle = median(self.logged.clone());
        let longer = self.traced.iter().zip(&self.logged).filter(|(_, logged)| **logged >= middle);
        let ratio = median(longer.map(|(traced, logged)| traced / logged));
        let figure = format!("{} pauses, typically {ratio:.3} times the log's", self.logged.len());
        if (ratio - 1.0).abs() <= EMULATED_SHARE { Ok(figure) } else { Err(figure) }
    }

    /// As [`Self::judge`], but only of the sums, which may differ by `allowance`.
    pub fn judge_sum(&self, allowance: f64) -> Result<String, String> {
        let [traced, logged] = [&self.traced, &self.logged].map(|all| all.iter().sum::<f64>());
        let (count, error) = (self.logged.len(), traced - logged);
        let figure =
            format!("{count} of {:.3} ms in all are off by {:.3}", logged / 1e6, error / 1e6);
        if error.abs() <= allowance { Ok(figure) } else { Err(figure) }
    }

    pub fn may_differ_by_chance(&self) -> bool {
        self.differences().all(|difference| difference <= LONGEST_WAIT)
    }

    fn compare(&self) -> Result<String, String> {
        let count = self.logged.len();
        let [traced, logged] = [&self.traced, &self.logged].map(|all| all.iter().sum::<f64>());
        let figures = [
            within("median", median(self.logged.clone()), median(self.differences()), 1)?,
            within("total", logged, traced - logged, count)?,
        ];
        let pauses = longest(&self.logged).chain(longest(&self.traced)).map(|i| {
            within(&format!("pause {i}"), self.logged[i], self.traced[i] - self.logged[i], 1)
        });
        let pauses = pauses.collect::<Result<Vec<_>, _>>()?;
        Ok(format!("{count} pauses; {}; longest: {}", figures.join("; "), pauses[0]))
    }

    fn differences(&self) -> impl Iterator<Item = f64> {
        self.traced.iter().zip(&self.logged).map(|(traced, logged)| (traced - logged).abs())
    }

    /// What a faulty ugc might have said of the same pauses.
    fn falsified(&self) -> [(&'static str, Self); 3] {
        let scaled = |factor: &dyn Fn(usize) -> f64| {
            let traced = self.traced.iter().enumerate().map(|(i, traced)| traced * factor(i));
            Self::new(traced.collect(), self.logged.clone())
        };
        let first = longest(&self.logged).next();
        [
            ("if zeroed", scaled(&|_| 0.0)),
            ("if doubled", scaled(&|_| 2.0)),
            ("with the longest halved", scaled(&|i| if Some(i) == first { 0.5 } else { 1.0 })),
        ]
    }
}

/// Judges the `error` in a figure that the runtime `logged` for a number of `pauses` together.
fn within(what: &str, logged: f64, error: f64, pauses: usize) -> Result<String, String> {
    let [least, most] = [EDGES.0, EDGES.1].map(|edges| edges * pauses as f64);
    let allowance = logged * ROUNDING + (logged * EDGES_SHARE).clamp(least, most);
    let figure = format!("{what} of {:.3} ms is off by {:.3}", logged / 1e6, error / 1e6);
    if error.abs() <= allowance {
        Ok(figure)
    } else {
        Err(format!("{figure}, and may be by {:.3}", allowance / 1e6))
    }
}

/// The positions of the longest, from the very longest down.
fn longest(durations: &[f64]) -> impl Iterator<Item = usize> {
    let mut positions: Vec<usize> = (0..durations.len()).collect();
    positions.sort_by(|&a, &b| durations[b].total_cmp(&durations[a]));
    positions.into_iter().take(LONGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three long pauses, and then so many short ones that those make up most of the total.
    fn logged() -> Vec<f64> {
        [vec![9e6, 8e6, 7e6], vec![400e3; 100], vec![44e3; 200]].concat()
    }

    fn traced_as(change: impl Fn(usize, f64) -> f64) -> Durations {
        let traced = logged().into_iter().enumerate().map(|(i, logged)| change(i, logged));
        Durations::new(traced.collect(), logged())
    }

    #[track_caller]
    fn assert_refused(durations: Durations, reason: &str) {
        let objection = durations.judge().unwrap_err();
        assert!(objection.starts_with(reason), "{objection}");
    }

    #[test]
    fn the_cost_of_the_probes_is_allowed() {
        traced_as(|_, ns| ns + 8e3).judge().unwrap();
        traced_as(|_, ns| ns - 8e3).judge().unwrap();
    }

    #[test]
    fn zeroed_or_doubled_durations_are_refused() {
        for factor in [0.0, 2.0] {
            assert_refused(traced_as(|_, ns| ns * factor), "median");
            assert_refused(traced_as(|_, ns| if ns < 1e5 { ns * factor } else { ns }), "median");
            assert_refused(traced_as(|_, ns| if ns == 400e3 { ns * factor } else { ns }), "total");
        }
    }

    #[test]
    fn under_an_emulator_a_few_pauses_may_be_far_off_but_not_most() {
        traced_as(|i, ns| if i < 20 { ns + 5e6 } else { ns * 1.2 }).judge_roughly().unwrap();
        for factor in [0.0, 0.5, 2.0] {
            traced_as(|_, ns| ns * factor).judge_roughly().unwrap_err();
        }
    }

    #[test]
    fn one_long_pause_that_is_halved_or_a_tenth_short_is_refused() {
        for (long, factor) in [(0, 0.5), (1, 0.5), (2, 0.5), (0, 0.9)] {
            let durations = traced_as(|i, ns| if i == long { ns * factor } else { ns });
            assert_refused(durations, &format!("pause {long} "));
        }
    }

    #[test]
    fn a_short_pause_that_is_shown_as_long_is_refused() {
        assert_refused(traced_as(|i, ns| if i == 200 { 8e6 } else { ns }), "pause 200 ");
    }

    #[test]
    fn pauses_that_are_as_short_as_the_allowance_prove_nothing() {
        assert_refused(Durations::new(vec![10e3; 50], vec![10e3; 50]), "too short");
    }

    #[test]
    fn no_busy_machine_explains_most_of_a_second() {
        assert!(Durations::new(vec![114e6], vec![130e6]).may_differ_by_chance());
        assert!(!Durations::new(vec![114e6], vec![858e6]).may_differ_by_chance());
    }
}
