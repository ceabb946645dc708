//! The figures of one service in one run, and the verdict on two sets of them.

use std::cmp::Ordering;

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::Side;
use crate::output::{
    By,
    summary::Style,
    units::{percent, time},
};

/// The pauses that each run needs for its median to be compared, and for its 99th percentile.
pub const MIN_FOR_MEDIAN: u64 = 20;
pub const MIN_FOR_P99: u64 = 100;
/// A change in the time lost is clear if it is this many standard errors, and this share.
const CLEAR_ERRORS: f64 = 3.0;
const CLEAR_SHARE: f64 = 0.1;
/// A change by this factor is clear if a second figure moves the same way.
const CLEAR_FACTOR: f64 = 1.5;

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Figures {
    pub service: String,
    pub processes: u64,
    pub elapsed_ns: u64,
    pub traced_ns: u64,
    pub pauses: u64,
    /// The rates and shares are those of the average process.
    pub pauses_per_second: f64,
    pub stopped_fraction: f64,
    pub thread_stalled_fraction: f64,
    pub collected_bytes_per_second: Option<u64>,
    pub median_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// The worst pause to expect in a run as long as the shorter of the two.
    pub comparable_max_ns: Option<u64>,
    pub live_first_bytes: Option<u64>,
    pub live_last_bytes: Option<u64>,
    pub live_bytes_per_second: Option<i64>,
    pub rss_bytes: Option<u64>,
    pub rss_bytes_per_second: Option<i64>,
    /// Whether events were lost, or the recording holds only some collections.
    pub incomplete: bool,
    #[serde(skip)]
    leaks: Option<bool>,
    /// The standard error of the share lost, if stops come independently of each other.
    #[serde(skip)]
    error: f64,
}

impl Figures {
    pub fn of(Side { name, period, is_filtered, .. }: &Side, shortest_ns: u64) -> Self {
        let style = Style {
            explicit_only: false,
            by: By::Service,
            has_histogram: false,
            is_filtered: *is_filtered,
        };
        let (summary, pauses) = (period.summary(style), period.pauses());
        let traced = period.traced_ns.max(1) as f64;
        let quantile = |fraction: f64| (pauses.count > 0).then(|| pauses.quantile(fraction));
        // Half of all samples of n pauses have their longest below the quantile 0.5^(1/n).
        let in_shortest = (pauses.count as f64 * shortest_ns as f64 / traced).max(1.0);
        let is_much_longer = traced > shortest_ns as f64 * 1.25;
        let squares = pauses.squares + period.counts.stalls.durations(|_| true).squares;
        Self {
            service: name.clone(),
            processes: period.processes,
            elapsed_ns: summary.elapsed_ns,
            traced_ns: period.traced_ns,
            pauses: pauses.count,
            pauses_per_second: pauses.count as f64 * 1e9 / traced,
            stopped_fraction: summary.stopped_fraction.unwrap_or(0.0),
            thread_stalled_fraction: period.thread_stalled_ns as f64 / traced,
            // Bytes allocated include the heap at the attach, which would tell against a short run.
            collected_bytes_per_second: summary
                .collected_bytes
                .map(|bytes| (bytes as f64 * 1e9 / traced) as u64),
            median_ns: quantile(0.5),
            p90_ns: quantile(0.9),
            p99_ns: quantile(0.99),
            max_ns: quantile(1.0),
            comparable_max_ns: quantile(if is_much_longer {
                0.5f64.powf(in_shortest.recip())
            } else {
                1.0
            }),
            live_first_bytes: summary.live_first_bytes,
            live_last_bytes: summary.live_last_bytes,
            live_bytes_per_second: summary.live_bytes_per_second,
            rss_bytes: summary.rss_bytes,
            rss_bytes_per_second: summary.rss_bytes_per_second,
            incomplete: *is_filtered || summary.lost_hits > 0,
            leaks: period.growth.filter(|g| g.is_judged).map(|growth| growth.leak.is_some()),
            error: squares.sqrt() / traced,
        }
    }

    fn lost_fraction(&self) -> f64 {
        self.stopped_fraction + self.thread_stalled_fraction
    }
}

/// The verdict's name, and its sentences.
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

/// `Less` is an improvement, and `Equal` no clear change.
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
    // Few pauses tell something, if there would have been many at the other run's rate.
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

/// By the highest quantile that has ten pauses above it in both runs. A quantile also rises when
/// only the short pauses have become fewer, so the worst must move with it.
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
