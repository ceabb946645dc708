//! The finding when no rule has found anything. It is an all-clear only if enough was seen, and it
//! then says what was checked.

use super::{
    case::Case,
    costs::Costs,
    gaps,
    wording::{ALL_CLEAR, MILLISECOND, TOO_LITTLE, remark, share},
};
use crate::{
    analysis::{
        memory::{Growth, MIN_SPAN_NS, Verdict},
        units::{long_time, size},
    },
    record::Finding,
};

/// An all-clear needs this much time, or this many pauses that take under this share of it.
const MIN_NS: u64 = 5000 * MILLISECOND;
const MIN_PAUSES: u64 = 100;
const CHEAP_SHARE: f64 = 0.1;
/// A process that does not collect, and uses less of a CPU than this, has had no work.
const IDLE_SHARE: f64 = 0.01;

/// What an all-clear says if it does not cover leaks.
pub const LEAK_UNTOLD: &str = "A leak is not ruled out";

pub fn find(case: &Case, costs: &Costs) -> Finding {
    let (summary, stopped) = (&case.summary, costs.time_stopped());
    let pauses = summary.all_pauses.as_ref().map_or(0, |pauses| pauses.count);
    let has_many_cheap = pauses >= MIN_PAUSES && summary.stopped_fraction < Some(CHEAP_SHARE);
    if (summary.elapsed_ns < MIN_NS && !has_many_cheap) || costs.noticeable_may_matter() {
        let text = format!("Too little was seen to judge: {stopped}. Trace it for longer.");
        return remark(TOO_LITTLE, text);
    }
    if pauses == 0 && case.cpu_ns.is_none_or(|ns| share(ns, summary.elapsed_ns) < IDLE_SHARE) {
        let text = format!("Too little was seen to judge: {stopped}. Trace it under load.");
        return remark(TOO_LITTLE, text);
    }
    if !costs.is_cpu_judged {
        return gaps::unseen(
            "the collector's CPU time is unknown. To measure it takes a trace by this release of \
             ugc, a kernel with BTF, and a runtime whose work it can tell from the program's",
        );
    }
    let cpu = costs.cpu_used(case).map(|used| used + "; ").unwrap_or_default();
    remark(ALL_CLEAR, format!("Nothing is wrong: {cpu}{stopped}. {}.", memory(case)))
}

/// What was checked for a leak, or what that would take.
fn memory(case: &Case) -> String {
    let parts = case.memory.main_parts();
    let (told, untold): (Vec<&Growth>, Vec<_>) =
        parts.iter().partition(|part| part.verdict != Verdict::Untold);
    if case.memory.leaks().is_none() {
        return format!("{LEAK_UNTOLD}: {}", lacking(case));
    }
    let went = told.iter().map(|part| {
        let [first, last] = [part.first_bytes, part.last.bytes].map(size);
        format!("{} went from {first} to {last}", part.name())
    });
    let unchecked = !untold.is_empty() || (parts.len() == 1 && case.memory.heap().is_some());
    let rest = if unchecked { "; other memory was not checked" } else { "" };
    format!("Its {}{rest}", Vec::from_iter(went).join(", and its "))
}

/// Why nothing can be said of a leak. More time is the remedy only while there has been little.
fn lacking(case: &Case) -> String {
    let (summary, least) = (&case.summary, long_time(MIN_SPAN_NS));
    let each_ns = summary.whole_ns() / summary.processes.unwrap_or(1).max(1);
    match case.memory.main_parts().first() {
        _ if each_ns < MIN_SPAN_NS && summary.elapsed_ns >= MIN_SPAN_NS => {
            format!("that takes a process that is traced for at least {least}")
        }
        _ if each_ns < MIN_SPAN_NS => {
            let needs_collections = !case.meanings.memory.frees_at_once;
            let with = if needs_collections { ", with collections that far apart" } else { "" };
            format!("that takes a trace of at least {least}{with}")
        }
        Some(part) => {
            format!("that takes two sizes of its {} at least {least} apart", part.source.name())
        }
        None => "the trace has no sizes of its memory".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::stops::{Cause, Stops},
        *,
    };
    use crate::tuning::Meanings;

    fn name(case: &Case) -> &'static str {
        find(case, &Costs::new(case, Stops::default(), 0.0)).name
    }

    #[test]
    fn it_takes_enough_time_or_enough_pauses() {
        let after = |pauses, elapsed_ns| {
            let mut case = Case::of_a_minute(pauses, 1).with_cpu(1, 1000);
            case.summary.elapsed_ns = elapsed_ns;
            name(&case)
        };
        assert_eq!([after(1, MIN_NS), after(MIN_PAUSES, MIN_NS - 1)], [ALL_CLEAR; 2]);
        assert_eq!(after(MIN_PAUSES - 1, MIN_NS - 1), "too-little-data");
    }

    #[test]
    fn a_long_stop_that_may_come_again_takes_a_longer_trace() {
        let after = |count| {
            let (case, costs) = Costs::of_stops(count, &[(Cause::Collecting, 160)]);
            find(&case, &costs).name
        };
        assert_eq!([after(1), after(2)], [ALL_CLEAR, "too-little-data"]);
    }

    #[test]
    fn a_process_that_does_not_collect_is_cleared_only_if_it_has_worked() {
        let using = |cpu_ms| name(&Case::of_a_minute(0, 0).with_cpu(0, cpu_ms));
        assert_eq!([using(600), using(599)], [ALL_CLEAR, "too-little-data"]);
    }

    #[test]
    fn without_cpu_times_only_the_pauses_of_a_lone_collector_can_clear_it() {
        let mut case = Case { cpu_ns: Some(30_000 * MILLISECOND), ..Case::of_a_minute(100, 1) };
        assert_eq!(name(&case), "incomplete");
        case.meanings = &Meanings { works_alone_in_pauses: true, ..Meanings::NONE };
        assert_eq!(name(&case), ALL_CLEAR);
    }
}
