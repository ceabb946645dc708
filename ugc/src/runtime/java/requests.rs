//! Which Java thread is behind a pause. The VM thread does the work, so its own stack says nothing.
//!
//! A thread that needs a collection hands the VM thread an operation, and waits. Its stack is taken
//! at the handover, and found again by the operation's address. ZGC and Shenandoah hand over their
//! operations from threads of their own, so there only a thread in `System.gc()` is known.

use std::sync::Arc;

use anyhow::Context;

use super::{probes::*, stack};
use crate::{
    arch::argument,
    hit::Hit,
    locate,
    runtime::{
        pending::Pending,
        plan::{Planner, Probe},
    },
    span::Span,
    stack::{Backtrace, Cause},
};

/// The reason of a collection that the program asked for.
pub const SYSTEM_GC: &str = "System.gc()";

pub fn plan(planner: &mut Planner<Role>, release: Option<u32>) {
    let binary = planner.binary;
    planner.limit(
        "an automatic pause of ZGC or Shenandoah, and G1's Remark and Cleanup, have no stack",
    );
    planner.stacks(|planner| {
        let walker = stack::walker(binary, release)?;
        let handover = locate::symbol(binary, "_ZN8VMThread7executeEP12VM_Operation")
            .or_else(|_| locate::users_of(binary, "Installing VM operation").one())
            .or_else(|_| locate::users_of(binary, "Nested VM operation").one())
            .context("cannot find where a thread asks for a pause")?;
        let request = Probe::new(Role::Request).read(OPERATION, argument(0)).walked();
        planner.entry(&handover.as_symbol(), request)?;

        let system_gc = locate::symbol(binary, "JVM_GC")?;
        planner.entry(&system_gc.as_symbol(), Probe::new(Role::SystemGcBegin).walked())?;
        for exit in system_gc.own_exits()? {
            planner.instruction(
                "an exit of JVM_GC".into(),
                exit.address,
                Probe::new(Role::SystemGcEnd),
            )?;
        }
        Ok(walker)
    });
}

#[derive(Clone, Default)]
pub struct Requesters {
    by_operation: Pending<u64, Option<Arc<Backtrace>>>,
    in_system_gc: Pending<u32, Option<Arc<Backtrace>>>,
}

impl Requesters {
    pub fn add(&mut self, role: Role, hit: &Hit) {
        match (role, hit.get(OPERATION)) {
            (Role::Request, Some(operation)) => {
                self.by_operation.begin(operation, hit.backtrace.clone())
            }
            (Role::SystemGcBegin, _) => self.in_system_gc.begin(hit.tid(), hit.backtrace.clone()),
            (Role::SystemGcEnd, _) => _ = self.in_system_gc.end(hit.tid()),
            _ => {}
        }
    }

    /// The stack of the thread that asked for the operation which begins at `hit`.
    pub fn of_operation(&mut self, hit: &Hit) -> Option<Arc<Backtrace>> {
        self.by_operation.end(hit.get(OPERATION)?)?
    }

    /// What caused `collection`, whose operation was asked for at `requester`. Of several threads in
    /// `System.gc()`, the one that has waited longest is served first.
    pub fn cause_of(&self, collection: &Span, requester: Option<Arc<Backtrace>>) -> Cause {
        let explicit = collection.facts.reason.as_ref().map(|reason| reason == SYSTEM_GC);
        let caller =
            || self.in_system_gc.values().next().filter(|_| explicit == Some(true))?.clone();
        Cause { backtrace: requester.or_else(caller), explicit }
    }
}
