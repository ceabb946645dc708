//! Node. Most builds export or name the functions of V8 that [`super::v8`] pairs.

mod advice;
mod count;
mod functions;
mod heap;
mod memory;
mod nursery;
mod platform;
mod settings;

use anyhow::{Context, Result, ensure};

use self::functions::{Functions, Sizes, TRACER_HEAP, internal};
use super::{
    Runtime, bun, deno,
    v8::{self, *},
};
use crate::probe::Concurrency;
use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::{Plan, Planner, Probe, Route, Tripwire, Value, Wants, Workers, argument, reuse},
    record::{Fact, Heap},
    tuning::Meanings,
};

const NURSERY_CAPACITY_GETTER: &str = "_ZNK2v88internal17SemiSpaceNewSpace13TotalCapacityEv";
/// The major version of V8 in Node 22. For a later one, ugc checks in the code that `GCType` is
/// numbered the same.
const LAST_KNOWN_V8: u32 = 12;

const MEANINGS: Meanings = Meanings {
    memory: memory::MEMORY,
    reasons: &v8::reasons(TO_COLLECT_LESS),
    diagnose: advice::diagnose,
    heap_limit_setting: Some(settings::MAX_OLD_SPACE),
    to_collect_less: TO_COLLECT_LESS,
    ..v8::MEANINGS
};
const TO_COLLECT_LESS: &str = "Give V8's heap more room, with --max-semi-space-size for scavenges \
                               or --max-old-space-size for major collections, or allocate less";

pub struct Node;

impl Runtime for Node {
    fn language(&self) -> &'static str {
        "node"
    }

    /// Bun and Deno load Node's add-ons, and export the same function for those.
    fn recognises(&self, binary: &Binary) -> bool {
        let is_imitation = || bun::is_in(binary) || deno::is_in(binary);
        (binary.defines("node_module_register") && !is_imitation())
            || binary.has_usdt("node", "gc__start")
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libnode"]
    }

    fn workers(&self) -> Option<Workers> {
        Some(Workers::named(&["V8Worker", "node-V8Worker"]).with(Concurrency::Shared))
    }

    fn heap_of(&self, tid: u32) -> Heap {
        Heap::OfThread(tid)
    }

    fn meanings(&self) -> &'static Meanings {
        &MEANINGS
    }

    /// The function that copies has a section to itself, so that it is not among the code that it
    /// moves. Node calls it before it sets up V8, and only under `--use-largepages`.
    fn tripwire(&self, binary: &Binary) -> Result<Option<Tripwire>> {
        let Some(copying_function) = binary.section("lpstub") else { return Ok(None) };
        let flag = binary.symbol("_ZN4node11per_process14v8_initializedE").ok();
        Tripwire::new(binary, copying_function.address, &[], flag.map(|it| it.address)).map(Some)
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let major = binary.symbol("_ZN2v88internal7Version6major_E").ok();
        let major = major.and_then(|symbol| binary.value_at(symbol.address));
        let mut planner = Planner::new(binary, wants);
        planner.provides(&[Fact::Kind, Fact::Generation]);
        v8::state_limits(&mut planner);

        let named = || Functions::named(binary, wants.facts);
        let route = match binary.has_usdt("node", "gc__start") {
            true if wants.facts => {
                planner.attempt(|it| calls(it, &named()?, major)).or_else(|_| usdt(&mut planner))
            }
            true => usdt(&mut planner),
            false => {
                let functions = named().or_else(|_| Functions::unnamed(binary, wants.facts))?;
                calls(&mut planner, &functions, major)
            }
        }?;
        let pauses = Pauses::new(major, route != Route::Usdt, wants.concurrent);
        let version = if wants.facts { version(binary) } else { None };
        planner.config(|binary| settings::reader(binary, version.as_deref()));
        let handler = || locate::symbol(binary, "_ZN4node15OOMErrorHandlerE");
        planner.exhaustion_in("FATAL ERROR", handler, Some(argument(0)));
        Ok(planner.finish(route, version, pauses))
    }
}

/// Reads the version from the structure that `napi_get_node_version` returns.
fn version(binary: &Binary) -> Option<String> {
    /// In `napi_node_version`, in `src/node_api_types.h`. It follows the three numbers.
    const RELEASE: u64 = 16;
    let code = binary.symbol("napi_get_node_version").ok()?.range();
    locate::referenced_addresses(binary, &code).ok()?.into_iter().find_map(|address| {
        let [major, minor, patch] = binary.value_at::<[u32; 3]>(address)?;
        let release = binary.literal_at(binary.pointer_at(address.wrapping_add(RELEASE))?)?;
        (release == "node").then(|| format!("{major}.{minor}.{patch}"))
    })
}

fn usdt(planner: &mut Planner<Role>) -> Result<Route> {
    planner.usdt("node", "gc__start", |operands| {
        Probe::edge(Role::Prologue).read(GC_TYPE, operands.get(0))
    })?;
    planner.usdt("node", "gc__done", |operands| {
        Probe::edge(Role::Epilogue).read(GC_TYPE, operands.get(0))
    })?;
    planner.limit("the steps of incremental marking are not shown");
    Ok(Route::Usdt)
}

fn calls(planner: &mut Planner<Role>, functions: &Functions, major: Option<u32>) -> Result<Route> {
    let [begin, end] = &functions.pause;
    planner.entry(begin, Probe::edge(Role::Begin))?;
    let mut ended = Probe::edge(Role::End);
    if let Ok(Sizes { heap, .. }) = functions.sizes {
        ended = ended
            .read(HEAP_BEFORE, argument(0).load(heap.start_object_size))
            .read(HEAP_AFTER, argument(0).load(heap.end_object_size));
    }
    planner.entry(end, ended)?;
    let mut collector = Probe::new(Role::Collector).read(COLLECTOR, argument(1).byte());
    if planner.wants.facts
        && let Some(total) = heap::external_memory(planner.binary)
    {
        collector = collector.read(EXTERNAL, argument(0).load(total));
        planner.provides(&[Fact::External]);
    }
    planner.entry(&functions.collector, collector)?;
    planner.own_count(|binary| count::own_count(binary, &functions.collector));

    let callbacks = planner.optional_spans("weak callback pauses", |planner| {
        let callbacks = reuse(&functions.callbacks)?;
        ensure!(
            major.is_some_and(|major| major <= LAST_KNOWN_V8)
                || callbacks.weak_type(planner.binary) == Some(v8::weak_callbacks_type(major)),
            "its V8 numbers the types of callback in a way that ugc does not know"
        );
        probe_callbacks(planner, [&callbacks.prologue, &callbacks.epilogue], argument(1).int())?;
        Ok(callbacks)
    });
    planner.optional_spans("incremental mark pauses", |planner| {
        let gc_type = v8::incremental_marking_type(major);
        let callbacks = callbacks.context("they are timed by the same callbacks as weak ones")?;
        match callbacks.copies_for_marking(planner.binary, gc_type)? {
            Some(copies) => {
                probe_callbacks(planner, copies.each_ref(), Value::constant(gc_type as i64))
            }
            None => Ok(()),
        }
    });
    v8::probe_marking_steps(planner, &functions.marking_step);
    if planner.wants.facts {
        planner.optional(&[Fact::Reason, Fact::Explicit], |planner| {
            let scope = reuse(&functions.reason_scope)?;
            planner.entry(scope, Probe::new(Role::Reason).read(REASON, argument(3)))
        });
        let facts = [
            Fact::HeapBefore,
            Fact::HeapAfter,
            Fact::NurseryUsed,
            Fact::Promoted,
            Fact::PromotionRate,
        ];
        planner.optional(&facts, |planner| survival(planner, reuse(&functions.sizes)?));
        if let Err(error) = planner.attempt(|planner| capacity(planner, functions)) {
            planner.warn(format!("no capacity of the nursery: {error:#}"));
        }
    }
    Ok(functions.route)
}

fn probe_callbacks(planner: &mut Planner<Role>, both: [&Found; 2], gc_type: Value) -> Result<()> {
    let mut both = both.into_iter().zip([Role::Prologue, Role::Epilogue]);
    both.try_for_each(|(it, role)| {
        planner.entry(it, Probe::edge(role).read(GC_TYPE, gc_type.clone()))
    })
}

fn survival(planner: &mut Planner<Role>, sizes: &Sizes) -> Result<()> {
    let field = |offset| argument(0).load(TRACER_HEAP).load(offset);
    let probe = Probe::new(Role::Survival)
        .read(PROMOTED, field(sizes.survival.promoted_objects_size))
        .read(PROMOTED_PERCENT, field(sizes.survival.promotion_ratio))
        .read(SURVIVED, field(sizes.survival.surviving_object_size))
        .read(SURVIVED_PERCENT, field(sizes.survival.surviving_rate));
    planner.entry(&sizes.safepoint_end, probe)
}

fn capacity(planner: &mut Planner<Role>, functions: &Functions) -> Result<()> {
    let (binary, probe) = (planner.binary, Probe::new(Role::Capacity));
    if let Ok(getter) = binary.symbol(NURSERY_CAPACITY_GETTER) {
        return planner.exits(&getter, probe.read(NURSERY_CAPACITY, Value::RETURNED));
    }
    ensure!(functions.route != Route::Code, "this build has no symbol for its getter");
    // Before Node 20 that getter is inlined. `NewSpaceCapacity` loads the same field, so its code
    // shows where that is.
    let loads = internal(binary, "4Heap16NewSpaceCapacityEv")?.decode()?.loads();
    let capacity = loads.get(1).and_then(|load| Some(load.structure.clone()?.load(load.offset)));
    let capacity = capacity.context("Heap::NewSpaceCapacity reads no field")?;
    planner.entry(&functions.collector, probe.read(NURSERY_CAPACITY, capacity))
}
