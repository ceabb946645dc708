//! HotSpot. This module chooses the probes; [`pairing`] pairs their hits.

mod manager;
mod operation;
mod pairing;
mod probes;
mod purpose;
mod safepoints;
#[cfg(test)]
mod tests;
mod waits;

use std::{collections::HashMap, sync::Arc};

use anyhow::{Error, Result, ensure};

use self::{
    pairing::{Names, Pauses},
    probes::*,
};
use super::{
    INSTALL_SYMBOLS, Runtime, Wants, major_minor,
    plan::{Operands, Plan, Planner, Probe, Route},
};
use crate::{
    arch::argument,
    binary::Binary,
    locate::words::{self, EnumNames},
    record::Fact,
    value::Value,
};

/// The releases in which the offsets below are known to hold. No table in the JVM exports them.
const KNOWN_RELEASES: std::ops::RangeInclusive<u32> = 8..=25;
const LAST_WITH_CMS: u32 = 13;
/// Before Java 10, a manager's name comes from a virtual function, and cannot be read from a field.
const FIRST_WITH_MANAGER_NAME: u32 = 10;
const MANAGER_NAME_OFFSET: i32 = 96;
const POOL_NAME_OFFSET: i32 = 8;
/// Used, committed and maximum, in a `MemoryUsage`.
const USAGE_OFFSETS: [i32; 3] = [8, 16, 24];
const HEAP_SUMMARY_USED_OFFSET: i32 = 32;

/// A prefix, because later JDKs add parameters. Argument 6, `allMemoryPoolsAffected`, is true for
/// G1's mixed pauses.
const MANAGER_END: &str = "_ZN15GCMemoryManager6gc_endEbbbbN7GCCause5CauseEb";
const CAUSE_TO_STRING: &str = "_ZN7GCCause9to_stringENS_5CauseE";
/// G1 calls this for each region of a humongous object that it frees. The function that frees the
/// region has a symbol too, but may be inlined where it matters.
const CLEAR_HUMONGOUS: [&str; 2] =
    ["_ZN12G1HeapRegion15clear_humongousEv", "_ZN10HeapRegion15clear_humongousEv"];
/// G1's, that of the other collectors, and the same in Java 8.
const EVACUATION_FAILED: [&str; 3] = [
    "_ZN11G1NewTracer24report_evacuation_failedE",
    "_ZNK13YoungGCTracer23report_promotion_failedE",
    "_ZN13YoungGCTracer23report_promotion_failedE",
];
const STRIPPED: &str = "this libjvm is stripped, and ugc has found no debug symbols for it";
const POOLS_OUTSIDE_HEAP: [&str; 3] = ["CodeHeapPool", "MetaspacePool", "CompressedKlassSpacePool"];

/// The facts that follow from the sizes of the pools.
const POOL_FACTS: [Fact; 5] =
    [Fact::Pools, Fact::NurseryCapacity, Fact::NurseryUsed, Fact::Promoted, Fact::PromotionRate];

pub struct Java;

impl Runtime for Java {
    fn language(&self) -> &'static str {
        "java"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines("gHotSpotVMStructs") || binary.has_usdt("hotspot", "gc__begin")
    }

    fn has_workers(&self) -> bool {
        true
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let has_usdt = binary.has_usdt("hotspot", "gc__begin");
        let version = version(binary);
        let release = version.as_deref().and_then(major_minor).map(|(major, _)| major);
        let names = Names { operations: operation_names(binary), ..Names::default() };
        let known = match release {
            Some(release) if KNOWN_RELEASES.contains(&release) => Ok(release),
            None if names.operations.is_empty() => Err(STRIPPED),
            _ => Err("ugc knows where they are only in Java 8 to 25"),
        };
        let mut jvm = Jvm { planner: Planner::new(binary, wants), known, names };

        // The managers' USDT probes fire once for each pool, and each hit would sample the
        // scheduler's counters. Their functions are entered once for each collection.
        let prefers_symbols = wants.samples
            && jvm.has_manager_names()
            && binary.function_with_prefix(MANAGER_END).is_ok();
        let route = if has_usdt && !prefers_symbols {
            jvm.usdt()?
        } else {
            jvm.symbols().map_err(|error| {
                anyhow::anyhow!("no USDT probe hotspot:gc__begin, and {error:#}: {INSTALL_SYMBOLS}")
            })?
        };
        jvm.facts(route);
        safepoints::plan(&mut jvm.planner, &jvm.names.operations);
        waits::plan(&mut jvm.planner);
        Ok(jvm.planner.finish(route, version, Pauses::new(Arc::new(jvm.names), wants)))
    }
}

fn version(binary: &Binary) -> Option<String> {
    let release = words::returned_by(binary, "_ZN19Abstract_VM_Version10vm_releaseEv")?;
    // Up to Java 8 HotSpot had versions of its own: 25.472-b08 is that of 8u472.
    match major_minor(&release)? {
        (hotspot @ 24..=25, update) if release.starts_with(&format!("{hotspot}.{update}-b")) => {
            Some(format!("{}u{update}", hotspot - 17))
        }
        _ => release.split(['+', '-']).next().map(str::to_owned),
    }
}

struct Jvm<'a> {
    planner: Planner<'a, Role>,
    /// The release if it is one of [`KNOWN_RELEASES`], and else why no offset can be trusted.
    known: Result<u32, &'static str>,
    names: Names,
}

impl Jvm<'_> {
    fn has_manager_names(&self) -> bool {
        self.known.is_ok_and(|release| release >= FIRST_WITH_MANAGER_NAME)
    }

    /// How to make the probes at the ends of a VM operation. They sample the scheduler's counters
    /// only in builds where an operation may have no gc span, and so be the pause itself.
    fn operation_probe(&self) -> fn(Role) -> Probe<Role> {
        let has_usdt = self.planner.binary.has_usdt("hotspot", "gc__begin");
        if self.known == Ok(8) || !has_usdt { Probe::edge } else { Probe::new }
    }

    /// Java 11's ZGC asks GCLocker only inside its gc span, so the end of that reads the answer.
    fn gc_end_probe(&self) -> Probe<Role> {
        let global = |name| {
            let symbol =
                (self.known == Ok(11)).then(|| self.planner.binary.symbol(name).ok())??;
            Some(Value::address(symbol.address).load(0))
        };
        Probe::edge(Role::GcEnd)
            .read(NEEDS_GC, global("_ZN8GCLocker9_needs_gcE").map(Value::byte))
            .read(HAS_CRITICAL_THREADS, global("_ZN8GCLocker15_jni_lock_countE").map(Value::int))
    }

    fn usdt(&mut self) -> Result<Route> {
        let (operation, gc_end) = (self.operation_probe(), self.gc_end_probe());
        let planner = &mut self.planner;
        let with_class = safepoints::with_current_operation(planner.binary);
        planner.usdt("hotspot", "vmops__begin", |operands| {
            with_class(operation(Role::OperationBegin)).read(OPERATION_NAME, operands.get(0))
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

    fn symbols(&mut self) -> Result<Route> {
        let (binary, has_names, known) =
            (self.planner.binary, self.has_manager_names(), self.known);
        let (operation, gc_end) = (self.operation_probe(), self.gc_end_probe());
        let planner = &mut self.planner;
        let begin = operation(Role::OperationBegin)
            .read(VTABLE, argument(0).load(0))
            .read(LOAD_ADDRESS, Value::address(0));
        planner.call(
            &binary.symbol("_ZN12VM_Operation8evaluateEv")?,
            begin,
            safepoints::with_current_operation(binary)(operation(Role::OperationEnd)),
        )?;

        let begin = binary.symbol("_ZN15VM_GC_Operation15notify_gc_beginEb")?;
        let end = binary.symbol("_ZN15VM_GC_Operation13notify_gc_endEv")?;
        ensure!(
            begin.address != end.address,
            "the linker has merged notify_gc_begin and notify_gc_end"
        );
        planner.entry(&begin, Probe::edge(Role::GcBegin))?;
        planner.entry(&end, gc_end)?;

        let name = planner.optional(&[Fact::Kind, Fact::Generation], |_| {
            ensure!(
                has_names,
                "without USDT probes, ugc can name collectors only in Java 10 to 25"
            );
            Ok(argument(0).load(MANAGER_NAME_OFFSET))
        });
        let begin = Probe::edge(Role::ManagerBegin)
            .read(MANAGER_NAME, name.unwrap_or(Value::UNREADABLE))
            .read(MANAGER, argument(0))
            .read(RECORDS_POOLS, argument(2).byte());
        planner.entry(&binary.symbol("_ZN15GCMemoryManager8gc_beginEbbb")?, begin)?;
        planner.entry(
            &binary.function_with_prefix(MANAGER_END)?,
            manager_end(Probe::edge(Role::ManagerEnd)),
        )?;

        if planner.wants.pools || planner.wants.heap {
            planner.optional(&POOL_FACTS, |planner| {
                known.map_err(Error::msg).and_then(|_| pools(planner))
            });
        }
        Ok(Route::Symbols)
    }

    /// Adds the facts that need symbols on either route. Builds with USDT probes keep their symbols
    /// too.
    fn facts(&mut self, route: Route) {
        let Self { planner, known, names } = self;
        let (binary, wants) = (planner.binary, planner.wants);
        planner.limit(
            "ZGC's and Shenandoah's pauses, and G1's Remark and Cleanup, have no heap sizes",
        );
        if wants.heap {
            planner.optional(&[Fact::HeapBefore, Fact::HeapAfter], |planner| {
                known.map_err(Error::msg)?;
                let summary = binary.symbol(
                    "_ZNK8GCTracer22report_gc_heap_summaryEN6GCWhen4TypeERK13GCHeapSummary",
                )?;
                let probe = Probe::new(Role::HeapSummary)
                    .read(IS_AFTER, argument(1).int())
                    .read(HEAP_USED, argument(2).load(HEAP_SUMMARY_USED_OFFSET))
                    .read(TRACER, argument(0));
                planner.entry(&summary, probe)?;
                // Without G1 there is no such function, and no need for it.
                let retire = binary
                    .function_with_prefix("_ZN15G1CollectedHeap27retire_mutator_alloc_regionE");
                retire.iter().try_for_each(|retire| {
                    planner.entry(
                        retire,
                        Probe::new(Role::RegionRetired).read(REGION_BYTES, argument(2)),
                    )
                })
            });
        }
        if wants.facts {
            planner.optional(&[Fact::Reason], |planner| {
                ensure!(*known != Err(STRIPPED), STRIPPED);
                if route == Route::Usdt {
                    planner.entry(
                        &binary.function_with_prefix(MANAGER_END)?,
                        manager_end(Probe::new(Role::Cause)),
                    )?;
                }
                names.causes = EnumNames::read(binary, &binary.symbol(CAUSE_TO_STRING)?, "System.gc()")?;
                Ok(())
            });
            let clear = CLEAR_HUMONGOUS.iter().find_map(|name| binary.symbol(name).ok());
            names.sees_humongous_frees = clear.is_some_and(|clear| {
                planner.entry(&clear, Probe::new(Role::HumongousFreed)).is_ok()
            });
            let failures = planner.optional(&[Fact::EvacuationFailed], |planner| {
                ensure!(*known != Err(STRIPPED), STRIPPED);
                let [of_g1, of_others, in_java_8] =
                    EVACUATION_FAILED.map(|name| binary.function_with_prefix(name));
                [of_g1?, in_java_8.or(of_others)?].iter().try_for_each(|report| {
                    planner.entry(report, Probe::new(Role::EvacuationFailed))
                })
            });
            names.sees_evacuation_failures = failures.is_some();
        }
        if wants.concurrent {
            planner.optional_spans("G1's concurrent cycles", |planner| {
                ensure!(*known != Err(STRIPPED), STRIPPED);
                g1_cycles(planner)
            });
            if known.is_ok_and(|release| release <= LAST_WITH_CMS) {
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

/// A manager asks each pool for its usage, before and after a collection.
fn pools(planner: &mut Planner<Role>) -> Result<()> {
    let binary = planner.binary;
    let mut getters: Vec<_> =
        binary.symbols().filter(|s| s.name.ends_with("Pool16get_memory_usageEv")).collect();
    // Most pools are outside the heap, and each one that is probed adds two single-stepped uprobes
    // to a pause. So they are probed only if their rows are shown.
    if !planner.wants.pools {
        getters.retain(|getter| !POOLS_OUTSIDE_HEAP.iter().any(|pool| getter.name.contains(pool)));
    }
    getters.sort_by_key(|getter| getter.address);
    getters.dedup_by_key(|getter| getter.address);
    ensure!(!getters.is_empty(), "no symbol MemoryPool::get_memory_usage");
    for getter in getters {
        // The result is a structure, so its address is argument 0, and `this` argument 1.
        let [used, committed, max] = USAGE_OFFSETS.map(|offset| Value::RETURNED.load(offset));
        let usage = Probe::new(Role::PoolUsage)
            .read(POOL_NAME, Value::KEPT.load(POOL_NAME_OFFSET))
            .read(POOL_USED, used)
            .read(POOL_COMMITTED, committed)
            .read(POOL_MAX, max);
        planner.call(&getter, Probe::new(Role::PoolAsked).keeping(1), usage)?;
    }
    Ok(())
}

/// Probes G1's concurrent cycles. Every other concurrent collector reports its cycles through a
/// memory manager.
fn g1_cycles(planner: &mut Planner<Role>) -> Result<()> {
    for (role, names) in [
        (
            Role::CycleBegin,
            [
                "_ZN16G1ConcurrentMark22concurrent_cycle_startE",
                "_ZN15G1CollectedHeap31register_concurrent_cycle_startE",
            ],
        ),
        (
            Role::CycleEnd,
            [
                "_ZN16G1ConcurrentMark20concurrent_cycle_endE",
                "_ZN15G1CollectedHeap29register_concurrent_cycle_endE",
            ],
        ),
    ] {
        let [current, in_java_8] = names.map(|name| planner.binary.function_with_prefix(name));
        planner.entry(&in_java_8.or(current)?, Probe::new(role))?;
    }
    Ok(())
}

/// The names of the VM operations, by the vtable pointer that their objects start with.
fn operation_names(binary: &Binary) -> HashMap<u64, String> {
    const VTABLE_HEADER: u64 = 16;
    let named = binary.symbols_with_prefix("_ZTV").into_iter().filter_map(|vtable| {
        let class = vtable.name["_ZTV".len()..].trim_start_matches(|c: char| c.is_ascii_digit());
        Some((vtable.address.wrapping_add(VTABLE_HEADER), class.strip_prefix("VM_")?.to_owned()))
    });
    named.collect()
}
