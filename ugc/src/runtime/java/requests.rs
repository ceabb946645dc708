//! Which Java thread is behind a pause. The VM thread does the work, so its own stack says nothing.
//!
//! A thread that needs a collection hands the VM thread an operation, and waits. Its stack is taken
//! at the handover, and found again by the operation's address. ZGC and Shenandoah hand over their
//! operations from threads of their own, so there only a thread in `System.gc()` is known.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{
    direct_memory::{self, DIRECT_MEMORY},
    probes::*,
    stack,
};
use crate::{
    binary::Binary,
    code::locate::{self, strings::EnumNames},
    probe::{
        ANY_THREAD, Begun, Cause, Hit, OpenSpans, Planner, Probe, Span, argument, reuse,
        stack::{Backtrace, Expr, Walk},
    },
    record::Fact,
};

/// The reason of a collection that the program asked for.
pub const SYSTEM_GC: &str = "System.gc()";
pub const NO_CAUSE: &str = "No GC";
const SYSTEM_GC_FUNCTION: &str = "JVM_GC";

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
    let sees_shortages = direct_memory::plan(planner);
    let is_caller_wanted = sees_shortages || (wants.stacks && !driven_options(binary).is_empty());
    let system_gc = if is_caller_wanted { planner.attempt(probe_system_gc) } else { Ok(()) };
    if sees_shortages && system_gc.is_ok() {
        planner.provides(&[Fact::AskedFor]);
    } else if wants.facts {
        planner
            .limit("only its stack tells the JDK's System.gc() for direct memory from any other");
    }
    if !wants.requests() {
        return;
    }
    let handover = planner.attempt(|planner| {
        ensure!(sees_operations, STRIPPED);
        let handover = locate::symbol(binary, "_ZN8VMThread7executeEP12VM_Operation")
            .or_else(|_| locate::users_of(binary, "Installing VM operation").one())
            .or_else(|_| locate::users_of(binary, "Nested VM operation").one())
            .context("cannot find where a thread asks for a pause")?;
        let request = Probe::new(Role::Request).read(OPERATION, argument(0)).walked();
        planner.entry(&handover, request)
    });
    let causes = planner.attempt(|planner| {
        reuse(&handover)?;
        TRACER.into_iter().try_for_each(|name| {
            let tracer = binary.function_with_prefix(name).ok().context(STRIPPED)?;
            planner.entry(&tracer, Probe::new(Role::Driven).read(CAUSE, argument(2).int()))
        })
    });
    if let Err(error) = causes
        && release != Some(8)
    {
        planner.warn(format!(
            "ZGC's and Shenandoah's pauses are not marked explicit, even for System.gc(): {error:#}"
        ));
    }
    planner.stacks(|_| {
        handover?;
        system_gc?;
        let mut walk = Walk::new(locate::abi(binary));
        if is_caller_wanted {
            skip_needless_walk(binary, &mut walk)?;
        }
        stack::walker(walk, binary, release)
    });
}

fn probe_system_gc(planner: &mut Planner<Role>) -> Result<()> {
    let system_gc = locate::symbol(planner.binary, SYSTEM_GC_FUNCTION)?;
    planner.entry_from_outside(&system_gc, Probe::new(Role::SystemGcBegin).walked())?;
    planner.own_exits(&system_gc, Probe::new(Role::SystemGcEnd))
}

/// The addresses of the options that choose a collector whose own threads ask for its pauses.
fn driven_options(binary: &Binary) -> Vec<u64> {
    let options = ["UseZGC", "UseShenandoahGC"].into_iter().flat_map(|it| binary.symbol(it));
    options.map(|option| option.address).collect()
}

/// Only ZGC and Shenandoah need the stack of a thread in `System.gc()`. With any other collector the
/// same stack is taken at the handover, so the walk here ends at once.
fn skip_needless_walk(binary: &Binary, walk: &mut Walk) -> Result<()> {
    let site = walk.register(walk.abi.instruction_pointer) - Expr::LoadAddress;
    walk.when(site.equals(locate::symbol(binary, SYSTEM_GC_FUNCTION)?.code.start), |walk| {
        let chosen = driven_options(binary).into_iter().map(|option| walk.global(option) & 0xff);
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

/// Its key is the operation's address.
impl Begun for Requester {}

/// A thread in `System.gc()`.
struct InSystemGc {
    backtrace: Option<Arc<Backtrace>>,
    lacks_direct_memory: bool,
}

impl Begun for InSystemGc {}

/// The reason for what one of the collector's threads is now doing.
struct ThreadCause(Option<String>);

impl Begun for ThreadCause {}

pub fn add(role: Role, hit: &Hit, causes: &EnumNames, spans: &mut OpenSpans) {
    let (thread, now, backtrace) = (hit.thread(), hit.mark, hit.backtrace.clone());
    match (role, hit.get(OPERATION)) {
        (Role::Request, Some(operation)) => {
            let requester = Requester { backtrace, tid: Some(hit.tid()) };
            spans.begin((ANY_THREAD, operation), now, requester);
        }
        (Role::SystemGcBegin, _) => {
            let lacks_direct_memory = direct_memory::is_lacking(hit, spans);
            spans.begin(thread, now, InSystemGc { backtrace, lacks_direct_memory });
        }
        (Role::SystemGcEnd, _) => _ = spans.take::<InSystemGc>(thread),
        (Role::Driven, _) => {
            spans.begin(
                thread,
                now,
                ThreadCause(causes.of(hit.get(CAUSE)).filter(|it| it != NO_CAUSE)),
            );
        }
        _ => {}
    }
}

/// Takes the hit at which the VM thread begins an operation.
pub fn requester_at(hit: &Hit, spans: &mut OpenSpans) -> Option<Requester> {
    spans.take::<ThreadCause>(hit.thread());
    Some(spans.take((ANY_THREAD, hit.get(OPERATION)?))?.state)
}

/// Finds the cause of `collection`, and notes it there.
///
/// A pause of ZGC or Shenandoah has no reason of its own. It gets that of the cycle for which it
/// was requested, or in Java 11 the one that the VM thread gave during it.
pub fn explain(collection: &mut Span, requester: &Requester, spans: &mut OpenSpans) -> Cause {
    let mut threads = requester.tid.into_iter().chain([collection.tid]);
    let of_thread = || threads.find_map(|tid| spans.get::<ThreadCause>((tid, 0))?.0.clone());
    let explicit = collection.facts.reason.clone().or_else(of_thread).map(|it| it == SYSTEM_GC);
    // Of several threads in `System.gc()`, the one that has waited longest is served first.
    let callers = spans.all::<InSystemGc>().filter(|_| explicit == Some(true));
    let caller = callers.min_by_key(|caller| caller.begin.time).map(|caller| &caller.state);
    let backtrace = requester.backtrace.clone().or_else(|| caller?.backtrace.clone());
    let (cause, facts) = (Cause { backtrace, explicit }, &mut collection.facts);
    cause.describe(facts);
    if caller.is_some_and(|it| it.lacks_direct_memory) || direct_memory::is_in_stack(facts) {
        facts.asked_for = Some(DIRECT_MEMORY.into());
    }
    cause
}
