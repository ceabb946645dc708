//! Why Go collects, and what helps. Every cycle marks all that is live, so what can be tuned is how
//! often one comes, and on how many threads it runs.

use super::{
    pacer::{DEFAULT_PERCENT, HEAP_MINIMUM, Pacer},
    settings::{GOGC, GOMAXPROCS, GOMEMLIMIT},
    triggers,
};
use crate::{
    record::{Advice, units::size},
    tuning::{Complaint, Diagnosis, Meanings, Profile, Reason},
};

/// Below this, memory is so cheap that the default of `GOGC` is a poor trade.
const SMALL_HEAP: f64 = 8.0 * HEAP_MINIMUM;

const MORE_ROOM: &str = "Raise GOGC, or GOMEMLIMIT if the heap is near it, or allocate less";
const SLOW_GOROUTINE: &str = "Look for a goroutine that is slow to stop, as in a large copy";

pub const MEANINGS: Meanings = Meanings {
    memory: super::memory::MEMORY,
    reasons: &[
        Reason {
            names: &[triggers::HEAP],
            meaning: "the heap neared the goal that GOGC or GOMEMLIMIT sets",
            cure: MORE_ROOM,
        },
        Reason {
            names: &[triggers::TIME],
            meaning: "Go forces a cycle when there has been none for two minutes",
            cure: "Keep fewer pointers alive. From Go 1.19, GOGC=off with a GOMEMLIMIT ends these \
                   cycles, and lets the heap grow to that limit",
        },
        Reason {
            names: &[triggers::CYCLE],
            meaning: "the program calls runtime.GC() or debug.FreeOSMemory(), and each call marks \
                      all that is live",
            cure: "Remove the call, or make it less often: Go returns free memory to the system by \
                   itself",
        },
    ],
    diagnose,
    heap_limit_setting: Some(GOMEMLIMIT),
    to_collect_less: MORE_ROOM,
    to_shorten_pauses: SLOW_GOROUTINE,
    ..Meanings::NONE
};

fn diagnose(profile: &Profile) -> Option<Diagnosis> {
    match profile.complaint {
        // Goroutines assist only during a cycle, so fewer cycles cure both.
        Complaint::Work | Complaint::Stalls => too_little_room(profile),
        Complaint::LongPauses => Some(slow_to_stop(profile)),
        Complaint::Threads { cpus } => too_many_threads(profile, cpus),
        Complaint::Explicit => None,
    }
}

fn too_little_room(profile: &Profile) -> Option<Diagnosis> {
    profile.culprit().filter(|group| !group.has_reason(&[triggers::TIME]))?;
    let cycles =
        profile.total(|it| it.pause && !it.is_explicit && !it.has_reason(&[triggers::TIME]));
    let pacer = Pacer::of(profile, cycles)?;
    let [live, allocated] = [pacer.live, pacer.allocated].map(|bytes| size(bytes as u64));
    let cause = match (pacer.limit.filter(|_| pacer.is_limited), pacer.percent) {
        (Some(limit), _) => format!(
            "its {GOMEMLIMIT} of {} leaves too little room: {live} is live, and each cycle marks \
             all of that to free {allocated}",
            size(limit)
        ),
        (None, Some(percent @ ..DEFAULT_PERCENT)) => {
            format!("{GOGC}={percent} lets its live heap of {live} grow by only {allocated}")
        }
        _ if pacer.live < SMALL_HEAP => {
            format!("only {live} is live, so a cycle is due after every {allocated}")
        }
        _ => format!("{live} is live, and each cycle marks all of that to free {allocated}"),
    };
    let advice = pacer.advice();
    let is_default = pacer.percent == Some(DEFAULT_PERCENT) && !pacer.is_limited;
    let sets_limit = advice.as_ref().is_some_and(|it| it.setting.contains(GOMEMLIMIT));
    let caveats = [
        (!is_default).then_some("A value that the program sets by runtime/debug overrides it"),
        (pacer.limit.is_none() && !sets_limit)
            .then_some("If more is live at other times, the heap grows in proportion"),
    ];
    Some(
        caveats
            .into_iter()
            .flatten()
            .fold(Diagnosis::cured_by(cause, advice), Diagnosis::with_caveat),
    )
}

fn slow_to_stop(profile: &Profile) -> Diagnosis {
    let cause = "a pause must stop every goroutine, whatever the size of the heap";
    let remedy = match profile.release().is_some_and(|release| release < [1, 14, 0]) {
        true => "Build it with Go 1.14 or later, which can stop a loop that makes no calls",
        false => SLOW_GOROUTINE,
    };
    Diagnosis::without_setting(cause, remedy)
}

fn too_many_threads(profile: &Profile, cpus: u64) -> Option<Diagnosis> {
    let procs = profile.config().number(GOMAXPROCS)?;
    let cause = format!("{GOMAXPROCS} is {procs}, and a pause waits until all those threads stop");
    let advice = Advice::default().with(GOMAXPROCS, cpus);
    let caveat = match profile.release() >= Some([1, 25, 0]) {
        true => {
            "Go follows a CPU limit by itself if GOMAXPROCS is unset, and go.mod says 1.25 or later"
        }
        false => "Before 1.25, Go does not look at a CPU limit",
    };
    Some(Diagnosis::cured_by(cause, Some(advice)).with_caveat(caveat))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::settings::OFF, *};
    use crate::{
        record::{Setting, Span, Summary},
        tuning::{Group, MIB},
    };

    /// A process whose cycles are all alike. Sizes are in MiB.
    #[derive(Clone, Copy)]
    struct Process {
        percent: Option<u64>,
        /// `None` in a release that has no limit.
        limit: Option<Option<u64>>,
        live: u64,
        peak: u64,
        roots: u64,
        allocated: u64,
        spare: u64,
        cgroup: Option<u64>,
        reason: &'static str,
    }

    const USUAL: Process = Process {
        percent: Some(100),
        limit: Some(None),
        live: 100,
        peak: 0,
        roots: 0,
        allocated: 100,
        spare: 10_000,
        cgroup: None,
        reason: triggers::HEAP,
    };

    impl Process {
        fn diagnosis(self) -> Option<Diagnosis> {
            let bytes = |mebibytes: u64| mebibytes.saturating_mul(MIB);
            let or_off = |it: Option<u64>| it.map_or(Setting::Text(OFF.into()), Setting::from);
            let mut summary = Summary::default();
            summary.config.set(GOGC, Some(or_off(self.percent)));
            summary.config.set(GOMEMLIMIT, self.limit.map(|it| or_off(it.map(bytes))));
            summary.config.spare_memory_bytes = Some(bytes(self.spare));
            summary.config.memory_limit_bytes = self.cgroup.map(bytes);

            let mut span = Span { pause: true, ..Span::default() };
            span.facts.reason = Some(self.reason.into());
            span.facts.root_bytes = Some(bytes(self.roots));
            let mut cycles = Group::like(&span, false);
            for live in [self.live; 99].into_iter().chain([self.live.max(self.peak)]) {
                span.facts.heap_after_bytes = Some(bytes(live));
                cycles.add(&span);
                cycles.allocated.add(bytes(self.allocated));
                cycles.collections += 1;
            }
            let (complaint, summary, groups) = (Complaint::Work, &summary, &[cycles]);
            diagnose(&Profile { complaint, version: None, summary, cpus: None, groups })
        }

        fn advice(self) -> Option<Advice> {
            self.diagnosis().unwrap().advice
        }

        fn setting(self) -> String {
            self.advice().map(|advice| advice.setting).unwrap_or_default()
        }
    }

    #[test]
    fn the_count_and_the_memory_follow_the_goal_with_its_roots_and_its_minimum() {
        let predicted = |process: Process| {
            let advice = process.advice().unwrap();
            let percent = (advice.collections_ratio.unwrap() * 100.0).round();
            (advice.setting, percent, advice.extra_bytes.unwrap() / MIB)
        };
        assert_eq!(predicted(USUAL), ("GOGC=400".into(), 25.0, 300));
        let with_stacks = Process { roots: 50, allocated: 150, ..USUAL };
        assert_eq!(predicted(with_stacks), ("GOGC=400".into(), 25.0, 450));
        let tiny = Process { live: 1, allocated: 3, ..USUAL };
        assert_eq!(predicted(tiny), ("GOGC=300".into(), 27.0, 8));
    }

    #[test]
    fn advice_fits_the_spare_memory_even_at_the_peak_of_the_live_heap() {
        assert_eq!(Process { spare: 600, ..USUAL }.setting(), "GOGC=400");
        assert_eq!(Process { spare: 600, peak: 200, ..USUAL }.setting(), "GOGC=200");
        assert_eq!(Process { spare: 100, ..USUAL }.setting(), "");
    }

    #[test]
    fn a_low_percentage_goes_back_to_the_default_if_that_fits() {
        let low = Process { percent: Some(10), allocated: 10, ..USUAL };
        assert_eq!(low.setting(), "GOGC=100");
        assert_eq!(Process { spare: 100, ..low }.setting(), "GOGC=50");
    }

    #[test]
    fn a_container_gets_a_limit_too_if_the_release_has_one() {
        let contained = Process { cgroup: Some(1000), spare: 800, ..USUAL };
        assert_eq!(contained.setting(), "GOGC=400 GOMEMLIMIT=900MiB");
        assert_eq!(Process { limit: None, ..contained }.setting(), "GOGC=400");
    }

    #[test]
    fn a_limit_is_raised_only_if_it_is_in_the_way_and_never_near_the_cgroups() {
        let limited = |limit| Process { limit: Some(Some(limit)), ..USUAL };
        assert_eq!(limited(400).setting(), "GOGC=300");
        assert_eq!(limited(220).setting(), "GOGC=400 GOMEMLIMIT=544MiB");
        let full = Process { allocated: 1, ..limited(104) };
        assert_eq!(full.setting(), "GOMEMLIMIT=216MiB");
        assert_eq!(Process { percent: None, ..full }.setting(), "GOMEMLIMIT=216MiB");
        assert_eq!(Process { cgroup: Some(200), ..full }.setting(), "GOMEMLIMIT=160MiB");
        assert_eq!(Process { cgroup: Some(115), ..full }.setting(), "");
    }

    #[test]
    fn the_count_is_a_range_if_a_limit_leaves_next_to_no_room() {
        let has_range = |allocated| {
            let limited = Process { limit: Some(Some(104)), allocated, ..USUAL };
            limited.advice().unwrap().collections_range.is_some()
        };
        assert_eq!([0, 2].map(has_range), [true, false]);
    }

    #[test]
    fn the_model_is_silent_if_neither_setting_sets_the_pace() {
        let early = Process { allocated: 10, ..USUAL };
        for process in [
            early,
            Process { limit: Some(Some(5000)), ..early },
            Process { percent: None, ..USUAL },
            Process { reason: triggers::TIME, ..USUAL },
        ] {
            assert!(process.diagnosis().is_none());
        }
    }

    proptest! {
        #[test]
        fn any_values_give_at_most_advice_that_fits(
            numbers in any::<[(u64, u8); 8]>(),
            has in any::<[bool; 3]>(),
        ) {
            let [percent, limit, live, peak, roots, allocated, spare, cgroup] =
                numbers.map(|(number, shift)| number.unbounded_shr(u32::from(shift % 65)));
            let (percent, limit) = (has[0].then_some(percent), Some(has[1].then_some(limit)));
            let cgroup = has[2].then_some(cgroup);
            let process =
                Process { percent, limit, live, peak, roots, allocated, spare, cgroup, ..USUAL };
            if let Some(advice) = process.diagnosis().and_then(|it| it.advice) {
                prop_assert!(advice.extra_bytes.unwrap() <= spare.saturating_mul(MIB));
                prop_assert!((0.0..1.0).contains(&advice.collections_ratio.unwrap()));
            }
        }
    }
}
