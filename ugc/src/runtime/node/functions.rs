//! Finds the functions of V8 that ugc probes: by their symbols, or else by the strings of V8's logs
//! and trace events. From Node 24 on, a stripped build exports none of them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail};

use crate::{
    binary::Binary,
    code::{
        arch::Parameter::{Int, Word},
        locate::{self, Found},
    },
    probe::{Route, Value, argument, stripped_build},
    runtime::v8::unnamed_marking_step,
};

/// The category of the trace events that time the phases of a collection.
const PHASE_EVENTS: &str = "disabled-by-default-v8.gc";
/// Runs the weak callbacks, between a prologue and an epilogue.
const SECOND_PASS: &str = "_ZN2v88internal13GlobalHandles32InvokeSecondPassPhantomCallbacksEv";

/// `GCTracer::heap_`, in `src/heap/gc-tracer.h`.
pub const TRACER_HEAP: i32 = 0;

pub struct Functions<'a> {
    pub route: Route,
    /// A pause lasts from the entry of one to the entry of the other.
    pub pause: [Found<'a>; 2],
    /// `Heap::PerformGarbageCollection(collector, ...)`
    pub collector: Found<'a>,
    pub callbacks: Result<Callbacks<'a>>,
    pub marking_step: Result<Found<'a>>,
    /// `DevToolsTraceEventScope(heap, name, reason)`
    pub reason_scope: Result<Found<'a>>,
    pub sizes: Result<Sizes<'a>>,
}

/// The functions that call the embedder's callbacks. Each takes a `v8::GCType`.
pub struct Callbacks<'a> {
    pub prologue: Found<'a>,
    pub epilogue: Found<'a>,
    /// [`SECOND_PASS`], where a search has met it.
    second_pass: Option<Found<'a>>,
}

impl Callbacks<'_> {
    /// The two functions by which marking calls the callbacks, if the compiler has inlined these into
    /// those. `None` if marking reaches these themselves, with `gc_type`.
    pub fn copies_for_marking<'a>(
        &self,
        binary: &'a Binary,
        gc_type: u64,
    ) -> Result<Option<[Found<'a>; 2]>> {
        let invoker =
            |which| internal(binary, &format!("4Heap41InvokeIncrementalMarking{which}CallbacksEv"));
        let (Ok(prologue), Ok(epilogue)) = (invoker("Prologue"), invoker("Epilogue")) else {
            for callbacks in [&self.prologue, &self.epilogue] {
                let is_marking = |caller: &Found| type_passed(caller, callbacks) == Some(gc_type);
                callbacks.callers().that("starts marking", is_marking).between(1..=usize::MAX)?;
            }
            return Ok(None);
        };
        // No compiler inlines a function that it leaves for the loader to bind.
        let calls = |invoker: &Found, callbacks: &Found| {
            let entry = callbacks.code.start;
            invoker.branch_targets().contains(&entry) || binary.uses_own_export(entry)
        };
        match [calls(&prologue, &self.prologue), calls(&epilogue, &self.epilogue)] {
            [true, true] => Ok(None),
            [false, false] => Ok(Some([prologue, epilogue])),
            _ => bail!("only one of their two ends is inlined"),
        }
    }

    /// The `GCType` that V8 passes to these two around weak callbacks, if the code shows it. This
    /// reads the whole symbol table, so a plain trace of a known release does not call it.
    pub fn weak_type(&self, binary: &Binary) -> Option<u64> {
        let clones = binary.function_with_clones(SECOND_PASS).unwrap_or_default();
        let named = clones.iter().map(|it| Found::of(binary, it));
        named.chain(self.second_pass.clone()).find_map(|it| type_passed(&it, &self.prologue))
    }
}

pub struct Sizes<'a> {
    /// `GCTracer::StopInSafepoint`, at whose entry the heap has its figures of survival.
    pub safepoint_end: Found<'a>,
    pub heap: HeapSizes,
    pub survival: Survival,
}

/// The offsets in `GCTracer` of two fields of its current `Event`, in `src/heap/gc-tracer.h`.
#[derive(Clone, Copy)]
pub struct HeapSizes {
    pub start_object_size: i32,
    pub end_object_size: i32,
}

/// The offsets in `Heap`, in `src/heap/heap.h`, of the bytes that were promoted and of those that
/// stayed in the young generation, each with its percentage.
#[derive(Clone, Copy)]
pub struct Survival {
    pub promoted_objects_size: i32,
    pub promotion_ratio: i32,
    pub surviving_object_size: i32,
    pub surviving_rate: i32,
}

impl Survival {
    /// The fields move between releases, but keep these distances from the first.
    const RELATIVE: Self = Self {
        promoted_objects_size: 0,
        promotion_ratio: 8,
        surviving_object_size: 24,
        surviving_rate: 40,
    };

    fn starting_at(first: i32) -> Self {
        Self {
            promoted_objects_size: first.wrapping_add(Self::RELATIVE.promoted_objects_size),
            promotion_ratio: first.wrapping_add(Self::RELATIVE.promotion_ratio),
            surviving_object_size: first.wrapping_add(Self::RELATIVE.surviving_object_size),
            surviving_rate: first.wrapping_add(Self::RELATIVE.surviving_rate),
        }
    }

    /// Whether `function` uses both sizes, and stores both percentages.
    fn is_computed_by(self, function: &Found) -> bool {
        function.decode().is_ok_and(|code| {
            let (used, doubles) = (code.displacements(), code.stored_doubles());
            [self.promoted_objects_size, self.surviving_object_size]
                .iter()
                .all(|at| used.contains(at))
                && [self.promotion_ratio, self.surviving_rate].iter().all(|at| doubles.contains(at))
        })
    }
}

/// A function of `v8::internal`, by the rest of its mangled name.
pub fn internal<'a>(binary: &'a Binary, name: &str) -> Result<Found<'a>> {
    Ok(Found::of(binary, &binary.function_with_prefix(&format!("_ZN2v88internal{name}"))?))
}

impl<'a> Functions<'a> {
    /// Finds the functions by their symbols. Without `wants_facts`, it skips those that only facts
    /// need.
    pub fn named(binary: &'a Binary, wants_facts: bool) -> Result<Self> {
        let v8 = |name| internal(binary, name);
        let pause = match v8("8GCTracer20StartObservablePauseE") {
            Ok(begin) => [begin, v8("8GCTracer19StopObservablePauseE")?],
            Err(error) => [v8("8GCTracer5StartE").or(Err(error))?, v8("8GCTracer4StopE")?],
        };
        let callbacks = || {
            let prologue = v8("4Heap23CallGCPrologueCallbacksE")?;
            let epilogue = v8("4Heap23CallGCEpilogueCallbacksE")?;
            Ok(Callbacks { prologue, epilogue, second_pass: None })
        };
        let sizes = || {
            // V8 may inline this and never call it, but its code still shows the offsets.
            let clones =
                binary.function_with_clones("_ZN2v88internal4Heap24UpdateSurvivalStatisticsEi")?;
            let updaters = Vec::from_iter(clones.iter().map(|it| Found::of(binary, it)));
            let stop = v8("8GCTracer15StopInSafepointE")?;
            Sizes::of([v8("8GCTracer16StartInSafepointE")?, stop], &updaters)
        };
        Ok(Self {
            route: Route::Symbols,
            pause,
            collector: v8("4Heap24PerformGarbageCollectionENS0_16GarbageCollectorE")?,
            callbacks: callbacks(),
            marking_step: v8("18IncrementalMarking4StepE"),
            reason_scope: only_if(wants_facts, || {
                v8("4Heap23DevToolsTraceEventScopeC1EPS1_PKcS5_")
            }),
            sizes: only_if(wants_facts, sizes),
        })
    }

    pub fn unnamed(binary: &'a Binary, wants_facts: bool) -> Result<Self> {
        let (pause, collector) = unnamed_pause(binary).map_err(stripped_build)?;
        let reason_scope = only_if(wants_facts, || {
            let scope =
                pause[0].callees().using("devtools.timeline,v8").taking(&[Word; 4]).one()?;
            Ok(scope.named("Heap::DevToolsTraceEventScope::DevToolsTraceEventScope"))
        });
        Ok(Self {
            route: Route::Code,
            callbacks: unnamed_callbacks(binary),
            marking_step: unnamed_marking_step(binary),
            sizes: only_if(wants_facts, || unnamed_sizes(&collector)),
            pause,
            collector,
            reason_scope,
        })
    }
}

fn only_if<T>(is_wanted: bool, find: impl FnOnce() -> Result<T>) -> Result<T> {
    if is_wanted { find() } else { Err(anyhow!("the output does not show it")) }
}

/// Finds the two ends of a pause, and the collector, in a stripped build.
/// `GCTracer::StartObservablePause` uses no string to find it by. The closure in
/// `Heap::CollectGarbage` calls it first of all, so the entry of that closure stands in for it.
fn unnamed_pause(binary: &Binary) -> Result<([Found<'_>; 2], Found<'_>)> {
    let closure = locate::users_of_whole(binary, "MajorGC").one()?;
    let closure = closure.named("Heap::CollectGarbage::{lambda}");
    let end = closure.callees().using("V8.GC_Heap_Stats").one()?;
    let collector = closure.callees().using("V8.GC_HEAP_EMBEDDER_TRACING_EPILOGUE");
    let collector = collector.taking(&[Word, Int]).one()?.named("Heap::PerformGarbageCollection");
    Ok(([closure, end.named("GCTracer::StopObservablePause")], collector))
}

fn unnamed_callbacks(binary: &Binary) -> Result<Callbacks<'_>> {
    let second_pass = locate::users_of(binary, "V8.GCPhantomHandleProcessingCallback").one()?;
    let both = second_pass.callees().using(PHASE_EVENTS).taking(&[Word, Int]).exactly()?;
    let [prologue, epilogue] = second_pass.in_call_order(both)?;
    Ok(Callbacks {
        second_pass: Some(second_pass),
        prologue: prologue.named("Heap::CallGCPrologueCallbacks"),
        epilogue: epilogue.named("Heap::CallGCEpilogueCallbacks"),
    })
}

/// Finds `GCTracer::StartInSafepoint` and `StopInSafepoint` among the collector's callees. Each
/// takes the time as its argument, and stores the heap's size.
fn unnamed_sizes<'a>(collector: &Found<'a>) -> Result<Sizes<'a>> {
    let timed = collector.callees().taking(&[Word, Word]).between(2..=usize::MAX)?;
    let stored = Vec::from_iter(timed.iter().map(first_stored_result));
    let is_of_pair = |it: &Found| {
        let own = first_stored_result(it);
        stored.iter().any(|&other| heap_offsets(own, other).or(heap_offsets(other, own)).is_some())
    };
    let both = collector.callees().taking(&[Word, Word]).that("stores the heap's size", is_of_pair);
    let [start, stop] = collector.in_call_order(both.exactly()?)?;

    let mut updaters = collector.callees().between(1..=usize::MAX)?;
    updaters.push(collector.clone());
    let ends = [start.named("GCTracer::StartInSafepoint"), stop.named("GCTracer::StopInSafepoint")];
    Sizes::of(ends, &updaters)
}

impl<'a> Sizes<'a> {
    fn of([start, stop]: [Found<'a>; 2], updaters: &[Found]) -> Result<Self> {
        let heap = heap_offsets(first_stored_result(&start), first_stored_result(&stop));
        let heap = heap.context("V8's tracer keeps the heap's size elsewhere")?;
        Ok(Self { survival: survival_offsets(&stop, updaters)?, safepoint_end: stop, heap })
    }
}

/// A function that a method calls, and the field of its object in which it stores the result.
type StoredResult = Option<(u64, i32)>;

fn first_stored_result(method: &Found) -> StoredResult {
    method.decode().ok()?.stored_results().first().copied()
}

/// Both ends of the safepoint call `Heap::SizeOfObjects`, and store its result side by side.
fn heap_offsets(at_start: StoredResult, at_stop: StoredResult) -> Option<HeapSizes> {
    let ((getter, before), (same_getter, after)) = at_start.zip(at_stop)?;
    (getter == same_getter && before.checked_add(8) == Some(after))
        .then_some(HeapSizes { start_object_size: before, end_object_size: after })
}

/// The constant `GCType` with which `caller` calls `callbacks`.
fn type_passed(caller: &Found, callbacks: &Found) -> Option<u64> {
    let [Some(passed)] = &caller.decode().ok()?.arguments_of_calls(callbacks.code.start, 1)[..]
    else {
        return None;
    };
    (*passed == Value::constant(passed.displacement)).then_some(passed.displacement as u64)
}

/// `stop_in_safepoint` loads one of the two sizes, to add the other, and one of `updaters` must
/// compute both percentages.
fn survival_offsets(stop_in_safepoint: &Found, updaters: &[Found]) -> Result<Survival> {
    let mut loads = stop_in_safepoint.decode()?.loads();
    loads.retain(|load| load.structure == Some(argument(0).load(TRACER_HEAP)));
    let apart = Survival::RELATIVE.surviving_object_size;
    let starts = loads.iter().flat_map(|it| [it.offset, it.offset.wrapping_sub(apart)]);
    let candidates = BTreeSet::from_iter(starts).into_iter().map(Survival::starting_at);
    let is_confirmed = |it: &Survival| updaters.iter().any(|updater| it.is_computed_by(updater));
    let [survival] = Vec::from_iter(candidates.filter(is_confirmed))[..] else {
        bail!("V8 keeps its survival statistics elsewhere")
    };
    Ok(survival)
}
