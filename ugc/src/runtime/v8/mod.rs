//! What Node and Deno share. V8's tracer brackets every pause, and each worker thread has a heap of
//! its own.

mod pairing;

use anyhow::Result;

pub use self::pairing::{Pauses, weak_callbacks_type};
use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::{Count, Field, Float, PAUSE_AT_ATTACH, Planner, Probe, Str, Word, shared},
};

/// V8 gives this reason to a collection that the program asks for with `gc()`.
pub const EXPLICIT_REASONS: &[&str] = &["testing"];

/// V8's enums `GarbageCollector` and `GCType`.
pub const COLLECTOR: Field<Word> = Field::new("collector");
pub const GC_TYPE: Field<Word> = Field::new("gc_type");
pub const REASON: Field<Str> = Field::new("reason");
/// A `GarbageCollectionReason`, where its name is not passed around.
pub const REASON_NUMBER: Field<Word> = Field::new("reason_number");
pub const HEAP_BEFORE: Field<Count> = Field::new("heap_before");
pub const HEAP_AFTER: Field<Count> = Field::new("heap_after");
pub const NURSERY_CAPACITY: Field<Word> = Field::new("nursery_capacity");
/// The bytes that left the young generation, and those that survived in it. Each comes with its
/// percentage of what the young generation held.
pub const PROMOTED: Field<Count> = Field::new("promoted");
pub const PROMOTED_PERCENT: Field<Float> = Field::new("promoted_percent");
pub const SURVIVED: Field<Count> = Field::new("survived");
pub const SURVIVED_PERCENT: Field<Float> = Field::new("survived_percent");

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// A pause begins. The hit may carry the collector too.
    Begin,
    /// A pause ends. The hit may carry the heap's sizes.
    End,
    Collector,
    /// Before and after the embedder's callbacks, which is where the USDT probes are.
    Prologue,
    Epilogue,
    StepBegin,
    StepEnd,
    Reason,
    /// The collector has finished, and has counted what survived.
    Survival,
    Capacity,
    /// The tracer is about to log the collection, and has its reason and sizes.
    Report,
}

/// Finds the function for a step of marking by its log message. The text leaves out the start of
/// the tag `[IncrementalMarking]`, which Node 24 misspells.
pub fn unnamed_marking_step(binary: &Binary) -> Result<Found<'_>> {
    Ok(locate::users_of(binary, "ing] Step: origin").one()?.named("IncrementalMarking::Step"))
}

pub fn probe_marking_steps(planner: &mut Planner<Role>, step: &Result<Found>) {
    planner.optional_spans("marking steps", |planner| {
        let step = shared(step)?.as_symbol();
        planner.call(&step, Probe::edge(Role::StepBegin), Probe::edge(Role::StepEnd))
    });
}

pub fn state_limits(planner: &mut Planner<Role>) {
    planner.limit("the start of incremental marking, which marks the roots, is not shown");
    planner.limit("sweeping, and a wait for it, is shown only if it lies within a pause");
    planner.limit(PAUSE_AT_ATTACH);
}
