//! Why PHP collects, and what helps. It has one trigger, and so gives no reasons: enough objects and
//! arrays have lost a reference without being freed. A run then walks all that those lead to.

use super::settings::ENABLED;
use crate::{
    record::{Advice, Fact, units::count},
    tuning::{Complaint, Diagnosis, Meanings, Profile},
};

/// Fewer runs than this do not show that a program leaves no cycles.
const MIN_RUNS: u64 = 5;
/// To free an object takes about a tenth of this. A run that takes longer for each has spent its time
/// on those that are alive.
const MOSTLY_ALIVE_NS_FOR_EACH: u64 = 2000;

const BETWEEN_JOBS: &str = "call gc_disable(), and then gc_collect_cycles() between jobs";

pub const MEANINGS: Meanings = Meanings {
    memory: super::memory::MEMORY,
    works_alone_in_pauses: true,
    stalls_are_work: true,
    diagnose,
    heap_limit_setting: Some("memory_limit"),
    to_collect_less: "Keep fewer objects alive, or call gc_disable() and then \
                      gc_collect_cycles() between jobs",
    ..Meanings::NONE
};

fn diagnose(profile: &Profile) -> Option<Diagnosis> {
    if !matches!(profile.complaint, Complaint::Work | Complaint::LongPauses) {
        return None;
    }
    let runs = profile.total(|_| true);
    let freed = runs.stat(Fact::CollectedObjects);
    let each = count(freed.mean()?.ceil() as u64, "object");
    let is_off = profile.config().switch(ENABLED) == Some(false);
    Some(if is_off {
        let cause = "the program calls gc_collect_cycles(), with the collector otherwise off";
        Diagnosis::without_setting(cause, "Call it less often")
    } else if freed.sum == 0 && freed.count >= MIN_RUNS {
        let advice = Advice {
            collections_ratio: Some(0.0),
            collections_range: Some([0.0; 2]),
            time_range: Some([0.0; 2]),
            ..Advice::new("-d zend.enable_gc=0").sets(ENABLED, false).taking(0)
        };
        let cause = format!(
            "it looks for cycles among objects that are all alive: {} freed nothing",
            count(freed.count, "run")
        );
        Diagnosis::cured_by(cause, Some(advice)).with_caveat(format!(
            "If other work of this program does leave cycles, those would stay: then {BETWEEN_JOBS}"
        ))
    } else if runs.total_ns() / freed.sum.max(1) >= MOSTLY_ALIVE_NS_FOR_EACH {
        Diagnosis::without_setting(
            format!("each run walks a large graph of objects that are alive, to free {each}"),
            format!("No setting is safe, and the cure is in the code: {BETWEEN_JOBS}"),
        )
    } else {
        Diagnosis::without_setting(
            format!("its garbage is in cycles, which only a run can free: {each} in each"),
            "The cure is in the code: look for objects that point back at their parent, and for \
             closures that hold $this. Unset those links, or make them a WeakReference",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        record::{Span, Summary},
        tuning::Group,
    };

    #[test]
    fn the_collector_is_turned_off_only_if_many_runs_freed_nothing_at_all() {
        let is_advised = |freed: &[u64]| {
            let (mut runs, mut span) = (Group::default(), Span::default());
            for &objects in freed {
                span.facts.collected_objects = Some(objects);
                runs.add(&span);
            }
            let (summary, groups) = (&Summary::default(), &[runs]);
            let profile =
                Profile { complaint: Complaint::Work, version: None, summary, cpus: None, groups };
            diagnose(&profile).unwrap().advice.is_some()
        };
        assert!(is_advised(&[0; 5]));
        assert!(!is_advised(&[0; 4]) && !is_advised(&[0, 0, 0, 0, 0, 1]));
    }
}
