//! Finds the phases of JavaScriptCore's collector, which have no symbols in Bun.
//! `Heap::runCurrentPhase` is a switch that calls one function for each phase, and the source
//! forbids the compiler to inline those.

use anyhow::{Result, bail, ensure};

use crate::{
    binary::Binary,
    code::{
        arch::{Statement, Use},
        locate::{self, Found},
    },
};

/// The values of `CollectorPhase`, in `Source/JavaScriptCore/heap/CollectorPhase.h`.
const BEGIN: usize = 1;
const FIXPOINT: usize = 2;
pub const CONCURRENT: usize = 3;
const RELOOP: usize = 4;
const END: usize = 5;

/// In `Heap`, in `heap/Heap.h` there: how far `m_nextPhase` lies after `m_currentPhase`.
const NEXT_AFTER_CURRENT: i32 = 1;

/// How many calls lie between the switch and the function that logs a collection's kind: two, or
/// one if the compiler has inlined that function into the begin phase.
const MAX_CALLS_FROM_BEGIN: usize = 2;

pub struct Phases<'a> {
    /// The world has just been stopped when one of these is entered.
    pub begin: Found<'a>,
    pub reloop: Found<'a>,
    /// These two may let it run again, by a call of `change`, which is `finishChangingPhase`.
    pub fixpoint: Found<'a>,
    pub end: Found<'a>,
    change: Found<'a>,
    /// The offset in the heap of the byte that says to which phase it is changing.
    pub next_phase: i32,
}

impl<'a> Phases<'a> {
    pub fn find(binary: &'a Binary) -> Result<Self> {
        let mut function = locate::users_of_whole(binary, "EdenCollection, ").one()?;
        for _ in 0..MAX_CALLS_FROM_BEGIN {
            let caller = function.callers().one()?;
            if let Some((callees, phase)) = dispatch(&caller, &function) {
                return Self::called_by(&caller.named("Heap::runCurrentPhase"), callees, phase);
            }
            function = caller;
        }
        bail!("no switch over the collector's phases leads to {function}")
    }

    fn called_by(runner: &Found<'a>, callees: [u64; END + 1], phase: i32) -> Result<Self> {
        let find = |phase: usize, name| {
            let is_it = |it: &Found| it.code.start == callees[phase];
            runner.callees().that(&format!("is {name}"), is_it).one().map(|it| it.named(name))
        };
        let fixpoint = find(FIXPOINT, "Heap::runFixpointPhase")?;
        let end = find(END, "Heap::runEndPhase")?;
        let reloop = find(RELOOP, "Heap::runReloopPhase")?;
        let next_phase = phase.wrapping_add(NEXT_AFTER_CURRENT);
        let uses_phases = |it: &Found| it.uses_fields(&[phase, next_phase]);
        let shared = runner.callees().that("the fixpoint phase calls", |it| fixpoint.calls(it));
        let shared = shared.that("uses the current phase and the next", uses_phases);
        // `finishChangingPhase` calls a check that passes these tests too, unless it is inlined.
        let both = shared.clone().between(1..=2)?;
        let is_outer = |it: &Found| !both.iter().any(|other| other.calls(it));
        let change = shared.that("the other does not call", is_outer).one()?;
        Ok(Self {
            begin: find(BEGIN, "Heap::runBeginPhase")?,
            reloop,
            fixpoint,
            end,
            change: change.named("Heap::finishChangingPhase"),
            next_phase,
        })
    }

    /// Where `phase` changes to the next: the address of each call, and that of the instruction
    /// to which it returns.
    pub fn changes_in(&self, phase: &Found) -> Result<Vec<(u64, Option<u64>)>> {
        let code = phase.decode()?;
        let calls =
            code.uses(Use::Branch).into_iter().filter(|&(_, to)| to == self.change.code.start);
        let calls = Vec::from_iter(calls.map(|(at, _)| (at, code.return_address_of(at))));
        ensure!(!calls.is_empty(), "{phase} does not call {}", self.change);
        Ok(calls)
    }
}

/// If `runner` is the switch whose first phase is `begin`: the function that it calls for each
/// phase, and the offset in the heap of the current phase.
fn dispatch(runner: &Found, begin: &Found) -> Option<([u64; END + 1], i32)> {
    let code = runner.decode().ok()?;
    let [switch] = &code.switches()[..] else { return None };
    let first_call = |&case: &u64| {
        code.statements_from(case).find_map(|statement| match statement {
            Statement::Call { function } => Some(function),
            _ => None,
        })
    };
    let callees: Vec<u64> = switch.cases.iter().map(first_call).collect::<Option<_>>()?;
    (callees.get(BEGIN) == Some(&begin.code.start))
        .then_some((callees.try_into().ok()?, switch.field?))
}
