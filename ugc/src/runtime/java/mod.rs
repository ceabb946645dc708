//! HotSpot. This module chooses the probes; [`pairing`] pairs their hits.

mod classes;
mod count;
mod diagnosis;
mod direct_memory;
mod flags;
mod functions;
mod heap;
mod manager;
mod meanings;
mod memory;
mod offsets;
mod operation;
mod pairing;
mod pools;
mod probes;
mod purpose;
mod reasons;
mod requests;
mod safepoints;
mod settings;
mod stack;
mod stops;
mod structs;
#[cfg(test)]
mod tests;
mod version;
mod waits;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use self::{
    functions::{CAUSE_TO_STRING, EVALUATE, Functions, MANAGER_END},
    offsets::Offsets,
    pairing::Pauses,
    probes::*,
    stops::Stops,
};
use super::Runtime;
use crate::probe::Concurrency;
use crate::{
    binary::Binary,
    code::locate::{
        self,
        strings::{EnumNames, major_minor},
    },
    probe::{
        Operands, Plan, Planner, Probe, Route, Value, Wants, Workers, argument, reuse,
        stripped_build,
    },
    record::Fact,
    tuning::Meanings,
};

const LAST_WITH_CMS: u32 = 13;
/// G1 calls this for each region of a humongous object that it frees. The function that frees the
/// region has a symbol too, but may be inlined where it matters.
const CLEAR_HUMONGOUS: [&str; 2] =
    ["_ZN12G1HeapRegion15clear_humongousEv", "_ZN10HeapRegion15clear_humongousEv"];
/// The functions that report a failed evacuation: G1's, that of the other collectors, and the
/// latter's name in Java 8.
const EVACUATION_FAILED: [&str; 3] = [
    "_ZN11G1NewTracer24report_evacuation_failedE",
    "_ZNK13YoungGCTracer23report_promotion_failedE",
    "_ZN13YoungGCTracer23report_promotion_failedE",
];
/// The facts that follow from the sizes of the pools.
const POOL_FACTS: [Fact; 5] =
    [Fact::Pools, Fact::NurseryCapacity, Fact::NurseryUsed, Fact::Promoted, Fact::PromotionRate];

/// It runs every pause, and is Serial's only worker. It also runs the stops that are not GC.
const VM_THREAD: &str = "VM Thread";
/// How the names of the collectors' threads begin.
const WORKER_NAMES: &[&str] = &[
    VM_THREAD,
    "GC Thread#",
    "ParGC Thread#",
    "GC task thread#",
    "Gang worker#",
    "CMS ",
    "G1 ",
    "Shenandoah ",
    "Safepoint Clean",
    "RuntimeWorker#",
    "XDirector",
    "XDriver",
    "XUnmapper",
    "XWorker",
    "ZDirector",
    "ZDriver",
    "ZUnmapper",
    "ZWorker",
];

pub struct Java;

impl Runtime for Java {
    fn language(&self) -> &'static str {
        "java"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines("gHotSpotVMStructs") || binary.has_usdt("hotspot", "gc__begin")
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libjvm", "libjli"]
    }

    fn workers(&self) -> Option<Workers> {
        Some(Workers::named(WORKER_NAMES).with(Concurrency::Dedicated { except: &[VM_THREAD] }))
    }

    fn meanings(&self) -> &'static Meanings {
        &meanings::MEANINGS
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let has_usdt = binary.has_usdt("hotspot", "gc__begin");
        let is_stripped = binary.symbol(EVALUATE).is_err();
        let version = version::read(binary);
        let release = version.as_deref().and_then(major_minor).map(|(major, _)| major);
        let offsets = Offsets { binary, release };

        let (operations, functions, stops) = if is_stripped && !has_usdt {
            let classes = classes::unnamed(binary).map_err(stripped_build)?;
            let functions = Functions::unnamed(binary, &classes).map_err(stripped_build)?;
            (classes, Some(functions), Stops::unnamed(binary))
        } else {
            // The managers' USDT probes fire once for each pool, and each hit would sample the
            // scheduler's counters. Their functions are entered once for each collection.
            let prefers_symbols = wants.samples && !is_stripped && offsets.manager_name().is_ok();
            let functions = match (has_usdt, prefers_symbols) {
                (false, _) => Some(Functions::named(binary)?),
                (true, true) => Functions::named(binary).ok(),
                (true, false) => None,
            };
            (classes::named(binary), functions, Stops::named(binary))
        };

        let info = JvmInfo { operations, ..JvmInfo::default() };
        let mut jvm =
            Jvm { planner: Planner::new(binary, wants), offsets, is_stripped, stops, info };
        let route = match &functions {
            Some(functions) => jvm.calls(functions),
            None => jvm.usdt(),
        }?;
        jvm.facts(functions.as_ref());
        jvm.stops.plan(&mut jvm.planner, &jvm.info.operations);
        waits::plan(&mut jvm.planner);
        let sees_operations = functions.is_some() || jvm.stops.current_operation().is_some();
        requests::plan(&mut jvm.planner, release, sees_operations);
        jvm.planner.config(settings::reader);
        jvm.planner.own_count(count::own_count);
        let report = || functions::out_of_memory_report(binary);
        jvm.planner.exhaustion_in("OutOfMemoryError", report, Some(argument(0)));
        Ok(jvm.planner.finish(route, version, Pauses::new(Arc::new(jvm.info), wants)))
    }
}

struct Jvm<'a> {
    planner: Planner<'a, Role>,
    offsets: Offsets<'a>,
    is_stripped: bool,
    stops: Stops<'a>,
    info: JvmInfo,
}

impl Jvm<'_> {
    /// How to make the probes at the ends of a VM operation. They sample the scheduler's counters
    /// only in builds where an operation may have no gc span, and so be the pause itself.
    fn operation_probe(&self) -> fn(Role) -> Probe<Role> {
        let has_usdt = self.planner.binary.has_usdt("hotspot", "gc__begin");
        if self.offsets.release == Some(8) || !has_usdt { Probe::edge } else { Probe::new }
    }

    /// In Java 11, ZGC checks GCLocker inside its gc span, and may then cancel the pause. So the
    /// end of the span reads GCLocker's state.
    fn gc_end_probe(&self) -> Probe<Role> {
        let probe = Probe::edge(Role::GcEnd);
        if self.offsets.release != Some(11) {
            return probe;
        }
        let global = |name| Some(Value::global(self.planner.binary.symbol(name).ok()?.address));
        probe
            .read(NEEDS_GC, global("_ZN8GCLocker9_needs_gcE").map(Value::byte))
            .read(HAS_CRITICAL_THREADS, global("_ZN8GCLocker15_jni_lock_countE").map(Value::int))
    }

    fn usdt(&mut self) -> Result<Route> {
        let (operation, gc_end) = (self.operation_probe(), self.gc_end_probe());
        let Self { planner, stops, .. } = self;
        let address = stops.current_operation().filter(|_| planner.wants.requests());
        planner.usdt("hotspot", "vmops__begin", |operands| {
            stops
                .with_current_operation(operation(Role::OperationBegin))
                .read(OPERATION_NAME, operands.get(0))
                .read(OPERATION, address.clone())
        })?;
        planner.usdt("hotspot", "vmops__end", |operands| {
            operation(Role::OperationEnd).read(OPERATION_NAME, operands.get(0))
        })?;
        planner.usdt("hotspot", "gc__begin", |_| Probe::edge(Role::GcBegin))?;
        planner.usdt("hotspot", "gc__end", |_| gc_end.clone())?;
        let pool = |role, operands: &Operands| {
            Probe::edge(role)
                .read(MANAGER_NAME, operands.get(0))
                .read(POOL_NAME, operands.get(2))
                .read(POOL_USED, operands.get(5))
                .read(POOL_COMMITTED, operands.get(6))
                .read(POOL_MAX, operands.get(7))
        };
        planner
            .usdt("hotspot", "mem__pool__gc__begin", |operands| pool(Role::PoolBefore, operands))?;
        planner
            .usdt("hotspot", "mem__pool__gc__end", |operands| pool(Role::PoolAfter, operands))?;
        planner.provides(&[Fact::Kind, Fact::Generation]);
        planner.provides(&POOL_FACTS);
        Ok(Route::Usdt)
    }

    fn calls(&mut self, functions: &Functions) -> Result<Route> {
        let (operation, gc_end) = (self.operation_probe(), self.gc_end_probe());
        let Self { planner, offsets, stops, .. } = self;
        let begin = operation(Role::OperationBegin)
            .read(OPERATION, planner.wants.requests().then(|| argument(0)))
            .read(VTABLE, argument(0).load(0))
            .with_load_address();
        let end = stops.with_current_operation(operation(Role::OperationEnd));
        planner.call(&functions.evaluate, begin, end)?;

        // Without USDT probes these two are a lone `ret`. HotSpot rewrites return addresses, so it
        // never runs with a shadow stack.
        planner
            .direct_entries(functions.gc_span.each_ref(), [Probe::edge(Role::GcBegin), gc_end])?;

        let name = planner.optional(&[Fact::Kind, Fact::Generation], |_| offsets.manager_name());
        let manager_begin = Probe::edge(Role::ManagerBegin)
            .read(MANAGER_NAME, name.map_or(Value::UNREADABLE, |name| argument(0).load(name)))
            .read(MANAGER, argument(0))
            .read(RECORDS_POOLS, argument(2).byte());
        let manager_end = manager_end(Probe::edge(Role::ManagerEnd));
        let wants_pools = planner.wants.pools || planner.wants.heap;
        for (function, probe) in functions.manager_span.iter().zip([manager_begin, manager_end]) {
            let probe = if wants_pools { probe.keeping(argument(0)) } else { probe };
            planner.entry(function, probe)?;
        }
        if wants_pools {
            planner.optional(&POOL_FACTS, |it| pools::plan(it, &functions.manager_span, *offsets));
        }
        Ok(functions.route)
    }

    /// Adds the facts that no USDT probe passes. Most of them need symbols, which builds with USDT
    /// probes keep too.
    fn facts(&mut self, functions: Option<&Functions>) {
        let Self { planner, offsets, is_stripped, info, .. } = self;
        let (binary, wants) = (planner.binary, planner.wants);
        planner.limit(
            "ZGC's and Shenandoah's pauses, and G1's Remark and Cleanup, have no heap sizes",
        );
        if *is_stripped && offsets.release == Some(11) {
            planner.limit("a pause of ZGC that GCLocker cancels is taken for a collection");
        }
        if wants.heap && *is_stripped {
            // The other collectors' pools add up to their heap.
            planner.warn(format!("no heap for G1: {STRIPPED}"));
        } else if wants.heap {
            planner.optional(&[Fact::HeapBefore, Fact::HeapAfter], |it| heap::plan(it, *offsets));
        }
        if wants.facts {
            planner.optional(&[Fact::Reason, Fact::Explicit], |planner| {
                let to_string = match functions {
                    Some(functions) => reuse(&functions.cause_to_string)?.clone(),
                    None => {
                        let symbol = |name| locate::symbol(binary, name);
                        let [end, to_string] = if *is_stripped {
                            functions::unnamed_cause_functions(binary).context(STRIPPED)?
                        } else {
                            [symbol(MANAGER_END)?, symbol(CAUSE_TO_STRING)?]
                        };
                        planner.entry(&end, manager_end(Probe::new(Role::Cause)))?;
                        to_string
                    }
                };
                info.causes = EnumNames::read(binary, &to_string.as_symbol(), requests::SYSTEM_GC)?;
                Ok(())
            });
            let clear = CLEAR_HUMONGOUS.iter().find_map(|name| binary.symbol(name).ok());
            info.sees_humongous_frees = clear.is_some_and(|clear| {
                planner.entry(&clear, Probe::new(Role::HumongousFreed)).is_ok()
            });
            let failures = planner.optional(&[Fact::EvacuationFailed], |planner| {
                ensure!(!*is_stripped, STRIPPED);
                let [of_g1, of_others, in_java_8] =
                    EVACUATION_FAILED.map(|name| binary.function_with_prefix(name));
                [of_g1?, in_java_8.or(of_others)?].iter().try_for_each(|report| {
                    planner.entry(report, Probe::new(Role::EvacuationFailed))
                })
            });
            info.sees_evacuation_failures = failures.is_some();
        }
        if wants.concurrent {
            planner.optional_spans("G1's concurrent cycles", |planner| {
                ensure!(!*is_stripped, STRIPPED);
                g1_cycles(planner)
            });
            if offsets.release.is_some_and(|release| release <= LAST_WITH_CMS) {
                planner.limit("a CMS cycle that a full collection cuts short has no row");
            }
        }
    }
}

fn manager_end(probe: Probe<Role>) -> Probe<Role> {
    probe
        .read(MANAGER, argument(0))
        .read(RECORDS_POOLS, argument(1).byte())
        .read(CAUSE, argument(5).int())
        .read(ALL_POOLS_AFFECTED, argument(6).byte())
}

/// Probes G1's concurrent cycles. Every other concurrent collector reports its cycles through a
/// memory manager.
fn g1_cycles(planner: &mut Planner<Role>) -> Result<()> {
    const BEGIN: [&str; 2] = [
        "_ZN16G1ConcurrentMark22concurrent_cycle_startE",
        "_ZN15G1CollectedHeap31register_concurrent_cycle_startE",
    ];
    const END: [&str; 2] = [
        "_ZN16G1ConcurrentMark20concurrent_cycle_endE",
        "_ZN15G1CollectedHeap29register_concurrent_cycle_endE",
    ];
    for (role, names) in [(Role::CycleBegin, BEGIN), (Role::CycleEnd, END)] {
        let [current, in_java_8] = names.map(|name| planner.binary.function_with_prefix(name));
        planner.entry(&in_java_8.or(current)?, Probe::new(role))?;
    }
    Ok(())
}
