//! Which Java thread is behind a pause. The VM thread does the work, so its own stack says nothing.
//!
//! A thread that needs a collection hands the VM thread an operation, and waits. Its stack is taken
//! at the handover, and found again by the operation's address. ZGC and Shenandoah hand over their
//! operations from threads of their own, so there only a thread in `System.gc()` is known.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{probes::*, stack};
use crate::{
    hit::Hit,
    locate::{self, words::EnumNames},
    runtime::{
        pending::Pending,
        plan::{Planner, Probe},
        shared,
    },
    span::Span,
    stack::{Backtrace, Cause, Expr, Walk},
    value::argument,
};

/// The reason of a collection that the program asked for.
pub const SYSTEM_GC: &str = "System.gc()";
pub const NO_CAUSE: &str = "No GC";

/// The object with which a collector's thread brackets a cycle or a pause. It is given the cause.
const TRACER: [&str; 2] = [
    "_ZN23TraceMemoryManagerStatsC2EP15GCMemoryManagerN7GCCause5CauseE",
    "_ZN23TraceMemoryManagerStats10initializeEP15GCMemoryManagerN7GCCause5CauseE",
];

/// `sees_operations` says whether the VM thread's probes read each operation's address.
pub fn plan(planner: &mut Planner<Role>, release: Option<u32>, sees_operations: bool) {
    let (binary, wants) = (planner.binary, planner.wants);
    planner.limit(
        "G1's Remark and Cleanup, and automatic pauses of ZGC and Shenandoah, have no stack",
    );
    if !wants.requests() {
        return;
    }
    let handover = planner.attempt(|planner| {
        ensure!(sees_operations, super::STRIPPED);
        let handover = locate::symbol(binary, "_ZN8VMThread7executeEP12VM_Operation")
            .or_else(|_| locate::users_of(binary, "Installing VM operation").one())
            .or_else(|_| locate::users_of(binary, "Nested VM operation").one())
            .context("cannot find where a thread asks for a pause")?;
        let request = Probe::new(Role::Request).read(OPERATION, argument(0)).walked();
        planner.entry(&handover.as_symbol(), request)
    });
    let causes = planner.attempt(|planner| {
        shared(&handover)?;
        TRACER.into_iter().try_for_each(|name| {
            let tracer = binary.function_with_prefix(name).ok().context(super::STRIPPED)?;
            planner.entry(&tracer, Probe::new(Role::Driven).read(CAUSE, argument(2).int()))
        })
    });
    if let (Err(error), true) = (causes, release != Some(8)) {
        planner.warn(format!(
            "ZGC's and Shenandoah's pauses are not marked explicit, even for System.gc(): {error:#}"
        ));
    }
    planner.stacks(|planner| {
        handover?;
        let mut walk = Walk::new(locate::cpu(binary).abi());
        probe_system_gc(planner, &mut walk)?;
        stack::walker(walk, binary, release)
    });
}

/// Takes the stack of a thread in `System.gc()`, for ZGC and Shenandoah. With any other collector
/// the same stack is taken at the handover, so the walk here ends at once.
fn probe_system_gc(planner: &mut Planner<Role>, walk: &mut Walk) -> Result<()> {
    let binary = planner.binary;
    let options =
        Vec::from_iter(["UseZGC", "UseShenandoahGC"].iter().flat_map(|it| binary.symbol(it)));
    if options.is_empty() {
        return Ok(());
    }
    let system_gc = locate::symbol(binary, "JVM_GC")?;
    planner.entry(&system_gc.as_symbol(), Probe::new(Role::SystemGcBegin).walked())?;
    for exit in system_gc.own_exits()? {
        planner.instruction(
            "an exit of JVM_GC".into(),
            exit.address,
            Probe::new(Role::SystemGcEnd),
        )?;
    }
    let site = walk.register(walk.abi.instruction_pointer) - Expr::LoadAddress;
    walk.when(site.equals(system_gc.code.start), |walk| {
        let chosen = options.iter().map(|option| walk.global(option.address) & 0xff);
        let chosen = chosen.fold(Expr::from(0), |sum, option| sum + option);
        walk.finish_if(chosen.equals(0));
    });
    Ok(())
}

/// The thread that has asked for an operation.
#[derive(Clone, Default)]
pub struct Requester {
    pub backtrace: Option<Arc<Backtrace>>,
    tid: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Requesters {
    by_operation: Pending<u64, Requester>,
    in_system_gc: Pending<u32, Option<Arc<Backtrace>>>,
    /// The reason for what each of the collector's threads is now doing.
    reasons: Pending<u32, Option<String>>,
}

impl Requesters {
    pub fn add(&mut self, role: Role, hit: &Hit, causes: &EnumNames) {
        let (tid, backtrace) = (hit.tid(), hit.backtrace.clone());
        match (role, hit.get(OPERATION)) {
            (Role::Request, Some(operation)) => {
                self.by_operation.begin(operation, Requester { backtrace, tid: Some(tid) });
            }
            (Role::SystemGcBegin, _) => self.in_system_gc.begin(tid, backtrace),
            (Role::SystemGcEnd, _) => _ = self.in_system_gc.end(tid),
            (Role::Driven, _) => {
                self.reasons.begin(tid, causes.of(hit.get(CAUSE)).filter(|it| it != NO_CAUSE));
            }
            _ => {}
        }
    }

    /// Takes the hit at which the VM thread begins an operation.
    pub fn of_operation(&mut self, hit: &Hit) -> Option<Requester> {
        self.reasons.end(hit.tid());
        self.by_operation.end(hit.get(OPERATION)?)
    }

    /// A pause of ZGC or Shenandoah has no reason of its own. It gets that of the cycle for which
    /// it was requested, or in Java 11 the one that the VM thread gave during it.
    pub fn cause_of(&mut self, collection: &Span, requester: &Requester) -> Cause {
        let threads = requester.tid.into_iter().chain([collection.tid]);
        let mut driven = threads.filter_map(|tid| self.reasons.get(tid)?.clone());
        let reason = collection.facts.reason.clone().or_else(|| driven.next());
        let explicit = reason.map(|reason| reason == SYSTEM_GC);
        // Of several threads in `System.gc()`, the one that has waited longest is served first.
        let caller =
            || self.in_system_gc.values().next().filter(|_| explicit == Some(true))?.clone();
        Cause { backtrace: requester.backtrace.clone().or_else(caller), explicit }
    }
}
