//! The waits of one Java thread for the collector, while the others may run on.

use anyhow::{Result, ensure};

use super::probes::*;
use crate::{
    code::locate::Found,
    probe::{Begun, Cause, Hit, Label, Mark, OpenSpans, Planner, Probe, Value, argument},
    record::StallKind,
};

/// The functions in which a thread does nothing but wait. A build has only some of them.
const FUNCTIONS: [(&str, Wait); 8] = [
    ("_ZN14ZPageAllocator16alloc_page_stallE", Wait::ZgcAllocation),
    // Java 21 to 23 have two ZGCs, and this is the one without generations.
    ("_ZN14XPageAllocator16alloc_page_stallE", Wait::ZgcAllocation),
    ("_ZN23ShenandoahControlThread20handle_alloc_failureE", Wait::ShenandoahAllocation),
    ("_ZN20ShenandoahController20handle_alloc_failureE", Wait::ShenandoahAllocation),
    ("_ZN9GC_locker17stall_until_clearE", Wait::CriticalSections),
    ("_ZN8GCLocker17stall_until_clearE", Wait::CriticalSections),
    ("_ZN8GCLocker5blockE", Wait::CriticalSections),
    ("_ZN8GCLocker10enter_slowE", Wait::CriticalEntry),
];

/// ZGC's timer of a stall ends in these functions. It writes its log afterwards, which is not part
/// of the wait.
const ZGC_TIMER_ENDS: [&str; 2] =
    ["_ZNK18ZStatCriticalPhase12register_endE", "_ZNK18XStatCriticalPhase12register_endE"];

pub fn plan(planner: &mut Planner<Role>) {
    let binary = planner.binary;
    planner.optional_spans("stalls of single threads", |planner| {
        let mut found = Vec::new();
        for (name, wait) in FUNCTIONS {
            let Ok(function) = binary.function_with_prefix(name) else { continue };
            let begin = Probe::edge(Role::WaitBegin(wait)).walked();
            planner.own_call(
                &Found::of(binary, &function),
                begin,
                Probe::edge(Role::WaitEnd(wait)),
            )?;
            found.push(wait);
        }
        ensure!(!found.is_empty(), STRIPPED);
        for timer in ZGC_TIMER_ENDS.iter().flat_map(|name| binary.function_with_prefix(name)) {
            if found.contains(&Wait::ZgcAllocation) {
                planner.entry(&timer, Probe::edge(Role::WaitTimed))?;
            }
        }
        // A compiler may have inlined a function, or a later release renamed it.
        let lacks = |wait, heap| !found.contains(&wait) && binary.symbol(heap).is_ok();
        if lacks(Wait::ZgcAllocation, "_ZTV14ZCollectedHeap") && planner.attempt(zgc_timer).is_err()
        {
            planner.blind_spot("no allocation stalls of ZGC: ugc cannot find where a thread waits");
        }
        if lacks(Wait::ShenandoahAllocation, "_ZTV14ShenandoahHeap") {
            planner.blind_spot(
                "no allocation stalls of Shenandoah: ugc cannot find where a thread waits",
            );
        }
        Ok(())
    });
    planner.limit("Shenandoah's pacing, which delays threads that allocate fast, is not seen");
    planner.limit("ZGC's relocation stalls, and the barriers of any collector, are not seen");
    planner.limit("before Java 25, a wait to enter a JNI critical section is not seen");
    planner.limit("handshakes, which stop one thread at a time, are not seen");
}

/// In Java 11, the function that waits is also the one that allocates. So the probes go on the
/// timer that ZGC runs during any kind of stall, and check which kind it is.
fn zgc_timer(planner: &mut Planner<Role>) -> Result<()> {
    let (binary, wait) = (planner.binary, Wait::ZgcAllocation);
    let allocation = Value::address(binary.symbol("_ZL29ZCriticalPhaseAllocationStall")?.address);
    for (name, role) in [
        ("_ZNK18ZStatCriticalPhase14register_startE", Role::WaitBegin(wait)),
        (ZGC_TIMER_ENDS[0], Role::WaitEnd(wait)),
    ] {
        let probe = Probe::edge(role);
        let probe = if matches!(role, Role::WaitBegin(_)) { probe.walked() } else { probe };
        let probe = probe.read(PHASE, argument(0)).read(WANTED_PHASE, allocation.clone());
        planner.entry(&binary.function_with_prefix(name)?, probe)?;
    }
    Ok(())
}

impl Wait {
    fn kind(self) -> StallKind {
        match self {
            Self::ZgcAllocation | Self::ShenandoahAllocation => StallKind::Allocation,
            Self::CriticalSections | Self::CriticalEntry => StallKind::GcLocker,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::ZgcAllocation => "waiting for ZGC to free memory",
            Self::ShenandoahAllocation => "waiting for Shenandoah to free memory",
            Self::CriticalSections => "waiting for JNI critical sections to end",
            Self::CriticalEntry => "waiting to enter a JNI critical section",
        }
    }
}

struct Waiting {
    wait: Wait,
    cause: Cause,
    /// When ZGC's timer for this wait ended, and the stack pointer then.
    timed_at: Option<(Mark, u64)>,
}

impl Begun for Waiting {
    fn label(&self) -> Option<Label> {
        Some(Label::of_thread(self.wait.description()))
    }
}

pub fn begin(wait: Wait, hit: &Hit, spans: &mut OpenSpans) {
    if is_wanted(hit) {
        let cause = Cause { backtrace: hit.backtrace.clone(), explicit: None };
        spans.begin(hit.thread(), hit.mark, Waiting { wait, cause, timed_at: None });
    }
}

/// The thread may meet a relocation stall, whose timer ends in the same function, both during its
/// wait and while it logs that. Such a call is deeper in the stack than the wait's own.
pub fn stop_timer(hit: &Hit, spans: &mut OpenSpans) {
    if let Some(waiting) = spans.get::<Waiting>(hit.thread())
        && waiting.timed_at.is_none_or(|(_, earlier)| earlier <= hit.stack_pointer)
    {
        waiting.timed_at = Some((hit.mark, hit.stack_pointer));
    }
}

pub fn end(wait: Wait, hit: &Hit, spans: &mut OpenSpans) {
    let what = wait.description();
    if is_wanted(hit)
        && let Some(waiting) = spans.end::<Waiting>(hit.thread(), hit, Label::of_thread(what))
    {
        let end = waiting.timed_at.map_or(hit.mark, |(mark, _)| mark);
        spans.report(waiting.begin.stall_until(&end, wait.kind(), what).caused_by(&waiting.cause));
    }
}

/// Whether the hit is of the phase that its probe is meant for. A probe that serves only one kind
/// of wait reads neither field, so they are equal there too.
fn is_wanted(hit: &Hit) -> bool {
    hit.get(PHASE) == hit.get(WANTED_PHASE)
}
