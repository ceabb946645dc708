//! SpiderMonkey. A minor collection empties the nursery, and a major one is done in slices, which
//! may hold a minor one. Each thread that runs JavaScript has a heap of its own.

mod calls;
mod locate;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{
    INSTALL_SYMBOLS, Runtime, Wants,
    pending::Pending,
    plan::{Pairing, Plan, Planner, Probe},
    words::{self, EnumNames},
};
use crate::{
    arch::{self, argument},
    binary::Binary,
    hit::{Hit, Mark},
    record::{Collection, Kind},
    value::Value,
};

const EXPLAIN_REASON: &str = "_ZN2JS15ExplainGCReasonENS_8GCReasonE";

pub struct SpiderMonkey;

#[derive(Clone, Copy, Debug)]
enum Role {
    MinorBegin,
    /// Values: the reason, the nursery's capacity, the bytes used in it, and the bytes tenured.
    MinorEnd,
    /// Values: the reason.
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

    fn has_workers(&self) -> bool {
        true
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let version = version(binary);
        let (route, minor, slice) = locate::pauses(binary, version.as_deref());
        if let (Err(error), Err(_)) = (&minor, &slice) {
            anyhow::bail!("{error:#}: {INSTALL_SYMBOLS}");
        }

        let mut planner = Planner::new(binary, wants);
        planner.provides(&["kind", "generation"]);
        planner.limit("sweeping and freeing on helper threads, between slices, is not shown");
        planner.optional(&["minor collections"], |planner| minor_collections(planner, &minor?));
        planner.optional(&["major slices"], |planner| slices(planner, &slice?));
        let names = |_: &mut _| EnumNames::read(binary, EXPLAIN_REASON, "OUT_OF_NURSERY");
        let reasons = wants.facts.then(|| planner.optional(&["reason"], names)).flatten();
        let pauses = Pauses { reasons: Arc::new(reasons.unwrap_or_default()), ..Pauses::default() };
        Ok(planner.finish(route, version, pauses))
    }
}

fn version(binary: &Binary) -> Option<String> {
    let text = words::returned_by(binary, "_Z27JS_GetImplementationVersionv")?;
    text.strip_prefix("JavaScript-C").map(str::to_owned)
}

fn minor_collections(planner: &mut Planner<Role>, minor: &locate::Minor) -> Result<()> {
    let mut end = Probe::edge(Role::MinorEnd).values([argument(1).unsigned()]);
    if planner.wants.facts {
        let sizes = planner.optional(&["nursery", "promoted"], |p| nursery_sizes(p.binary));
        end = end.values(sizes.into_iter().flatten());
    }
    planner.entry(&minor.collect, Probe::edge(Role::MinorBegin))?;
    planner.entry(&minor.report, end)
}

/// The nursery keeps the figures of its last collection for the profiler, and the function that
/// writes them as JSON names each field.
fn nursery_sizes(binary: &Binary) -> Result<[Value; 3]> {
    let sizes_in = |function: &_| {
        let fields = arch::named_fields(binary, function).ok()?;
        let field = |name| Some(argument(0).load(*fields.get(name)?));
        Some([field("cur_capacity")?, field("bytes_used")?, field("bytes_tenured")?])
    };
    let to_json = binary.symbol("_ZN2JS13MinorGcToJSONEP9JSContext")?.range();
    let chain = calls::chain(binary, to_json, 2, |function| sizes_in(function).is_some());
    chain.and_then(|chain| sizes_in(chain.last()?)).context("JS::MinorGcToJSON names no sizes")
}

fn slices(planner: &mut Planner<Role>, slice: &locate::Slice) -> Result<()> {
    if planner.wants.facts && slice.reason.is_none() {
        planner.warn("no reason for major slices: beginSlice takes unknown arguments");
    }
    planner.entry(&slice.begin, Probe::edge(Role::SliceBegin).values(slice.reason.clone()))?;
    planner.entry(&slice.end, Probe::edge(Role::SliceEnd))
}

#[derive(Clone, Default)]
struct Pauses {
    reasons: Arc<EnumNames>,
    minors: Pending<u32, Mark>,
    slices: Pending<u32, (Mark, Option<u64>)>,
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Collection>) {
        match role {
            Role::MinorBegin => self.minors.begin(hit.tid(), hit.mark),
            Role::MinorEnd => done.extend(self.end_minor(hit)),
            Role::SliceBegin => self.slices.begin(hit.tid(), (hit.mark, hit.values[0])),
            Role::SliceEnd => done.extend(self.end_slice(hit)),
        }
    }
}

impl Pauses {
    fn end_minor(&mut self, end: &Hit) -> Option<Collection> {
        let begin = self.minors.end(end.tid())?;
        let mut minor = Collection {
            reason: self.reasons.of(end.values[0]),
            nursery_bytes: end.count(1),
            nursery_used_bytes: end.count(2),
            ..begin.pause_until(&end.mark, "minor", "GC minor")
        };
        minor.set_kind(Some(Kind::Minor));
        minor.set_promoted(end.count(3));
        Some(minor)
    }

    fn end_slice(&mut self, end: &Hit) -> Option<Collection> {
        let (begin, reason) = self.slices.end(end.tid())?;
        let mut slice = Collection {
            reason: self.reasons.of(reason),
            ..begin.pause_until(&end.mark, "major slice", "GC major slice")
        };
        slice.set_kind(Some(Kind::Major));
        Some(slice)
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, pair};

    fn pauses() -> Pauses {
        let reasons =
            Arc::new(EnumNames(vec![Some("API".into()), None, Some("EVICT_NURSERY".into())]));
        Pauses { reasons, ..Pauses::default() }
    }

    #[test]
    fn a_minor_collection_inside_a_slice_keeps_its_own_facts() {
        let done = pair(
            pauses(),
            [
                (SliceBegin, hit(10, 1, &[0])),
                (MinorBegin, hit(12, 1, &[])),
                (MinorEnd, hit(15, 1, &[2, 1024, 800, 200])),
                (SliceEnd, hit(30, 1, &[])),
            ],
        );
        let [minor, slice] = &done[..] else { panic!("{done:?}") };
        assert_eq!((minor.duration_ns, minor.reason.as_deref()), (3, Some("EVICT_NURSERY")));
        assert_eq!(
            (minor.nursery_bytes, minor.promoted_bytes, minor.promotion_rate),
            (Some(1024), Some(200), Some(0.25))
        );
        assert_eq!((slice.duration_ns, slice.reason.as_deref()), (20, Some("API")));
    }

    #[test]
    fn a_call_for_a_disabled_nursery_is_no_collection_and_threads_do_not_mix() {
        let done = pair(
            pauses(),
            [
                (SliceEnd, hit(1, 1, &[])),
                (MinorBegin, hit(2, 1, &[])),
                (MinorBegin, hit(50, 1, &[])),
                (MinorEnd, hit(51, 2, &[0])),
                (MinorEnd, hit(54, 1, &[77])),
            ],
        );
        let [minor] = &done[..] else { panic!("{done:?}") };
        assert_eq!((minor.duration_ns, &minor.reason, minor.promoted_bytes), (4, &None, None));
    }
}
