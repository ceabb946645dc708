//! Decides whether a service got better or worse between two runs, or differs only by chance or by
//! its load.
//!
//! A machine's speed varies from run to run, and the length of every pause with it. So a change in
//! a cost must be large, unless the number of pauses confirms it.

use std::cmp::Ordering;

use super::{
    change::Change,
    figures::Figures,
    load::{self, DifferentLoad},
};
use crate::analysis::units::{percent, time};

/// The pauses that each run needs for its median to be compared, and for its 99th percentile.
pub const MIN_FOR_MEDIAN: u64 = 20;
pub const MIN_FOR_P99: u64 = 100;
/// A difference of this many standard errors is no chance.
const CLEAR_ERRORS: f64 = 3.0;
/// A change by this factor is clear if the rate of pauses has changed by as much.
const CONFIRMED_FACTOR: f64 = 1.25;
/// Otherwise it takes this factor for a time...
const TIME_FACTOR: f64 = 2.0;
/// ...and this one for the collector's CPU time beside the program's, from which the machine's speed
/// mostly cancels out.
const CPU_FACTOR: f64 = 1.5;
/// Smaller changes than these matter to nobody.
const MIN_LOST_SHARE: f64 = 0.005;
const MIN_CPU_SHARE: f64 = 0.02;
const MIN_PAUSE_NS: f64 = 5e6;
/// More load can make each unit of work dearer in proportion, since more objects are alive. So a
/// change that goes the way of the load must exceed the load's by this factor.
const BEYOND_LOAD: f64 = 2.0;
/// And the lighter load must be enough for this many pauses, had nothing changed. An idle service
/// has none, however it is tuned.
const MIN_EXPECTED_PAUSES: f64 = 5.0;

/// How one figure changed, and a phrase that says so. `Less` is an improvement, and `Equal` is no
/// clear change.
type Judgement = (Ordering, String);

/// Before and after.
struct Runs<'a> {
    both: [&'a Figures; 2],
    load: Option<DifferentLoad>,
}

/// Returns the verdict's name in JSON, and its text for people.
pub fn judge(before: &Figures, after: &Figures) -> (&'static str, String) {
    let runs = Runs { both: [before, after], load: load::difference([before, after]) };
    let fewest = before.pauses.min(after.pauses);
    let all = [runs.cpu_time(), runs.lost_time(), runs.long_pauses(), runs.leak()];
    let has = |wanted| all.iter().flatten().any(|(direction, _)| *direction == wanted);
    let (name, verdict) = match (has(Ordering::Less), has(Ordering::Greater), &runs.load) {
        (true, false, _) => ("better", "Better"),
        (false, true, _) => ("worse", "Worse"),
        (true, true, _) => ("mixed", "A trade-off"),
        (.., Some(load)) => {
            let text = format!(
                "The load differs: {}, which may explain all else. Record both under the same load.",
                load.text
            );
            return ("different-load", text);
        }
        _ if fewest < MIN_FOR_MEDIAN => {
            let text = format!(
                "There are too few pauses to tell: {} before and {} after, and each run needs \
                 {MIN_FOR_MEDIAN}. Record for longer.",
                before.pauses, after.pauses
            );
            return ("too-few-pauses", text);
        }
        _ => ("unchanged", "No clear change"),
    };
    let evidence = Vec::from_iter(all.into_iter().flatten().map(|(_, text)| text)).join("; ");
    let mut text = format!("{verdict}: {evidence}.");
    if let Some(load) = runs.load {
        text += &format!(" The load differs too, but cannot explain that: {}.", load.text);
    }
    if fewest < MIN_FOR_MEDIAN {
        text += " There are too few pauses to tell how their lengths changed.";
    }
    if before.incomplete || after.incomplete {
        text += " But a recording lacks some collections, so this may be wrong.";
    }
    (name, text)
}

fn judgement(subject: &str, change: Change, is_clear: bool, show: fn(f64) -> String) -> Judgement {
    let direction = if is_clear { change.direction() } else { Ordering::Equal };
    let verb = match direction {
        Ordering::Less => "fell",
        Ordering::Equal => "went",
        Ordering::Greater => "rose",
    };
    (direction, format!("{subject} {verb} from {} to {}", show(change.from), show(change.to)))
}

impl Runs<'_> {
    fn change(&self, figure: fn(&Figures) -> Option<u64>) -> Option<Change> {
        Change::of(self.both, |run| Some(figure(run)? as f64))
    }

    /// Whether a cost has changed by more than a few long pauses would change it by chance.
    fn is_no_chance(&self, cost: Change) -> bool {
        let [before, after] =
            self.both.map(|run| run.error / run.lost_fraction().max(f64::MIN_POSITIVE));
        cost.difference() > (cost.from * before).hypot(cost.to * after) * CLEAR_ERRORS
    }

    fn is_confirmed_by_rate(&self, cost: Change) -> bool {
        let [from, to] = self.both.map(|run| run.pauses_per_second);
        let [before, after] =
            self.both.map(|run| run.pauses_per_second / (run.pauses.max(1) as f64).sqrt());
        let rate = Change { from, to };
        cost.factor() >= CONFIRMED_FACTOR
            && rate.is(cost.direction(), CONFIRMED_FACTOR)
            && rate.difference() > before.hypot(after) * CLEAR_ERRORS
    }

    /// Whether the load cannot explain a change in `direction`. `for_each_unit` is the change in the
    /// cost of a unit of work.
    fn is_beyond_load(&self, direction: Ordering, for_each_unit: Option<Change>) -> bool {
        self.load.as_ref().is_none_or(|load| {
            let [before, after] = self.both;
            let [lighter, heavier] =
                if direction == Ordering::Less { [after, before] } else { [before, after] };
            let expected = heavier.pauses_per_second / load.factor * lighter.traced_ns as f64 / 1e9;
            let is_large = |it: Change| it.is(direction, load.factor * BEYOND_LOAD);
            load.direction != direction
                || (expected >= MIN_EXPECTED_PAUSES && for_each_unit.is_some_and(is_large))
        })
    }

    fn cpu_time(&self) -> Option<Judgement> {
        let share = Change::of(self.both, |run| run.collector_cpu_fraction)?;
        let for_each_unit = self.change(|run| run.collector_cpu_ns_per_program_second)?;
        let in_all = self.change(|run| run.collector_cpu_ns_per_second)?;
        let is_large = for_each_unit.factor() >= CPU_FACTOR && self.is_no_chance(for_each_unit);
        let is_clear = (is_large || self.is_confirmed_by_rate(for_each_unit))
            && share.difference() >= MIN_CPU_SHARE
            && in_all.is(share.direction(), CONFIRMED_FACTOR)
            && self.is_beyond_load(share.direction(), Some(for_each_unit));
        let subject = "the collector's share of the CPU time";
        Some(judgement(subject, share, is_clear, percent))
    }

    fn lost_time(&self) -> Option<Judgement> {
        let share = Change::of(self.both, |run| Some(run.lost_fraction()))?;
        let for_each_unit = (self.change(|run| run.lost_ns_per_program_second))
            .or(self.change(|run| run.lost_ns_per_gib));
        let is_large = share.factor() >= TIME_FACTOR
            && share.difference() >= MIN_LOST_SHARE
            && self.is_no_chance(share);
        let is_clear = (is_large || self.is_confirmed_by_rate(share))
            && self.is_beyond_load(share.direction(), for_each_unit);
        Some(judgement("the share of time lost", share, is_clear, percent))
    }

    /// Compares the long pauses, by the highest quantile that has ten pauses above it in both runs. A
    /// quantile also rises when only the short pauses have become fewer, so a change counts only if the
    /// worst pause moves the same way.
    fn long_pauses(&self) -> Option<Judgement> {
        let (subject, quantile) = match self.both[0].pauses.min(self.both[1].pauses) {
            1000.. => ("the 99th percentile of pauses", self.change(|run| run.p99_ns)?),
            100.. => ("the 90th percentile of pauses", self.change(|run| run.p90_ns)?),
            MIN_FOR_MEDIAN.. => ("the median of pauses", self.change(|run| run.median_ns)?),
            _ => return None,
        };
        let worst = self.change(|run| run.comparable_max_ns)?;
        let is_clear = quantile.factor() >= TIME_FACTOR
            && quantile.difference() >= MIN_PAUSE_NS
            && worst.is(quantile.direction(), CONFIRMED_FACTOR)
            && self.is_beyond_load(quantile.direction(), Some(quantile));
        Some(judgement(subject, quantile, is_clear, |ns| time(ns as u64)))
    }

    /// Memory can grow fast and yet in steps. So a leak that began or ended is a change only if the
    /// rate of growth went the same way.
    fn leak(&self) -> Option<Judgement> {
        let [before, after] = self.both.map(|it| it.growth_bytes_per_second);
        let (direction, text) = match (self.both[0].leaks?, self.both[1].leaks?) {
            (true, false) if after < before => {
                (Ordering::Less, "its memory no longer grows steadily")
            }
            (false, true) if after > before => (Ordering::Greater, "its memory now grows steadily"),
            (false, true) => (Ordering::Equal, "its memory grows more steadily, but no faster"),
            (true, true) => (Ordering::Equal, "its memory still grows steadily"),
            _ => return None,
        };
        self.is_beyond_load(direction, None).then(|| (direction, text.into()))
    }
}
