//! A collector whose own work costs too much: in time stopped, in long pauses or in CPU time.

use super::{case::Case, costs::Costs, stops::Cause, wording::alarm};
use crate::record::Finding;

/// Time that is no wait, and that no other rule explains.
const WORK: [Cause; 3] = [Cause::Collecting, Cause::OtherWork, Cause::Unknown];

pub fn find(case: &Case, costs: &Costs) -> Option<Finding> {
    let (stops, cpu_ns) = (costs.blame_for_stops(&WORK), costs.blame_for_cpu(false));
    let (meanings, cpu_used) = (case.meanings, costs.cpu_used(case));
    let Some(stops) = stops else {
        let (cost_ns, remedy) = (cpu_ns?, meanings.to_collect_less);
        let text = format!("GC takes much CPU time: {}. {remedy}.", cpu_used?);
        return Some(alarm("much-cpu", cost_ns, text));
    };
    let (name, verdict) = match stops.is_of_sum {
        true => ("much-time-stopped", "Much time is lost"),
        false => ("long-pause", "Pauses are long"),
    };
    let cause = WORK.into_iter().max_by_key(|&cause| stops.among.of(&[cause]))?;
    let remedy = match cause {
        Cause::Collecting if stops.is_of_sum => meanings.to_collect_less,
        Cause::Collecting => meanings.to_shorten_pauses,
        Cause::OtherWork => "Most of that was not GC: trace it with --all-stops to see what it was",
        _ => "To see why, trace it with --why --stalls",
    };
    let mut text = format!("{verdict}: {}.", costs.time_stopped());
    if cause == Cause::Collecting {
        let of_cpu = cpu_used.filter(|_| cpu_ns.is_some()).map(|used| format!(", and {used}"));
        text += &format!(" GC's own work was {}{}.", stops.share(), of_cpu.unwrap_or_default());
    }
    Some(alarm(name, stops.cost_ns.max(cpu_ns.unwrap_or(0)), format!("{text} {remedy}.")))
}

#[cfg(test)]
mod tests {
    use super::{super::stops::Stops, *};
    use crate::record::Meanings;

    #[test]
    fn the_remedy_is_the_runtimes_own_and_only_for_work_that_was_seen() {
        let found = |count, cause| {
            let (mut case, costs) = Costs::of_stops(count, &[(cause, 200)]);
            case.meanings =
                &Meanings { to_collect_less: "A", to_shorten_pauses: "B", ..Meanings::NONE };
            let finding = find(&case, &costs).unwrap();
            (finding.name, finding.text.rsplit(' ').next().unwrap().to_owned())
        };
        assert_eq!(found(30, Cause::Collecting), ("much-time-stopped", "A.".into()));
        assert_eq!(found(1, Cause::Collecting), ("long-pause", "B.".into()));
        assert_eq!(found(1, Cause::Unknown), ("long-pause", "--stalls.".into()));
    }

    #[test]
    fn cpu_time_is_an_alarm_without_any_long_stop() {
        let case = Case::of_a_minute(1, 1).with_cpu(57_000, 3000);
        let finding = find(&case, &Costs::new(&case, Stops::default(), 0.0)).unwrap();
        assert!(finding.name == "much-cpu" && finding.text.contains("95.0%"), "{finding:?}");
    }
}
