//! Decides whether a service got better or worse between two runs, or differs only by chance.

use std::cmp::Ordering;

use super::figures::Figures;
use crate::analysis::units::{percent, time};

/// The pauses that each run needs for its median to be compared, and for its 99th percentile.
pub const MIN_FOR_MEDIAN: u64 = 20;
pub const MIN_FOR_P99: u64 = 100;
/// A change in the time lost is clear if it exceeds both this many standard errors, and this share
/// of the larger value.
const CLEAR_ERRORS: f64 = 3.0;
const CLEAR_SHARE: f64 = 0.1;
/// A change by this factor is clear if a second figure moves the same way.
const CLEAR_FACTOR: f64 = 1.5;

/// Returns the verdict's name in JSON, and its text for people.
pub fn judge(before: &Figures, after: &Figures) -> (&'static str, String) {
    let fewest = before.pauses.min(after.pauses);
    let changes = [lost_time(before, after), long_pauses(before, after), leak(before, after)];
    let has = |wanted| changes.iter().flatten().any(|(change, _)| *change == wanted);
    let (name, verdict) = match (has(Ordering::Less), has(Ordering::Greater)) {
        (true, false) => ("better", "Better"),
        (false, true) => ("worse", "Worse"),
        (true, true) => ("mixed", "A trade-off"),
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
    let evidence = Vec::from_iter(changes.into_iter().flatten().map(|(_, text)| text)).join("; ");
    let mut text = format!("{verdict}: {evidence}.");
    if fewest < MIN_FOR_MEDIAN {
        text += " There are too few pauses to tell how their lengths changed.";
    }
    if before.incomplete || after.incomplete {
        text += " But a recording lacks some collections, so this may be wrong.";
    }
    (name, text)
}

/// How one figure changed, and a phrase that says so. `Less` is an improvement, and `Equal` is no
/// clear change. `None` means that there is too little data.
type Change = Option<(Ordering, String)>;

fn worded(change: Ordering) -> &'static str {
    match change {
        Ordering::Less => "fell",
        Ordering::Equal => "went",
        Ordering::Greater => "rose",
    }
}

fn by_factor(from: f64, to: f64, factor: f64) -> Ordering {
    if from.max(to) > from.min(to) * factor { to.total_cmp(&from) } else { Ordering::Equal }
}

fn agreed(one: Ordering, other: Ordering) -> Ordering {
    if one == other { one } else { Ordering::Equal }
}

fn lost_time(before: &Figures, after: &Figures) -> Change {
    // A run with few pauses is still evidence, if it would have had many at the other run's rate.
    let shortest = before.traced_ns.min(after.traced_ns) as f64 / 1e9;
    let expected = before.pauses_per_second.max(after.pauses_per_second) * shortest;
    if expected < MIN_FOR_MEDIAN as f64 && before.pauses.min(after.pauses) < MIN_FOR_MEDIAN {
        return None;
    }
    let (from, to) = (before.lost_fraction(), after.lost_fraction());
    let noise = (before.error.hypot(after.error) * CLEAR_ERRORS).max(from.max(to) * CLEAR_SHARE);
    // A few long pauses make the share uncertain. The number of pauses can still confirm a change.
    let change = match (to - from).abs() > noise {
        true => to.total_cmp(&from),
        false => agreed(by_factor(from, to, CLEAR_FACTOR), rate_of_pauses(before, after)),
    };
    let (verb, from, to) = (worded(change), percent(from), percent(to));
    Some((change, format!("the share of time lost {verb} from {from} to {to}")))
}

fn rate_of_pauses(before: &Figures, after: &Figures) -> Ordering {
    let error = |run: &Figures| run.pauses_per_second / (run.pauses.max(1) as f64).sqrt();
    let (from, to) = (before.pauses_per_second, after.pauses_per_second);
    let is_clear = (to - from).abs() > error(before).hypot(error(after)) * CLEAR_ERRORS;
    if is_clear { to.total_cmp(&from) } else { Ordering::Equal }
}

/// Compares the long pauses, by the highest quantile that has ten pauses above it in both runs. A
/// quantile also rises when only the short pauses have become fewer, so a change counts only if the
/// worst pause moves the same way.
fn long_pauses(before: &Figures, after: &Figures) -> Change {
    let (name, from, to) = match before.pauses.min(after.pauses) {
        1000.. => ("99th percentile", before.p99_ns?, after.p99_ns?),
        100.. => ("90th percentile", before.p90_ns?, after.p90_ns?),
        MIN_FOR_MEDIAN.. => ("median", before.median_ns?, after.median_ns?),
        _ => return None,
    };
    let [worst_from, worst_to] = [before.comparable_max_ns?, after.comparable_max_ns?];
    let of_worst = by_factor(worst_from as f64, worst_to as f64, 1.0 + CLEAR_SHARE);
    let change = agreed(by_factor(from as f64, to as f64, CLEAR_FACTOR), of_worst);
    Some((
        change,
        format!("the {name} of pauses {} from {} to {}", worded(change), time(from), time(to)),
    ))
}

fn leak(before: &Figures, after: &Figures) -> Change {
    match (before.leaks?, after.leaks?) {
        (true, false) => Some((Ordering::Less, "its memory no longer grows steadily".into())),
        (false, true) => Some((Ordering::Greater, "its memory now grows steadily".into())),
        (true, true) => Some((Ordering::Equal, "its memory still grows steadily".into())),
        (false, false) => None,
    }
}
