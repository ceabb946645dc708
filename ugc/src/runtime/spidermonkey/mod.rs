//! SpiderMonkey. A minor collection empties the nursery, and a major one is done in slices, which
//! may hold a minor one. Each thread that runs JavaScript has a heap of its own.

mod functions;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Runtime;
use crate::probe::Concurrency;
use crate::{
    binary::Binary,
    code::locate::{
        self,
        strings::{self, EnumNames},
    },
    probe::{
        Begun, Count, Field, Hit, Key, Label, Mark, OpenSpans, PAUSE_AT_ATTACH, Pairing, Plan,
        Planner, Probe, Span, Wants, Word, Workers, argument, stripped_build,
    },
    record::{Fact, Facts, Heap, Kind},
    tuning::Meanings,
};

const EXPLAIN_REASON: &str = "_ZN2JS15ExplainGCReasonENS_8GCReasonE";
const MINOR: &str = "GC minor";
const SLICE: &str = "GC major slice";

pub struct SpiderMonkey;

/// A `JS::GCReason`, read at the end of a minor collection and at the begin of a slice.
const REASON: Field<Word> = Field::new("reason");
const NURSERY_CAPACITY: Field<Count> = Field::new("nursery_capacity");
const NURSERY_USED: Field<Count> = Field::new("nursery_used");
const TENURED: Field<Count> = Field::new("tenured");

#[derive(Clone, Copy, Debug)]
enum Role {
    MinorBegin,
    MinorEnd,
    /// The minor collector returns, at once if the nursery is disabled.
    MinorReturn,
    SliceBegin,
    SliceEnd,
}

impl Runtime for SpiderMonkey {
    fn language(&self) -> &'static str {
        "spidermonkey"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines(EXPLAIN_REASON)
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libmozjs"]
    }

    fn workers(&self) -> Option<Workers> {
        Some(Workers::named(&["JS Helper"]).with(Concurrency::Shared))
    }

    fn heap_of(&self, tid: u32) -> Heap {
        Heap::OfThread(tid)
    }

    fn meanings(&self) -> &'static Meanings {
        &Meanings { explicit_reasons: &["API"], stalls_are_work: true, ..Meanings::NONE }
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let (route, minor, slice) = functions::pauses(binary);
        let minor = match (minor, &slice) {
            (Err(error), Err(_)) => return Err(stripped_build(error)),
            (minor, _) => minor,
        };

        let mut planner = Planner::new(binary, wants);
        planner.provides(&[Fact::Kind, Fact::Generation]);
        planner.limit("sweeping and freeing on helper threads, between slices, is not shown");
        planner.limit("a wait for the helper threads is shown only if it lies within a pause");
        planner.limit(PAUSE_AT_ATTACH);
        planner.optional_spans("minor collections", |planner| minor_collections(planner, &minor?));
        planner.optional_spans("major slices", |planner| slices(planner, &slice?));
        let names =
            |_: &mut _| EnumNames::read(binary, &binary.symbol(EXPLAIN_REASON)?, "OUT_OF_NURSERY");
        let reasons = planner.if_facts_wanted(&[Fact::Reason, Fact::Explicit], names);
        let pauses = Pauses { reasons: Arc::new(reasons.unwrap_or_default()) };
        Ok(planner.finish(route, version(binary), pauses))
    }
}

fn version(binary: &Binary) -> Option<String> {
    let text = strings::returned_by(binary, "_Z27JS_GetImplementationVersionv")?;
    text.strip_prefix("JavaScript-C").map(str::to_owned)
}

fn minor_collections(planner: &mut Planner<Role>, minor: &functions::Minor) -> Result<()> {
    let end = Probe::edge(Role::MinorEnd).read(REASON, argument(1).unsigned());
    let facts = [Fact::NurseryCapacity, Fact::NurseryUsed, Fact::Promoted, Fact::PromotionRate];
    let sized = planner.if_facts_wanted(&facts, |it| with_nursery_sizes(it.binary, end.clone()));
    planner.call(&minor.collect, Probe::edge(Role::MinorBegin), Probe::new(Role::MinorReturn))?;
    planner.entry(&minor.report, sized.unwrap_or(end))
}

/// The nursery keeps the figures of its last collection for the profiler, in `previousGC` of
/// `js/src/gc/Nursery.h`. The function that writes them as JSON names each field.
fn with_nursery_sizes(binary: &Binary, probe: Probe<Role>) -> Result<Probe<Role>> {
    let writer = locate::symbol(binary, "_ZNK2js7Nursery17renderProfileJSONE").or_else(|_| {
        let writer = locate::users_of_whole(binary, "bytes_tenured").one();
        writer.map(|writer| writer.named("js::Nursery::renderProfileJSON"))
    })?;
    let fields = locate::named_fields(binary, &writer.code)?;
    let field = |name| {
        let offset =
            fields.get(name).with_context(|| format!("{writer} does not name all three sizes"))?;
        anyhow::Ok(argument(0).load(*offset))
    };
    Ok(probe
        .read(NURSERY_CAPACITY, field("cur_capacity")?)
        .read(NURSERY_USED, field("bytes_used")?)
        .read(TENURED, field("bytes_tenured")?))
}

fn slices(planner: &mut Planner<Role>, slice: &functions::Slice) -> Result<()> {
    if planner.wants.facts && !slice.has_reason {
        planner.warn("no reason for major slices: beginSlice takes unknown arguments");
    }
    let reason = slice.has_reason.then(|| argument(4).unsigned());
    planner.entry(&slice.begin, Probe::edge(Role::SliceBegin).read(REASON, reason))?;
    planner.entry(&slice.end, Probe::edge(Role::SliceEnd))
}

#[derive(Clone)]
struct Pauses {
    reasons: Arc<EnumNames>,
}

/// A minor collection, and the call that does it.
struct Minor(Key);

impl Begun for Minor {
    fn label(&self) -> Option<Label> {
        Some(MINOR.into())
    }
}

struct Slice {
    reason: Option<u64>,
}

impl Begun for Slice {
    fn label(&self) -> Option<Label> {
        Some(SLICE.into())
    }
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let (thread, now) = (hit.thread(), hit.mark);
        match role {
            Role::MinorBegin => spans.begin(thread, now, Minor(hit.call())),
            Role::MinorEnd => {
                if let Some(minor) = spans.end::<Minor>(thread, hit, MINOR) {
                    spans.report(self.minor(&minor.begin, hit));
                }
            }
            Role::MinorReturn => {
                if spans.get::<Minor>(thread).is_some_and(|minor| minor.0 == hit.call()) {
                    spans.take::<Minor>(thread);
                }
            }
            Role::SliceBegin => spans.begin(thread, now, Slice { reason: hit.get(REASON) }),
            Role::SliceEnd => match spans.take::<Slice>(thread) {
                Some(slice) => spans.report(self.slice(&slice.begin, &now, slice.reason)),
                // The slice began before the attach, and so holds any minor collection seen so far.
                // Its start is set before all of them.
                None => spans.report(Span {
                    start_ns: 0,
                    duration_ns: now.time,
                    ..now.end_of_unseen_pause(SLICE)
                }),
            },
        }
    }
}

impl Pauses {
    fn minor(&self, begin: &Mark, end: &Hit) -> Span {
        let mut facts = Facts {
            reason: self.reasons.of(end.get(REASON)),
            nursery_bytes: end.get(NURSERY_CAPACITY),
            nursery_used_bytes: end.get(NURSERY_USED),
            ..Facts::default()
        };
        facts.set_kind(Some(Kind::Minor));
        facts.set_promoted(end.get(TENURED));
        begin.pause_until(&end.mark, "minor", MINOR).with(facts)
    }

    fn slice(&self, begin: &Mark, end: &Mark, reason: Option<u64>) -> Span {
        let mut facts = Facts { reason: self.reasons.of(reason), ..Facts::default() };
        facts.set_kind(Some(Kind::Major));
        begin.pause_until(end, "major slice", SLICE).with(facts)
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, pair};

    fn pauses() -> Pauses {
        let reasons =
            Arc::new(EnumNames(vec![Some("API".into()), None, Some("EVICT_NURSERY".into())]));
        Pauses { reasons }
    }

    #[test]
    fn a_minor_collection_inside_a_slice_keeps_its_own_facts() {
        let done = pair(
            pauses(),
            [
                (SliceBegin, hit(10, 1).with(REASON, 0)),
                (MinorBegin, hit(12, 1)),
                (
                    MinorEnd,
                    hit(15, 1)
                        .with(REASON, 2)
                        .with(NURSERY_CAPACITY, 1024)
                        .with(NURSERY_USED, 800)
                        .with(TENURED, 200),
                ),
                (SliceEnd, hit(30, 1)),
            ],
        );
        let [minor, slice] = &done[..] else { panic!("{done:?}") };
        assert_eq!((minor.duration_ns, minor.facts.reason.as_deref()), (3, Some("EVICT_NURSERY")));
        assert_eq!(
            (minor.facts.nursery_bytes, minor.facts.promoted_bytes, minor.facts.promotion_rate),
            (Some(1024), Some(200), Some(0.25))
        );
        assert_eq!((slice.duration_ns, slice.facts.reason.as_deref()), (20, Some("API")));
    }

    #[test]
    fn a_call_for_a_disabled_nursery_leaves_no_pause_open() {
        let hits = [
            (SliceEnd, hit(1, 1)),
            (MinorBegin, hit(2, 1)),
            (MinorReturn, hit(3, 1)),
            (SliceBegin, hit(4, 2)),
            (MinorBegin, hit(5, 2)),
            (MinorReturn, Hit { stack_pointer: 8, ..hit(6, 2) }),
        ];
        let expected = ["..1 GC major slice", "4.. GC major slice", "5.. GC minor"];
        assert_eq!(loose_ends(pauses(), hits), expected);
    }

    #[test]
    fn a_call_for_a_disabled_nursery_is_no_collection_and_threads_do_not_mix() {
        let done = pair(
            pauses(),
            [
                (SliceEnd, hit(1, 1)),
                (MinorBegin, hit(2, 1)),
                (MinorBegin, hit(50, 1)),
                (MinorEnd, hit(51, 2).with(REASON, 0)),
                (MinorEnd, hit(54, 1).with(REASON, 77)),
            ],
        );
        let [_, _, minor] = &done[..] else { panic!("{done:?}") };
        assert_eq!(
            (minor.duration_ns, &minor.facts.reason, minor.facts.promoted_bytes),
            (4, &None, None)
        );
    }
}
