//! Node. V8's tracer brackets every pause, and each worker thread has a heap of its own.

use anyhow::{Context, Result, ensure};

use super::{
    INSTALL_SYMBOLS, Runtime, Wants,
    pending::Pending,
    plan::{Pairing, Plan, Planner, Probe, Route},
};
use crate::{
    arch::argument,
    binary::{Binary, Symbol},
    hit::{Call, Count, Field, Float, Hit, Mark, Str, Word},
    locate,
    record::{Fact, Heap, Kind},
    span::Span,
    value::Value,
};

/// The versions of V8 whose enums and tracer ugc has been checked against: Node 16 to 26.
const KNOWN_V8: std::ops::RangeInclusive<u32> = 9..=14;

pub struct Node;

/// V8's enums `GarbageCollector` and `GCType`.
const COLLECTOR: Field<Word> = Field::new("collector");
const GC_TYPE: Field<Word> = Field::new("gc_type");
const REASON: Field<Str> = Field::new("reason");
const HEAP_SIZE: Field<Word> = Field::new("heap_size");
const NURSERY_CAPACITY: Field<Word> = Field::new("nursery_capacity");
/// The bytes that left the young generation, and those that survived in it. Each comes with its
/// percentage of what the young generation held.
const PROMOTED: Field<Count> = Field::new("promoted");
const PROMOTED_PERCENT: Field<Float> = Field::new("promoted_percent");
const SURVIVED: Field<Count> = Field::new("survived");
const SURVIVED_PERCENT: Field<Float> = Field::new("survived_percent");

#[derive(Clone, Copy, Debug)]
enum Role {
    Begin,
    End,
    Collector,
    /// Before and after the embedder's callbacks, which is where the USDT probes are.
    Prologue,
    Epilogue,
    StepBegin,
    StepEnd,
    Reason,
    /// The next [`Self::HeapSize`] is that before the collection, or after it.
    SafepointBegin,
    SafepointEnd,
    HeapSize,
    Capacity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum GcType {
    Scavenge,
    MinorMarkSweep,
    MarkSweepCompact,
    IncrementalMark,
    WeakCallbacks,
}

impl GcType {
    /// In the order of their bits in `v8::GCType`.
    fn in_v8(major: Option<u32>) -> &'static [Self] {
        use GcType::*;
        match major {
            Some(10..) => {
                &[Scavenge, MinorMarkSweep, MarkSweepCompact, IncrementalMark, WeakCallbacks]
            }
            _ => &[Scavenge, MarkSweepCompact, IncrementalMark, WeakCallbacks],
        }
    }

    fn of_collector(collector: u64) -> Option<Self> {
        [Self::Scavenge, Self::MarkSweepCompact, Self::MinorMarkSweep]
            .get(collector as usize)
            .copied()
    }

    fn pause(self, begin: &Mark, end: &Mark) -> Span {
        let (description, kind) = match self {
            Self::Scavenge => ("GC scavenge", Some(Kind::Minor)),
            Self::MinorMarkSweep => ("GC minor mark-sweep", Some(Kind::Minor)),
            Self::MarkSweepCompact => ("GC mark-sweep-compact", Some(Kind::Major)),
            Self::IncrementalMark => ("GC incremental mark", None),
            Self::WeakCallbacks => ("GC weak callbacks", None),
        };
        let mut span = begin.pause_until(end, &description["GC ".len()..], description);
        span.facts.set_kind(kind);
        span
    }
}

impl Runtime for Node {
    fn language(&self) -> &'static str {
        "node"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines("node_module_register") || binary.has_usdt("node", "gc__start")
    }

    fn has_workers(&self) -> bool {
        true
    }

    fn heap_of(&self, tid: u32) -> Heap {
        Heap::OfThread(tid)
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let major = binary
            .symbol("_ZN2v88internal7Version6major_E")
            .ok()
            .and_then(|s| binary.value_at(s.address));
        let mut planner = Planner::new(binary, wants);
        planner.provides(&[Fact::Kind, Fact::Generation]);
        planner.limit(
            "V8's own log leaves out the steps of incremental marking; --concurrent shows them",
        );

        let by_symbols = |planner: &mut Planner<Role>| symbols(planner, major);
        let route = match binary.has_usdt("node", "gc__start") {
            true if wants.facts => planner.attempt(by_symbols).or_else(|_| usdt(&mut planner)),
            true => usdt(&mut planner),
            false => by_symbols(&mut planner).map_err(|error| {
                anyhow::anyhow!("no USDT probe node:gc__start, and {error:#}: {INSTALL_SYMBOLS}")
            }),
        }?;
        let types = GcType::in_v8(major);
        let pauses = Pauses { types, has_tracer: route == Route::Symbols, ..Pauses::default() };
        Ok(planner.finish(route, wants.facts.then(|| version(binary)).flatten(), pauses))
    }
}

/// Reads the version from the structure that `napi_get_node_version` returns.
fn version(binary: &Binary) -> Option<String> {
    let code = binary.symbol("napi_get_node_version").ok()?.range();
    locate::referenced_addresses(binary, &code).ok()?.into_iter().find_map(|address| {
        let [major, minor, patch] = binary.value_at::<[u32; 3]>(address)?;
        let release = binary.literal_at(binary.pointer_at(address + 16)?)?;
        (release == "node").then(|| format!("{major}.{minor}.{patch}"))
    })
}

fn usdt(planner: &mut Planner<Role>) -> Result<Route> {
    planner.usdt("node", "gc__start", |operands| {
        Probe::edge(Role::Prologue).read(GC_TYPE, operands.get(0))
    })?;
    planner.usdt("node", "gc__done", |operands| {
        Probe::edge(Role::Epilogue).read(GC_TYPE, operands.get(0))
    })?;
    Ok(Route::Usdt)
}

/// A function of `v8::internal`, by the rest of its mangled name.
fn v8<'a>(binary: &'a Binary, name: &str) -> Result<Symbol<'a>> {
    binary.function_with_prefix(&format!("_ZN2v88internal{name}"))
}

fn symbols(planner: &mut Planner<Role>, major: Option<u32>) -> Result<Route> {
    let binary = planner.binary;
    let (begin, end) = match v8(binary, "8GCTracer20StartObservablePauseE") {
        Ok(begin) => (begin, v8(binary, "8GCTracer19StopObservablePauseE")?),
        Err(error) => {
            (v8(binary, "8GCTracer5StartE").or(Err(error))?, v8(binary, "8GCTracer4StopE")?)
        }
    };
    planner.entry(&begin, Probe::edge(Role::Begin))?;
    planner.entry(&end, Probe::edge(Role::End))?;
    let collector = v8(binary, "4Heap24PerformGarbageCollectionENS0_16GarbageCollectorE")?;
    planner.entry(&collector, Probe::new(Role::Collector).read(COLLECTOR, argument(1).byte()))?;

    let is_known = || {
        ensure!(
            major.is_some_and(|major| KNOWN_V8.contains(&major)),
            "ugc knows only the V8 of Node 16 to 26"
        );
        Ok(())
    };
    planner.optional_spans("incremental mark and weak callback pauses", |planner| {
        is_known()?;
        let probe = |role| Probe::edge(role).read(GC_TYPE, argument(1).int());
        planner.entry(&v8(binary, "4Heap23CallGCPrologueCallbacksE")?, probe(Role::Prologue))?;
        planner.entry(&v8(binary, "4Heap23CallGCEpilogueCallbacksE")?, probe(Role::Epilogue))
    });
    if planner.wants.concurrent {
        planner.optional_spans("marking steps", |planner| {
            let step = v8(binary, "18IncrementalMarking4StepE")?;
            planner.call(&step, Probe::edge(Role::StepBegin), Probe::edge(Role::StepEnd))
        });
    }
    if planner.wants.facts {
        planner.optional(&[Fact::Reason], |planner| {
            let scope = v8(binary, "4Heap23DevToolsTraceEventScopeC1EPS1_PKcS5_")?;
            planner.entry(&scope, Probe::new(Role::Reason).read(REASON, argument(3)))
        });
        let facts = [
            Fact::HeapBefore,
            Fact::HeapAfter,
            Fact::NurseryCapacity,
            Fact::NurseryUsed,
            Fact::Promoted,
            Fact::PromotionRate,
        ];
        planner.optional(&facts, |planner| is_known().and_then(|()| sizes(planner, &collector)));
    }
    Ok(Route::Symbols)
}

fn sizes(planner: &mut Planner<Role>, collector: &Symbol) -> Result<()> {
    let binary = planner.binary;
    planner
        .entry(&v8(binary, "8GCTracer16StartInSafepointE")?, Probe::new(Role::SafepointBegin))?;
    let heap = argument(0).load(0);
    let [promoted, promoted_percent, survived, survived_percent] =
        survival_offsets(binary)?.map(|offset| heap.clone().load(offset));
    planner.entry(
        &v8(binary, "8GCTracer15StopInSafepointE")?,
        Probe::new(Role::SafepointEnd)
            .read(PROMOTED, promoted)
            .read(PROMOTED_PERCENT, promoted_percent)
            .read(SURVIVED, survived)
            .read(SURVIVED_PERCENT, survived_percent),
    )?;
    planner.exits(
        &v8(binary, "4Heap13SizeOfObjectsEv")?,
        Probe::new(Role::HeapSize).read(HEAP_SIZE, Value::RETURNED),
    )?;

    if let Ok(capacity) = binary.symbol("_ZNK2v88internal17SemiSpaceNewSpace13TotalCapacityEv") {
        return planner
            .exits(&capacity, Probe::new(Role::Capacity).read(NURSERY_CAPACITY, Value::RETURNED));
    }
    // Before Node 20, `TotalCapacity` is inlined. `NewSpaceCapacity` loads the same field, so its
    // code shows where that is.
    let loads = locate::decode(binary, &v8(binary, "4Heap16NewSpaceCapacityEv")?.range())?.loads();
    let capacity = loads.get(1).and_then(|load| Some(load.structure.clone()?.load(load.offset)));
    planner.entry(
        collector,
        Probe::new(Role::Capacity).read(NURSERY_CAPACITY, capacity.context("no nursery capacity")?),
    )
}

/// The offsets in `Heap` of the four fields that [`Role::SafepointEnd`] reads. V8 may inline
/// `UpdateSurvivalStatistics` and never call it, but its code still shows the offsets: they start
/// at the first field that it loads.
fn survival_offsets(binary: &Binary) -> Result<[i32; 4]> {
    let clones = binary.function_with_clones("_ZN2v88internal4Heap24UpdateSurvivalStatisticsEi")?;
    let update =
        clones.iter().max_by_key(|clone| clone.size).context("no survival statistics")?.range();
    let code = locate::decode(binary, &update)?;
    let (loads, used) = (code.loads(), code.displacements());
    let first = loads.first().filter(|load| load.structure == Some(argument(0)));
    let offsets =
        first.map(|first| [0, 8, 24, 40].map(|distance| first.offset.wrapping_add(distance)));
    offsets
        .filter(|offsets| offsets.iter().all(|offset| used.contains(offset)))
        .context("V8 keeps its survival statistics elsewhere")
}

#[derive(Clone, Default)]
struct Pauses {
    types: &'static [GcType],
    /// Whether the tracer's probes time the collections. If so, the callbacks count only for the
    /// pauses that the tracer does not see.
    has_tracer: bool,
    collections: Pending<u32, Gathered>,
    callbacks: Pending<(u32, GcType), Mark>,
    steps: Pending<Call, Mark>,
}

/// The facts gathered for a thread's current collection. Its reason may arrive before its begin.
#[derive(Clone, Default)]
struct Gathered {
    begin: Option<Mark>,
    collector: Option<GcType>,
    reason: Option<String>,
    /// The heap's size before and after, and which of the two the next [`Role::HeapSize`] gives.
    heap: [Option<u64>; 2],
    next_size: Option<usize>,
    nursery: Option<u64>,
    nursery_used: Option<u64>,
    promoted: Option<u64>,
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        match role {
            Role::End => {
                done.extend(self.collections.end(hit.tid()).and_then(|all| all.finish(&hit.mark)))
            }
            Role::Prologue => {
                if let Some(gc_type) = self.callback_type(hit) {
                    self.callbacks.begin((hit.tid(), gc_type), hit.mark);
                }
            }
            Role::Epilogue => done.extend(self.callback_type(hit).and_then(|gc_type| {
                Some(gc_type.pause(&self.callbacks.end((hit.tid(), gc_type))?, &hit.mark))
            })),
            Role::StepBegin => self.steps.begin(hit.call(), hit.mark),
            Role::StepEnd => done.extend(
                self.steps
                    .end(hit.call())
                    .map(|begin| begin.pause_until(&hit.mark, "marking step", "GC marking step")),
            ),
            _ => self.collections.get_or_begin(hit.tid()).add(role, hit),
        }
    }
}

impl Pauses {
    fn callback_type(&self, hit: &Hit) -> Option<GcType> {
        let bit = hit.get(GC_TYPE).filter(|value| value.is_power_of_two())?.trailing_zeros();
        let is_no_collection =
            |gc_type: &GcType| matches!(gc_type, GcType::IncrementalMark | GcType::WeakCallbacks);
        self.types
            .get(bit as usize)
            .copied()
            .filter(|gc_type| !self.has_tracer || is_no_collection(gc_type))
    }
}

impl Gathered {
    fn add(&mut self, role: Role, hit: &Hit) {
        match role {
            Role::Begin => {
                *self =
                    Self { begin: Some(hit.mark), reason: self.reason.take(), ..Self::default() }
            }
            Role::Collector => self.collector = hit.get(COLLECTOR).and_then(GcType::of_collector),
            // The trace scopes that open once the collector is chosen name its phases, not its
            // reason.
            Role::Reason if self.collector.is_none() => {
                self.reason = hit.get(REASON).map(str::to_owned)
            }
            Role::SafepointBegin => self.next_size = Some(0),
            Role::SafepointEnd => {
                self.next_size = Some(1);
                (self.promoted, self.nursery_used) = (hit.get(PROMOTED), young_size(hit));
            }
            Role::HeapSize => {
                if let Some(which) = self.next_size.take() {
                    self.heap[which] = hit.get(HEAP_SIZE);
                }
            }
            Role::Capacity => self.nursery = hit.get(NURSERY_CAPACITY),
            _ => {}
        }
    }

    fn finish(self, end: &Mark) -> Option<Span> {
        let begin = self.begin?;
        let mut span = match self.collector {
            Some(collector) => collector.pause(&begin, end),
            None => begin.pause_until(end, "pause", "GC pause"),
        };
        let facts = &mut span.facts;
        facts.reason = self.reason;
        [facts.heap_before_bytes, facts.heap_after_bytes] = self.heap;
        if facts.kind == Some(Kind::Minor) {
            (facts.nursery_bytes, facts.nursery_used_bytes) = (self.nursery, self.nursery_used);
            facts.set_promoted(self.promoted);
        }
        Some(span)
    }
}

/// The bytes that were in the young generation. V8 does not keep that number, but it keeps two
/// parts of it and their percentages, which are precise enough to recover it.
fn young_size(hit: &Hit) -> Option<u64> {
    let bytes = hit.get(PROMOTED)? as f64 + hit.get(SURVIVED)? as f64;
    let percent = hit.get(PROMOTED_PERCENT)? + hit.get(SURVIVED_PERCENT)?;
    (bytes > 0.0 && percent > 0.0).then(|| (bytes * 100.0 / percent).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, pair};

    #[test]
    fn workers_keep_their_own_facts_and_sizes_outside_a_safepoint_are_ignored() {
        let pauses =
            Pauses { types: GcType::in_v8(Some(11)), has_tracer: true, ..Pauses::default() };
        let done = pair(
            pauses,
            [
                (End, hit(0, 1)),
                (Prologue, hit(1, 1).with(GC_TYPE, 1)),
                (Begin, hit(2, 1)),
                (Begin, hit(3, 2)),
                (Reason, hit(4, 1).with_text(REASON, "task")),
                (Collector, hit(5, 1).with(COLLECTOR, 0)),
                (Collector, hit(6, 2).with(COLLECTOR, 1)),
                (HeapSize, hit(7, 1).with(HEAP_SIZE, 999)),
                (SafepointBegin, hit(8, 1)),
                (HeapSize, hit(9, 1).with(HEAP_SIZE, 500)),
                (HeapSize, hit(10, 1).with(HEAP_SIZE, 888)),
                (
                    SafepointEnd,
                    hit(11, 1)
                        .with(PROMOTED, 100)
                        .with(PROMOTED_PERCENT, 25f64.to_bits())
                        .with(SURVIVED, 40)
                        .with(SURVIVED_PERCENT, 10f64.to_bits()),
                ),
                (End, hit(12, 1)),
                (Epilogue, hit(13, 1).with(GC_TYPE, 1)),
                (End, hit(14, 2)),
            ],
        );
        let [minor, major] = &done[..] else { panic!("{done:?}") };
        assert_eq!(
            (&*minor.description, minor.duration_ns, minor.facts.reason.as_deref()),
            ("GC scavenge", 10, Some("task"))
        );
        assert_eq!(
            (
                minor.facts.heap_before_bytes,
                minor.facts.heap_after_bytes,
                minor.facts.promotion_rate
            ),
            (Some(500), None, Some(0.25))
        );
        assert_eq!(
            (&*major.description, major.duration_ns, &major.facts.reason),
            ("GC mark-sweep-compact", 11, &None)
        );
    }
}
