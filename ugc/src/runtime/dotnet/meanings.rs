//! Finds why .NET's collector costs too much, and what cures it. The runtime reads the numbers in
//! its variables as hexadecimal.

use super::{
    budget::Budget,
    reasons::{
        ALLOC_LARGE, ALLOC_SMALL, FILLS_LARGE_HEAP, NOT_FORCED, REASONS, REUSE_LARGE_OBJECTS,
    },
    settings::{
        CONCURRENT, CONSERVE_MEMORY, DYNAMIC_ADAPTATION, LATENCY_MODE, LOH_THRESHOLD, SERVER,
        WORKSTATION, has_limit_for_each_heap,
    },
};
use crate::{
    record::{
        Advice, Fact, Kind, Setting,
        units::{count, percent, size},
    },
    tuning::{Complaint, Diagnosis, Group, MIB, Meanings, Profile},
};

/// A heap that holds this share of its limit after a full collection has too little room...
const NEAR_LIMIT: f64 = 0.75;
/// ...and is to get one of the first of these multiples of what it holds that fits.
const LIMIT_FACTORS: [f64; 2] = [3.0, 2.0];
/// A small budget can make every other collection a full one. This share of them has another cause.
const NEARLY_ALL: f64 = 0.75;
const CONSERVE_LESS: &str = "Lower DOTNET_GCConserveMemory, if there is memory to spare";

pub const MEANINGS: Meanings = Meanings {
    memory: super::memory::MEMORY,
    reasons: REASONS,
    diagnose,
    heap_limit_setting: Some("DOTNET_GCHeapHardLimit, which is in hexadecimal"),
    to_collect_less: "Raise DOTNET_GCgen0size, or the heap's limit if it is near that, or allocate \
                      less",
    ..Meanings::NONE
};

fn diagnose(profile: &Profile) -> Option<Diagnosis> {
    if let Complaint::Threads { cpus } = profile.complaint {
        return too_many_heaps(profile, cpus);
    }
    let culprit = profile.culprit()?;
    match culprit.reason.as_deref()? {
        NOT_FORCED => not_forced(culprit),
        ALLOC_SMALL => near_limit(profile).or_else(|| small_objects(profile, culprit)),
        ALLOC_LARGE => near_limit(profile).or_else(|| large_objects(profile)),
        "OutOfSpaceSOH" | "OutOfSpaceLOH" | "PMFullGC" => near_limit(profile),
        _ => None,
    }
}

fn is_full(group: &Group) -> bool {
    group.kind == Some(Kind::Major) && !group.is_explicit
}

/// Whether ugc saw a call of `GC.Collect` tells the two sources of this reason apart.
fn not_forced(group: &Group) -> Option<Diagnosis> {
    group.stat(Fact::Explicit).mean()?;
    Some(match group.is_explicit {
        true => Diagnosis::without_setting(
            "the program or a library calls GC.Collect without blocking",
            "No setting turns that off. Remove the call",
        ),
        false => Diagnosis::without_setting(
            "the runtime starts full collections for the native memory that GC.AddMemoryPressure \
             reports, or else after many threads have ended",
            "Look for GC.AddMemoryPressure, in libraries too, and drop it for memory that Dispose \
             frees",
        ),
    })
}

fn near_limit(profile: &Profile) -> Option<Diagnosis> {
    let (config, full) = (profile.config(), profile.total(is_full));
    let limit = config.heap_limit_bytes.filter(|&bytes| bytes > 0)?;
    let held = full.stat(Fact::HeapAfter).mean()?;
    let share = held / limit as f64;
    if share < NEAR_LIMIT {
        return None;
    }
    let cause = format!(
        "a full collection leaves {}, which is {} of the heap's limit of {}",
        size(held as u64),
        percent(share),
        size(limit),
    );
    if has_limit_for_each_heap(config) {
        let remedy = "Raise GCHeapHardLimitSOH or GCHeapHardLimitLOH, or keep fewer objects alive";
        return Some(Diagnosis::without_setting(cause, remedy));
    }
    let raised = |factor: f64| {
        let bytes = (held * factor) as u64 / MIB * MIB;
        // All of the new limit may come to be used.
        let extra = bytes.saturating_sub(held as u64);
        let advice = Advice::new(format!("DOTNET_GCHeapHardLimit={bytes:x}"));
        (bytes > limit && extra <= profile.room_bytes())
            .then(|| advice.sets("heap_limit_bytes", bytes).taking(extra))
    };
    let advice = LIMIT_FACTORS.into_iter().find_map(raised);
    Some(Diagnosis::cured_by(cause, advice).with_caveat("If it leaks, that only buys time"))
}

fn large_objects(profile: &Profile) -> Option<Diagnosis> {
    let threshold = profile.config().number(LOH_THRESHOLD)?;
    let remedy = format!("{REUSE_LARGE_OBJECTS}. An object is large from {threshold} bytes on");
    Some(Diagnosis::without_setting(FILLS_LARGE_HEAP, remedy))
}

fn small_objects(profile: &Profile, culprit: &Group) -> Option<Diagnosis> {
    if profile.complaint == Complaint::LongPauses {
        return match is_full(culprit) {
            true => blocking(profile, culprit),
            false => Some(Budget::of(profile)?.too_large()),
        };
    }
    let full = profile.total(|it| is_full(it) && it.pause && it.has_reason(&[ALLOC_SMALL]));
    if (full.collections as f64) < profile.collections() as f64 * NEARLY_ALL {
        return Some(Budget::of(profile)?.too_small());
    }
    let cause = "nearly all collections are full ones";
    Some(match profile.config().number(CONSERVE_MEMORY) {
        Some(level) => Diagnosis::without_setting(
            format!("GCConserveMemory is {level}, and {cause}"),
            CONSERVE_LESS,
        ),
        None => Diagnosis::without_setting(
            format!("{cause}, as when memory is nearly used up"),
            "Give it more memory, or keep fewer objects alive",
        ),
    })
}

/// For the long pauses of full collections. Only a blocking one has its sizes in a pause.
fn blocking(profile: &Profile, pauses: &Group) -> Option<Diagnosis> {
    let config = profile.config();
    let Some(heap) = pauses.stat(Fact::HeapAfter).mean() else {
        return Some(Diagnosis::without_setting(
            "a background collection has much to mark while the program is stopped",
            "Look for many changes to old objects, and for many handles, finalizers or threads",
        ));
    };
    let stops = format!("the program is stopped for each collection of all {}", size(heap as u64));
    let is_batch = config.settings.get(LATENCY_MODE) == Some(&Setting::Text("Batch".into()));
    Some(if !config.switch(CONCURRENT)? {
        // A background collection does not compact, and the program allocates meanwhile.
        let fits = heap <= profile.room_bytes() as f64;
        let advice = Advice::new("DOTNET_gcConcurrent=1").sets(CONCURRENT, true);
        Diagnosis::cured_by(format!("background GC is off, so {stops}"), fits.then_some(advice))
            .with_caveat("Most of that work then runs beside the program, and the heap is larger")
    } else if is_batch {
        Diagnosis::without_setting(
            format!("GCSettings.LatencyMode is Batch, so {stops}"),
            "Leave it at Interactive",
        )
    } else if let Some(level) = config.number(CONSERVE_MEMORY) {
        Diagnosis::without_setting(
            format!("GCConserveMemory is {level}, which has it compact, so {stops}"),
            CONSERVE_LESS,
        )
    } else {
        Diagnosis::without_setting(
            format!("{stops}, as when it compacts a fragmented heap or memory is short"),
            "If there is memory to spare, set GCSettings.LatencyMode to SustainedLowLatency",
        )
    })
}

fn too_many_heaps(profile: &Profile, cpus: u64) -> Option<Diagnosis> {
    let config = profile.config();
    let heaps = config.collector_threads.filter(|_| config.collector.as_deref() == Some(SERVER))?;
    let cause = format!(
        "server GC has up to {}, each with a thread that all others wait for",
        count(heaps, "heap")
    );
    // A fixed count would turn DATAS off, and the heap would grow.
    let is_adaptive = config.number(DYNAMIC_ADAPTATION) == Some(1);
    let variable = if is_adaptive { "GCMaxHeapCount" } else { "GCHeapCount" };
    let advice = match cpus {
        0 | 1 => {
            Advice::new("DOTNET_gcServer=0").sets("collector", Setting::Text(WORKSTATION.into()))
        }
        // Otherwise the threads of all such processes are bound to the machine's first CPUs.
        _ => Advice::new(format!("DOTNET_{variable}={cpus:x} DOTNET_GCNoAffinitize=1"))
            .sets("collector_threads", cpus),
    };
    Some(Diagnosis::cured_by(cause, Some(advice)))
}

#[cfg(test)]
mod tests {
    use super::{super::settings::GEN0_MAX_BUDGET, *};
    use crate::record::{Config, Span, Summary};

    /// A hundred collections, each of which leaves `held` bytes after `allocated` ones.
    fn group(reason: &str, generation: u32, allocated: u64, held: u64) -> Group {
        let mut span = Span { pause: true, duration_ns: 1, ..Span::default() };
        let facts = &mut span.facts;
        facts.kind = Some(if generation < 2 { Kind::Minor } else { Kind::Major });
        (facts.generation, facts.reason) = (Some(generation), Some(reason.into()));
        facts.heap_before_bytes = Some(held.saturating_add(allocated));
        (facts.heap_after_bytes, facts.promoted_bytes) = (Some(held), Some(0));
        let mut group = Group::like(&span, false);
        group.collections = 100;
        group.add(&span);
        group.allocated.add(allocated);
        group
    }

    fn config(collector: &'static str, heaps: u64, spare_mib: u64) -> Config {
        let mut config = Config {
            collector: Some(collector.into()),
            collector_threads: Some(heaps),
            heap_limit_bytes: Some(4096 * MIB),
            spare_memory_bytes: Some(spare_mib * MIB),
            ..Config::default()
        };
        config.set(CONCURRENT, Some(true));
        config
    }

    fn with(mut config: Config, name: &'static str, value: impl Into<Setting>) -> Config {
        config.set(name, Some(value));
        config
    }

    /// The setting that is advised, or else nothing.
    fn advised(complaint: Complaint, config: Config, group: Group) -> String {
        let summary = &Summary { config, ..Summary::default() };
        let profile = Profile { complaint, version: None, summary, cpus: None, groups: &[group] };
        diagnose(&profile).and_then(|it| it.advice).map(|it| it.setting).unwrap_or_default()
    }

    fn for_young(config: Config) -> String {
        advised(Complaint::Work, config, group(ALLOC_SMALL, 0, 16 * MIB, 10 * MIB))
    }

    #[test]
    fn a_budget_is_in_hexadecimal_and_fits_the_room_and_the_limit() {
        let spare = |mib| config(WORKSTATION, 1, mib);
        assert_eq!(for_young(spare(1000)), "DOTNET_GCgen0size=4000000");
        assert_eq!(for_young(spare(40)), "DOTNET_GCgen0size=2000000");
        assert_eq!(for_young(spare(10)), "");
        assert_eq!(for_young(Config { heap_limit_bytes: Some(100 * MIB), ..spare(1000) }), "");
        assert_eq!(for_young(Config { heap_limit_bytes: None, ..spare(1000) }), "");
    }

    #[test]
    fn a_budget_is_for_each_heap_and_overrides_what_would_change_it() {
        let fixed = "DOTNET_GCgen0size=1000000 DOTNET_GCGen0MaxBudget=1000000";
        assert_eq!(for_young(config(SERVER, 4, 1000)), fixed);
        assert_eq!(
            for_young(with(config(SERVER, 4, 1000), DYNAMIC_ADAPTATION, 1u64)),
            format!("{fixed} DOTNET_GCDynamicAdaptationMode=0")
        );
        let capped = with(config(WORKSTATION, 1, 1000), GEN0_MAX_BUDGET, 16 * MIB);
        assert!(for_young(capped).ends_with("DOTNET_GCGen0MaxBudget=4000000"));
        assert_eq!(for_young(Config { collector_threads: None, ..config(SERVER, 4, 1000) }), "");
    }

    #[test]
    fn no_budget_is_advised_for_what_it_does_not_start() {
        for reason in [ALLOC_LARGE, ALLOC_SMALL, NOT_FORCED, "OutOfSpaceSOH"] {
            let group = group(reason, 2, 16 * MIB, 10 * MIB);
            assert_eq!(advised(Complaint::Work, config(WORKSTATION, 1, 1000), group), "");
        }
    }

    #[test]
    fn a_budget_is_the_cause_though_every_other_collection_is_a_full_one() {
        let mut groups = [2, 0].map(|generation| group(ALLOC_SMALL, generation, 4 * MIB, MIB));
        groups[0].collections += 1;
        let summary = &Summary { config: config(WORKSTATION, 1, 1000), ..Summary::default() };
        let (complaint, groups) = (Complaint::Work, &groups);
        let diagnosis =
            diagnose(&Profile { complaint, version: None, summary, cpus: None, groups });
        assert!(diagnosis.unwrap().advice.is_some());
    }

    #[test]
    fn a_limit_is_raised_only_into_spare_memory() {
        let with_spare = |mib| {
            let config = Config { heap_limit_bytes: Some(150 * MIB), ..config(SERVER, 2, mib) };
            advised(Complaint::Work, config, group(ALLOC_SMALL, 2, MIB, 128 * MIB))
        };
        let expected = ["DOTNET_GCHeapHardLimit=18000000", "DOTNET_GCHeapHardLimit=10000000", ""];
        assert_eq!([1000, 300, 100].map(with_spare), expected);
    }

    #[test]
    fn background_collections_need_room() {
        let with_spare = |mib| {
            let config = with(config(WORKSTATION, 1, mib), CONCURRENT, false);
            advised(Complaint::LongPauses, config, group(ALLOC_SMALL, 2, MIB, 500 * MIB))
        };
        assert_eq!([1000, 100].map(with_spare), ["DOTNET_gcConcurrent=1", ""]);
    }

    #[test]
    fn there_is_to_be_a_heap_for_each_cpu() {
        let on = |cpus, config| advised(Complaint::Threads { cpus }, config, Group::default());
        let server = || config(SERVER, 64, 0);
        assert_eq!(on(1, server()), "DOTNET_gcServer=0");
        assert!(on(16, server()).starts_with("DOTNET_GCHeapCount=10 "));
        let adaptive = with(server(), DYNAMIC_ADAPTATION, 1u64);
        assert!(on(2, adaptive).starts_with("DOTNET_GCMaxHeapCount=2 "));
    }

    #[test]
    fn no_figure_is_too_small_or_too_large() {
        let extremes = [0, 1, u64::MAX];
        for (a, b) in extremes.into_iter().flat_map(|a| extremes.map(|b| (a, b))) {
            for complaint in [Complaint::Work, Complaint::LongPauses] {
                for generation in [0, 2] {
                    let config = Config { heap_limit_bytes: Some(a), ..config(SERVER, b, 1000) };
                    advised(complaint, config, group(ALLOC_SMALL, generation, a, b));
                }
            }
        }
    }
}
