//! Why Ruby collects, and what helps.
//!
//! A cycle starts when a heap has no free slot, or when objects have taken too much from `malloc`.
//! Which it was is `gc_by`. If one of four other limits was passed before, the cycle is a major one,
//! and `major_by` names that limit.

use std::cell::Cell;

use super::{
    advice::{Budgets, Proposal, malloc_risk},
    probes::ASKED_FOR,
    settings::ALLOW_FULL_MARK,
};
use crate::{
    record::{
        Fact, Kind,
        units::{count, size},
    },
    tuning::{Complaint, Diagnosis, Group, Meanings, Profile, Reason},
};

/// From this release `GC.latest_gc_info` says whether a major cycle is due.
const FIRST_TO_TELL_OF_MAJORS: [u32; 3] = [3, 2, 0];

/// From 3.4 `rb_gc()` gives the reason `method` too.
const CALLS: &str = "the program calls GC.start or GC.compact, or C code calls rb_gc(), as Ruby \
                     itself does when it runs out of file descriptors";

const REASONS: &[Reason] = &[
    Reason {
        names: &["newobj"],
        meaning: "new objects use up the heap's free slots",
        cure: "Give the heap more slots, with the variables RUBY_GC_HEAP_*, or allocate fewer objects",
    },
    Reason {
        names: &["malloc"],
        meaning: "the contents of strings, arrays and hashes reach the malloc limit",
        cure: "Raise RUBY_GC_MALLOC_LIMIT and RUBY_GC_MALLOC_LIMIT_MAX, or copy fewer large strings",
    },
    Reason {
        names: &["nofree"],
        meaning: "minor collections free too few slots, and Ruby runs a major one before it grows \
                  the heap",
        cure: "Give the heap more slots from the start, with the variables RUBY_GC_HEAP_*",
    },
    Reason {
        names: &["oldmalloc"],
        meaning: "large strings and arrays outlive minor collections, until the oldmalloc limit \
                  forces a major one",
        cure: "Raise RUBY_GC_OLDMALLOC_LIMIT and RUBY_GC_OLDMALLOC_LIMIT_MAX, or look for a cache \
               that keeps replacing large values",
    },
    Reason {
        names: &["oldgen"],
        meaning: "objects keep growing old, until their number forces a major collection",
        cure: "Raise RUBY_GC_HEAP_OLDOBJECT_LIMIT_FACTOR, or look for a cache or a queue that keeps \
               objects for a while",
    },
    Reason {
        names: &["shady"],
        meaning: "objects without a write barrier pile up among the old ones, until their number \
                  forces a major collection",
        cure: "If a cache holds objects of a C extension, upgrade that gem. From 3.3 Ruby \
               runs far fewer such collections",
    },
    Reason {
        names: &["force"],
        meaning: "a major collection is demanded: by GC.start or GC.compact, by a C extension, by \
                  GC.stress, or after a failure to get memory or a file descriptor",
        cure: "Find the caller with --stack, and turn GC.stress off if it is on",
    },
    Reason { names: ASKED_FOR, meaning: CALLS, cure: "Remove the call, unless it is intended" },
    Reason {
        names: &["stress"],
        meaning: "GC.stress is on, which collects at every allocation",
        cure: "Set GC.stress = false",
    },
];

pub const MEANINGS: Meanings = Meanings {
    memory: super::memory::MEMORY,
    explicit_reasons: ASKED_FOR,
    works_alone_in_pauses: true,
    reasons: REASONS,
    diagnose,
    to_collect_less: "Give the heap more room, with the variables RUBY_GC_HEAP_* and \
                      RUBY_GC_MALLOC_LIMIT*, or allocate less",
    to_shorten_pauses: "Keep fewer objects alive, or run major collections between requests",
    ..Meanings::NONE
};

fn diagnose(profile: &Profile) -> Option<Diagnosis> {
    match profile.complaint {
        Complaint::Work => of_work(profile),
        Complaint::LongPauses => of_long_pauses(profile),
        Complaint::Explicit => Reason::named(REASONS, ASKED_FOR[0]).map(Diagnosis::from),
        Complaint::Stalls | Complaint::Threads { .. } => None,
    }
}

fn of_work(profile: &Profile) -> Option<Diagnosis> {
    // The marking and the sweeping of one cycle are in different groups.
    let all = REASONS.iter().map(|reason| (reason, unasked(profile, reason.names)));
    let (reason, pauses) = all.max_by_key(|(_, pauses)| pauses.total_ns())?;
    if pauses.kind? == Kind::Major {
        return Some(of_majors(profile, reason));
    }
    rarer(profile, reason).or(Some(reason.into()))
}

fn of_long_pauses(profile: &Profile) -> Option<Diagnosis> {
    let longest = profile.culprit()?;
    if longest.kind? == Kind::Minor {
        return Some(match &*longest.name {
            "sweep" => Diagnosis::without_setting(
                "it frees much garbage at once",
                "Look for large batches of objects, and for those of a C extension that are slow \
                 to free",
            ),
            _ => Diagnosis::without_setting(
                "even a minor collection has much to mark",
                "Look for a huge Array or Hash that keeps changing, since each is scanned whole, \
                 for many threads or fibers, and for many objects of a C extension",
            ),
        });
    }
    Some(of_majors(profile, MEANINGS.reason_of(longest)?))
}

/// A major collection can be made rarer, or be moved.
fn of_majors(profile: &Profile, reason: &Reason) -> Diagnosis {
    let diagnosis = rarer(profile, reason).unwrap_or(reason.into());
    // Those that the program calls for when they are due have been moved already.
    let is_moved = unasked(profile, reason.names).stat(Fact::Due).sum > 0;
    let can_move = !is_moved && reason.names != ["force"];
    if can_move { diagnosis.and(&between_requests(profile)) } else { diagnosis }
}

/// This is no `Advice`, since its first half alone would let the heap grow without end.
fn between_requests(profile: &Profile) -> String {
    let how = match profile.release().unwrap_or_default() {
        _ if profile.config().switch(ALLOW_FULL_MARK).is_some() => {
            "set GC.config(rgengc_allow_full_mark: false), and between requests call GC.start if \
             GC.latest_gc_info(:need_major_by)"
        }
        release if release >= FIRST_TO_TELL_OF_MAJORS => {
            "between those, call GC.start if GC.latest_gc_info(:need_major_by)"
        }
        _ => "call GC.start between those, before Ruby's own limits are reached",
    };
    format!(
        "No setting shortens a major collection, but a server can keep it out of its requests: {how}"
    )
}

/// The pauses for one of `reasons`, of the cycles that the program did not ask for.
fn unasked(profile: &Profile, reasons: &[&str]) -> Group {
    profile.total(|group| group.pause && !group.is_explicit && group.has_reason(reasons))
}

/// The setting that makes the cycles for `reason` rarer, if there is one.
fn rarer(profile: &Profile, reason: &Reason) -> Option<Diagnosis> {
    let (budgets, cause) = (Budgets::of(profile)?, reason.meaning);
    Some(match reason.names {
        ["newobj" | "nofree" | "malloc"] => with_larger_budgets(profile, &budgets, reason)?,
        ["oldmalloc"] => cure(profile, cause, |factor| budgets.oldmalloc_times(factor))?,
        ["shady"] => {
            cure(profile, cause, |_| budgets.with_more_shady_objects())?.with_caveat(reason.cure)
        }
        ["oldgen"] => cure(profile, cause, |_| budgets.with_more_old_objects())?
            .with_caveat("That cannot help while the live heap itself grows"),
        _ => return None,
    })
}

fn with_larger_budgets(profile: &Profile, budgets: &Budgets, reason: &Reason) -> Option<Diagnosis> {
    let after = match reason.names {
        ["malloc"] => {
            let increase = unasked(profile, reason.names).stat(Fact::MallocIncrease).mean();
            increase.map(|bytes| size(bytes as u64))
        }
        _ if !budgets.knows_slots() => {
            return cure(profile, reason.meaning, |_| budgets.with_more_free_slots());
        }
        ["newobj"] => Some(count(budgets.new_objects(), "object")),
        _ => None,
    };
    let after = after.map(|amount| format!(", after {amount}")).unwrap_or_default();
    let diagnosis = cure(profile, &format!("{}{after}", reason.meaning), |it| budgets.times(it))?;
    Some(match diagnosis.advice.as_ref().and_then(malloc_risk) {
        Some(bytes) => diagnosis.with_caveat(format!(
            "If large strings and arrays outlive a few collections, that may be up to {}",
            size(bytes)
        )),
        None => diagnosis,
    })
}

/// `None` if nothing is proposed. A want of memory is then not why there is no advice.
fn cure(
    profile: &Profile,
    cause: &str,
    propose: impl Fn(u64) -> Option<Proposal>,
) -> Option<Diagnosis> {
    let is_proposed = Cell::new(false);
    let advice = profile
        .fitting(|factor| propose(factor).inspect(|_| is_proposed.set(true))?.if_it_fits(profile));
    is_proposed.get().then(|| Diagnosis::cured_by(cause, advice))
}

#[cfg(test)]
mod tests {
    use super::{super::settings::*, *};
    use crate::{
        record::{Advice, SizePool, Span, Summary},
        tuning::MIB,
    };

    /// A process with the default limits, all of whose cycles are alike.
    struct Process {
        summary: Summary,
        cycle: Span,
        version: &'static str,
    }

    impl Process {
        fn new(version: &'static str, reason: &str, spare_mib: u64) -> Self {
            let mut summary = Summary { rss_bytes: Some(100 * MIB), ..Summary::default() };
            let config = &mut summary.config;
            config.spare_memory_bytes = Some(spare_mib * MIB);
            let limits = MALLOC_LIMITS.into_iter().chain(OLDMALLOC_LIMITS).zip([16, 32, 16, 128]);
            limits.for_each(|(name, mib)| config.set(name, Some(mib * MIB)));
            config.set(MIN_FREE_RATIO, Some(0.2));
            config.set(OLD_OBJECT_FACTOR, Some(2.0));
            let mut cycle = Span { pause: true, duration_ns: 1, ..Span::default() };
            let pool =
                |slot_bytes, new_objects| SizePool { slot_bytes, slots: 100_000, new_objects };
            if version >= "3.3" {
                (0..5).for_each(|n| config.set(init_slots_of(n), Some(10_000u64)));
                config.set(SHADY_RATIO, Some(0.01));
                cycle.facts.size_pools = vec![pool(40, 50_000), pool(80, 10), pool(160, 30_000)];
            } else {
                config.set(INIT_SLOTS, Some(10_000u64));
                cycle.facts.size_pools.extend((version != "3.2").then(|| pool(40, 50_000)));
            }
            config.set(ALLOW_FULL_MARK, (version >= "3.4").then_some(true));
            cycle.facts.reason = Some(reason.into());
            let is_minor = matches!(reason, "newobj" | "malloc");
            cycle.facts.kind = Some(if is_minor { Kind::Minor } else { Kind::Major });
            cycle.facts.malloc_increase_bytes =
                Some(if reason == "malloc" { 32 * MIB } else { MIB });
            Self { summary, cycle, version }
        }

        fn diagnose(&self, complaint: Complaint) -> Option<Diagnosis> {
            let mut group = Group::like(&self.cycle, false);
            group.add(&self.cycle);
            group.collections = 1;
            let (version, summary) = (Some(self.version), &self.summary);
            diagnose(&Profile { complaint, version, summary, cpus: None, groups: &[group] })
        }

        fn advice(&self) -> Option<Advice> {
            self.diagnose(Complaint::Work)?.advice
        }
    }

    fn setting(version: &'static str, reason: &str, spare_mib: u64) -> Option<String> {
        Some(Process::new(version, reason, spare_mib).advice()?.setting)
    }

    #[test]
    fn each_release_gets_the_variables_that_it_has() {
        let setting = |version, reason| setting(version, reason, 4096).unwrap();
        assert_eq!(setting("3.1", "newobj"), "RUBY_GC_HEAP_INIT_SLOTS=250000");
        assert!(setting("3.2", "newobj").starts_with("RUBY_GC_HEAP_FREE_SLOTS_MIN_RATIO=0.7 "));
        assert_eq!(
            setting("3.3", "nofree"),
            "RUBY_GC_HEAP_0_INIT_SLOTS=250000 RUBY_GC_HEAP_2_INIT_SLOTS=190000"
        );
        assert_eq!(setting("3.2", "shady"), format!("{OLD_OBJECT_FACTOR}=5"));
        assert_eq!(setting("3.3", "shady"), format!("{SHADY_RATIO}=0.04"));
        let cure = |version| {
            let diagnosis = Process::new(version, "nofree", 0).diagnose(Complaint::LongPauses);
            let remedy = diagnosis.unwrap().remedy.unwrap();
            ["need_major_by", "GC.config"].map(|word| remedy.contains(word))
        };
        assert_eq!(["3.1", "3.2", "3.4"].map(cure), [[false; 2], [true, false], [true; 2]]);
    }

    #[test]
    fn five_times_a_new_malloc_limit_must_fit() {
        let has = |reason, spare_mib, mib: u64| {
            setting("3.4", reason, spare_mib).unwrap().contains(&format!("_MAX={}", mib * MIB))
        };
        assert!(has("malloc", 1200, 128) && has("malloc", 1200, 256) && has("malloc", 1000, 64));
        assert!(has("oldmalloc", 4300, 512) && has("oldmalloc", 4200, 256));
        for (reason, spare_mib) in [("malloc", 500), ("oldmalloc", 2000), ("newobj", 10)] {
            let diagnosis = Process::new("3.4", reason, spare_mib).diagnose(Complaint::Work);
            assert!(diagnosis.unwrap().remedy.unwrap().contains("more memory than is spare"));
        }
        assert_eq!(setting("3.2", "newobj", 400), None);
    }

    #[test]
    fn a_budget_that_was_not_read_widens_the_range() {
        let highest = |change: fn(&mut Span), reason| {
            let mut process = Process::new("3.1", reason, 4096);
            change(&mut process.cycle);
            process.advice().unwrap().collections_range.unwrap()[1]
        };
        assert_eq!(highest(|_| {}, "newobj"), 0.375);
        assert_eq!(highest(|it| it.facts.malloc_increase_bytes = None, "newobj"), 0.5);
        assert_eq!(highest(|it| it.facts.size_pools.clear(), "malloc"), 1.0);
    }

    #[test]
    fn no_value_is_advised_where_none_is_known_to_help() {
        assert_eq!(setting("3.4", "force", 4096), None);
        assert!(
            Process::new("3.4", "oldmalloc", 8192).advice().unwrap().collections_ratio.is_none()
        );
        let mut unread = Process::new("3.4", "newobj", 4096);
        unread.summary.config.settings.clear();
        let mut half_empty = Process::new("3.1", "newobj", 4096);
        half_empty.cycle.facts.size_pools[0].new_objects = 100;
        for process in [unread, half_empty] {
            let remedy = process.diagnose(Complaint::Work).unwrap().remedy.unwrap();
            assert_eq!(remedy, REASONS[0].cure);
        }
    }

    #[test]
    fn no_figure_of_a_recording_is_too_large() {
        for reason in REASONS {
            let mut process = Process::new("3.1", reason.names[0], 4096);
            let (slot_bytes, slots, new_objects) = (u64::MAX, u64::MAX, u64::MAX);
            process.cycle.facts.size_pools = vec![SizePool { slot_bytes, slots, new_objects }];
            process.cycle.facts.malloc_increase_bytes = Some(u64::MAX);
            process.summary.config.set(OLDMALLOC_LIMITS[1], Some(u64::MAX));
            assert!(process.advice().is_none(), "{:?}", reason.names);
        }
    }
}
