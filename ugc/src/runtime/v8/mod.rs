//! What Node and Deno share. V8's tracer brackets every pause, and each worker thread has a heap of
//! its own.

mod pairing;
mod probes;
mod reasons;

use anyhow::Result;

use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::{PAUSE_AT_ATTACH, Planner, Probe, reuse},
    tuning::Meanings,
};

pub use self::{
    pairing::{Pauses, incremental_marking_type, weak_callbacks_type},
    probes::*,
    reasons::{EXTERNAL_MEMORY, FULL_SPACE, MARKING_DONE, reasons},
};

/// A pause in the marking for a major collection. It has no reason, and no sizes.
pub const MARKING_PAUSE: &str = "incremental mark";

pub const MEANINGS: Meanings = Meanings {
    // V8 gives this reason to a collection that the program asks for with `gc()`.
    explicit_reasons: &["testing"],
    auxiliary_pauses: &[MARKING_PAUSE, "weak callbacks"],
    stalls_are_work: true,
    ..Meanings::NONE
};

/// Finds the function for a step of marking by its log message. The text leaves out the start of
/// the tag `[IncrementalMarking]`, which Node 24 misspells.
pub fn unnamed_marking_step(binary: &Binary) -> Result<Found<'_>> {
    Ok(locate::users_of(binary, "ing] Step: origin").one()?.named("IncrementalMarking::Step"))
}

pub fn probe_marking_steps(planner: &mut Planner<Role>, step: &Result<Found>) {
    planner.optional_spans("marking steps", |planner| {
        planner.call(reuse(step)?, Probe::edge(Role::StepBegin), Probe::edge(Role::StepEnd))
    });
}

pub fn state_limits(planner: &mut Planner<Role>) {
    planner.limit("the start of incremental marking, which marks the roots, is not shown");
    planner.limit("sweeping, and a wait for it, is shown only if it lies within a pause");
    planner.limit(PAUSE_AT_ATTACH);
}
