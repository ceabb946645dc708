//! A process that stands still too much, or too long at once.

use super::case::{Case, MILLISECOND, MIN_COST_NS, MUCH_STOPPED_SHARE, alarm};
use crate::record::Finding;

const LONG_STOP_NS: u64 = 200 * MILLISECOND;

/// `explained_ns` is the time in pauses that have the facts of `--why`.
pub fn find(case: &Case, explained_ns: u64) -> Option<Finding> {
    let summary = &case.summary;
    let longest_ns = summary.longest_stop_ns()?;
    let is_much =
        summary.stopped_ns >= MIN_COST_NS && summary.stopped_fraction >= Some(MUCH_STOPPED_SHARE);
    let (name, verdict, remedy) = if is_much {
        ("much-time-stopped", "Much time is lost", "Allocate less, or give the heap more room")
    } else if longest_ns >= LONG_STOP_NS {
        ("long-pause", "A pause was long", "Shrink the live heap, or choose a concurrent collector")
    } else {
        return None;
    };
    let is_collectors_work = summary.current_pause_ns.is_none()
        && explained_ns > summary.stopped_ns / 2
        && (is_much || longest_ns == case.longest_pause_ns());
    let remedy = if is_collectors_work { remedy } else { "Run with --why --stalls to see why" };
    Some(alarm(name, format!("{verdict}: {}. {remedy}.", case.time_stopped())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenth_of_the_time_or_one_long_stop_is_an_alarm() {
        let name = |count, ms| Some(find(&Case::of_a_minute(count, ms), 0)?.name);
        let expected = [Some("much-time-stopped"), Some("long-pause"), None];
        assert_eq!([name(60, 100), name(1, 200), name(30, 199)], expected);
    }

    #[test]
    fn the_collector_is_blamed_only_for_pauses_that_are_explained() {
        let text = |explained_ns| find(&Case::of_a_minute(1, 200), explained_ns).unwrap().text;
        assert!(text(0).contains("--why") && text(200 * MILLISECOND).contains("Shrink"));
    }
}
