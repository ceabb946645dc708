//! CPython. All its collections go through one function, with a USDT probe near each end.

mod advice;
mod collector;
mod debug_offsets;
mod figures;
mod main_interpreter;
mod meanings;
mod memory;
mod pairing;
mod probes;
mod settings;
mod stack;
mod state;
mod threshold;

use anyhow::{Context, Result, bail, ensure};

use self::{
    debug_offsets::is_free_threaded, main_interpreter::MainInterpreter, pairing::Collections,
    probes::*, state::GcState,
};
use super::Runtime;
use crate::{
    binary::{Binary, Symbol},
    code::{
        arch::Parameter,
        locate::{self, Found, strings::major_minor},
    },
    probe::{
        Plan, Planner, Probe, REFERENCE_COUNTING, Requests, Route, Value, Wants, argument,
        stripped_build,
    },
    record::Fact,
    tuning::Meanings,
};

pub struct Python;

impl Runtime for Python {
    fn language(&self) -> &'static str {
        "python"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines("PyGC_Collect") || binary.has_usdt("python", "gc__start")
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libpython"]
    }

    fn meanings(&self) -> &'static Meanings {
        &meanings::MEANINGS
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let version = version(binary);
        let release = version.as_deref().and_then(major_minor);
        let mut planner = Planner::new(binary, wants);
        planner.provides(&[Fact::CollectedObjects]);
        planner.limit(REFERENCE_COUNTING);
        let main = release.context("its version is unknown");
        let main = main.and_then(|release| MainInterpreter::locate(binary, release));
        planner.pause_flag(main.as_ref().ok().map(MainInterpreter::pause_flag));
        planner.own_count(|_| Ok(main?.own_count()));

        // The USDT probes give no reason, and the first releases of 3.14 never fire them.
        let prefers_calls = release.is_some_and(|r| r >= (3, 14) || (r == (3, 13) && wants.facts));
        let by_calls = |planner: &mut Planner<Role>| calls(planner, release);
        let route = match binary.has_usdt("python", "gc__start") {
            true if prefers_calls => planner.attempt(by_calls).or_else(|_| usdt(&mut planner)),
            true => usdt(&mut planner),
            false => by_calls(&mut planner),
        }?;
        if route == Route::Usdt || release < Some((3, 13)) {
            planner.limit("the time in gc.callbacks is not shown");
        }
        planner.config(|binary| settings::reader(binary, release));
        planner.exhaustion_in("MemoryError", || locate::symbol(binary, "PyErr_NoMemory"), None);
        let requests = planner.explicit(requests);
        planner.stacks(|_| {
            stack::walker(binary, release.context("its version is unknown")?, route != Route::Usdt)
        });
        let collections = Collections::new(is_free_threaded(binary), requests);
        Ok(planner.finish(route, version, collections))
    }
}

/// Probes the two functions by which a program asks for a collection. From 3.13 the reason `manual`
/// tells nearly the same without them.
fn requests(planner: &mut Planner<Role>) -> Result<Requests> {
    /// In a `PyMethodDef`, in `Include/methodobject.h`: from `ml_doc` to `ml_meth`.
    const FUNCTION_FROM_DOCUMENTATION: i64 = -16;
    let binary = planner.binary;
    let in_module =
        locate::listed_with(binary, "collect($module, /, generation", FUNCTION_FROM_DOCUMENTATION)?;
    let in_module = in_module.one()?.named("gc.collect");
    let in_c_api = locate::symbol(binary, "PyGC_Collect")?;
    planner.entry(&in_module, Probe::new(Role::Asked))?;
    planner.entry_from_outside(&in_c_api, Requests::from_outside(Probe::new(Role::Asked)))?;
    // `PyGC_Collect` may end with a tail call of the collector. The request must stay open then, so
    // only its real returns get a probe.
    let returns = in_c_api.own_exits()?.into_iter().filter(|exit| exit.has_result);
    for exit in in_module.own_exits()?.into_iter().chain(returns) {
        planner.instruction("the end of a request", exit.address, Probe::new(Role::Answered))?;
    }
    Ok(Requests::probed_in(binary))
}

fn version(binary: &Binary) -> Option<String> {
    if let Ok(symbol) = binary.symbol("Py_Version") {
        let [_, micro, minor, major] = binary.value_at::<[u8; 4]>(symbol.address)?;
        return Some(format!("{major}.{minor}.{micro}"));
    }
    let formats_it = binary.symbol("Py_GetVersion").ok()?.range();
    locate::strings_in(binary, &formats_it)
        .find(|text| text.starts_with("2.") || text.starts_with("3."))
}

fn usdt(planner: &mut Planner<Role>) -> Result<Route> {
    let binary = planner.binary;
    let ends: Vec<u64> = binary.usdt_sites("python", "gc__done").map(|end| end.address).collect();
    planner.usdt("python", "gc__start", |operands| {
        let start = Probe::edge(Role::Start).read(GENERATION, operands.get(0));
        start.anchored_inside(binary, operands.site, &ends).walked()
    })?;
    planner.usdt("python", "gc__done", |operands| {
        Probe::edge(Role::Done).read(COLLECTED, operands.get(0))
    })?;
    planner.provides(&[Fact::Kind, Fact::Generation]);
    Ok(Route::Usdt)
}

fn calls(planner: &mut Planner<Role>, release: Option<(u32, u32)>) -> Result<Route> {
    let binary = planner.binary;
    let release = release.context("no USDT probe python:gc__start, and its version is unknown")?;
    let (route, collectors) = match collector::named(binary, release) {
        Some(collectors) => (Route::Symbols, collectors),
        None => (Route::Code, collector::unnamed(binary, release).map_err(stripped_build)?),
    };
    let collectors: Vec<Symbol> = collectors.iter().map(Found::as_symbol).collect();

    if release >= (3, 13) {
        counted_calls(planner, &collectors, release)?;
        return Ok(route);
    }
    for collector in &collectors {
        // If the compiler specialised a clone for a constant generation, that is the oldest:
        // callers pass no other constant.
        let code = locate::decode(binary, &collector.range())?;
        let generation = match (0..2).find(|&n| code.parameter(n) == Some(Parameter::Int)) {
            Some(n) => argument(n).int(),
            None if !collector.keeps_arguments() => Value::constant(OLDEST_GENERATION as i64),
            None => bail!("{} takes no generation", collector.name),
        };
        let entry = Probe::edge(Role::Enter).read(GENERATION, generation).anchored().walked();
        let exit = Probe::edge(Role::Return).read(COLLECTED, Value::RETURNED);
        planner.call(collector, entry, exit)?;
    }
    planner.provides(&[Fact::Kind, Fact::Generation]);
    Ok(route)
}

/// From 3.13 the collector chooses the generation itself, and may refuse the call. The counts
/// behind `gc.get_stats()` tell what it did.
fn counted_calls(
    planner: &mut Planner<Role>,
    collectors: &[Symbol],
    release: (u32, u32),
) -> Result<()> {
    let state = GcState::locate(planner.binary, release)
        .context("without USDT probes, ugc cannot tell which calls of its collector do collect")?;
    let finalizing = debug_offsets::finalizing(planner.binary).ok();
    for collector in collectors {
        ensure!(collector.keeps_arguments(), "the arguments of {} are unknown", collector.name);
        let entry = Probe::edge(Role::EnterCounted).read(REASON, argument(2).int());
        // With the GIL, the `collecting` flag at entry always shows whether the call will be
        // refused, so the generation asked for can stand in when no count rises.
        let entry = state
            .read(entry, argument(0))
            .read(GENERATION, state.has_gil.then(|| argument(1).int()));
        let exit = Probe::edge(Role::ReturnCounted).read(COLLECTED, Value::RETURNED);
        let exit = state.read(exit, Value::KEPT).read(IS_FINALIZING, finalizing.clone());
        planner.call(collector, entry.keeping(argument(0)).anchored().walked(), exit)?;
    }
    planner.provides(&[Fact::Kind, Fact::Generation, Fact::Reason]);
    Ok(())
}
