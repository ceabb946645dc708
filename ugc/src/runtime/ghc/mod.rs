//! Haskell, as GHC compiles it. A pause is one call of `GarbageCollect`, which leaves its figures
//! in a structure whether or not `+RTS -s` asks for them.

mod stats;

use anyhow::Result;

use self::stats::{Stats, details, totals};
use super::Runtime;
use crate::tuning::Meanings;
use crate::{
    binary::{Binary, Machine},
    code::locate,
    probe::{
        Begun, Count, Field, Hit, Label, OpenSpans, OwnCount, PAUSE_AT_ATTACH, Pairing, Plan,
        Planner, Probe, Route, Wants, Word, Workers, unknown_build,
    },
    record::{Fact, Facts, Kind},
};

/// The first line that `+RTS --info` prints.
const INFO: &str = r#" [("GHC RTS", "YES")"#;
/// The end of each line of `+RTS -S`. The whole format makes fewer false matches in a large file
/// than a part of it would.
const LOG_FORMAT: &str = " %6.3f %6.3f %8.3f %8.3f %4lu %4lu  (Gen: %2d)";
/// Every Haskell program imports these, and few others import them all.
const IMPORTS: [&str; 4] = ["iconv_open", "getrusage", "madvise", "tcsetattr"];
const PAUSE: &str = "GC pause";

pub struct Ghc;

const GENERATION: Field<Word> = Field::new("generation");
/// How many collections of the oldest generation there have been.
const MAJORS: Field<Word> = Field::new("majors");
/// The bytes that were allocated since the collection before.
const ALLOCATED: Field<Count> = Field::new("allocated");
/// All of a generation that was not collected counts as live.
const LIVE: Field<Count> = Field::new("live");
const COPIED: Field<Count> = Field::new("copied");
/// GHC's word for the unused bytes at the ends of the heap's blocks.
const SLOP: Field<Count> = Field::new("slop");
/// The memory in use, after the collection has returned some to the system.
const MEMORY: Field<Count> = Field::new("memory");
/// The peak of that over the process's whole life.
const PEAK: Field<Count> = Field::new("peak");

#[derive(Clone, Copy, Debug)]
enum Role {
    Begin,
    End,
}

impl Runtime for Ghc {
    fn language(&self) -> &'static str {
        "ghc"
    }

    /// A Haskell program exports nothing, so only a string identifies it. Searching for a string is
    /// slow, so it is done only in files whose imports fit.
    fn recognises(&self, binary: &Binary) -> bool {
        let is_static_c =
            binary.section(".dynsym").is_none() && binary.section(".eh_frame").is_some();
        let has_imports = || IMPORTS.iter().all(|name| binary.imports(name));
        (is_static_c || has_imports() || binary.exports("hs_init_ghc"))
            && locate::has_string(binary, INFO)
    }

    fn machines(&self) -> &'static [Machine] {
        &[Machine::X86_64]
    }

    fn workers(&self) -> Option<Workers> {
        Some(Workers::ANY)
    }

    fn meanings(&self) -> &'static Meanings {
        &Meanings {
            to_collect_less: "Give the heap more room, with +RTS -A or -F, or allocate less",
            ..Meanings::NONE
        }
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let report = locate::users_of(binary, LOG_FORMAT).one().map_err(unknown_build)?;
        let report = report.named("stat_endGC");
        let collect = report.callers().one().map_err(unknown_build)?.named("GarbageCollect");

        let mut planner = Planner::new(binary, wants);
        let facts = [
            Fact::Kind,
            Fact::Generation,
            Fact::HeapBefore,
            Fact::HeapAfter,
            Fact::TotalAfter,
            Fact::PeakTotal,
            Fact::Copied,
            Fact::Slop,
        ];
        let [mut begin, mut end] = [Role::Begin, Role::End].map(Probe::edge);
        if let Some(stats) = planner.optional(&facts, |_| Stats::written_by(&report)) {
            planner.own_count(|_| Ok(OwnCount::sum_of([stats.total(totals::GCS).unsigned()])));
            end = end.read(GENERATION, stats.detail(details::GEN).unsigned());
            if wants.facts {
                let read_at_both = |probe: Probe<Role>| {
                    probe
                        .read(MAJORS, stats.total(totals::MAJOR_GCS).unsigned())
                        .read(LIVE, stats.detail(details::LIVE_BYTES))
                        .read(PEAK, stats.total(totals::MAX_MEM_IN_USE_BYTES))
                };
                begin = read_at_both(begin);
                end = read_at_both(end)
                    .read(ALLOCATED, stats.detail(details::ALLOCATED_BYTES))
                    .read(COPIED, stats.detail(details::COPIED_BYTES))
                    .read(SLOP, stats.detail(details::SLOP_BYTES))
                    .read(MEMORY, stats.detail(details::MEM_IN_USE_BYTES));
            }
        }
        planner.direct_call(&collect, begin, end)?;
        planner.limit("the time that a threaded program takes to stop its threads is not shown");
        planner.limit("the pause that ends a marking of the nonmoving collector is not shown");
        planner.limit(PAUSE_AT_ATTACH);
        let version = if wants.facts { version(binary) } else { None };
        Ok(planner.finish(Route::Code, version, Collections))
    }
}

fn version(binary: &Binary) -> Option<String> {
    let is_version = |text: &String| {
        text.contains('.') && text.split('.').all(|part| part.parse::<u32>().is_ok())
    };
    locate::users_of_whole(binary, INFO).one().ok()?.strings().into_iter().find(is_version)
}

#[derive(Clone)]
struct Collections;

/// A collection, with the figures that the previous one left.
struct Collection {
    majors: Option<u64>,
    live: Option<u64>,
    peak: Option<u64>,
}

impl Begun for Collection {
    fn label(&self) -> Option<Label> {
        Some(PAUSE.into())
    }
}

impl Pairing for Collections {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        match role {
            Role::Begin => {
                let (majors, live, peak) = (hit.get(MAJORS), hit.get(LIVE), hit.get(PEAK));
                spans.begin(hit.thread(), hit.mark, Collection { majors, live, peak });
            }
            Role::End => {
                let what =
                    hit.get(GENERATION).map_or(PAUSE.into(), |n| format!("GC generation {n}"));
                if let Some(open) = spans.end::<Collection>(hit.thread(), hit, what.clone()) {
                    spans.report(open.begin.gc_pause_until(&hit.mark, what).with(open.facts(hit)));
                }
            }
        }
    }
}

impl Collection {
    fn facts(&self, end: &Hit) -> Facts {
        let kind = |(before, after)| if before == after { Kind::Minor } else { Kind::Major };
        Facts {
            kind: self.majors.zip(end.get(MAJORS)).map(kind),
            generation: end.get(GENERATION).map(|generation| generation as u32),
            heap_before_bytes: self.live.and_then(|live| live.checked_add(end.get(ALLOCATED)?)),
            heap_after_bytes: end.get(LIVE),
            total_after_bytes: end.get(MEMORY),
            peak_total_bytes: self.peak.and_then(|old| end.get(PEAK).filter(|&new| new > old)),
            copied_bytes: end.get(COPIED),
            slop_bytes: end.get(SLOP),
            ..Facts::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, pair};

    #[test]
    fn a_pause_may_lack_its_begin_or_its_end() {
        let hits = [(End, hit(1, 1).with(GENERATION, 1)), (Begin, hit(2, 1))];
        let expected = ["..1 GC generation 1", "2.. GC pause"];
        assert_eq!(loose_ends(Collections, hits), expected);
    }

    #[test]
    fn a_peak_of_memory_belongs_only_to_the_collection_that_reached_it() {
        let hits = (1..).zip([(Begin, 9), (End, 9), (Begin, 9), (End, 12)]);
        let done =
            pair(Collections, hits.map(|(at, (role, peak))| (role, hit(at, 1).with(PEAK, peak))));
        let peaks = Vec::from_iter(done.iter().map(|pause| pause.facts.peak_total_bytes));
        assert_eq!(peaks, [None, Some(12)]);
    }
}
