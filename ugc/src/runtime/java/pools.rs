//! Probes the sizes of the memory pools, where no USDT probe passes them. A manager asks each pool
//! for its usage, before and after a collection.

use anyhow::{Result, ensure};

use super::{
    functions::Functions,
    layout::{self, Layout},
    probes::*,
};
use crate::{
    locate::Found,
    runtime::plan::{Planner, Probe, Route},
    value::Value,
};

const OUTSIDE_HEAP: [&str; 3] = ["CodeHeapPool", "MetaspacePool", "CompressedKlassSpacePool"];

pub fn plan(planner: &mut Planner<Role>, functions: &Functions, layout: Layout) -> Result<()> {
    // A probe keeps one register for the return, and that must be the address of the result.
    let (result, pool) = planner.abi().result_address_and_object();
    let name = pool.load(layout.pool_name(&functions.manager_span[0])?);
    let asked = Probe::new(Role::PoolAsked).read(POOL_NAME, name).keeping(result);
    let [used, committed, max] = layout::USAGE.map(|offset| Value::KEPT.load(offset));
    let usage = Probe::new(Role::PoolUsage)
        .read(RESULT, Value::RETURNED)
        .read(POOL_USED, used)
        .read(POOL_COMMITTED, committed)
        .read(POOL_MAX, max);
    match functions.route {
        Route::Code => around_calls(planner, &functions.manager_span, [asked, usage]),
        _ => in_getters(planner, [asked, usage]),
    }
}

fn in_getters(planner: &mut Planner<Role>, [asked, usage]: [Probe<Role>; 2]) -> Result<()> {
    let binary = planner.binary;
    let mut getters: Vec<_> =
        binary.symbols().filter(|s| s.name.ends_with("Pool16get_memory_usageEv")).collect();
    // Most pools are outside the heap, and each one that is probed adds two single-stepped uprobes
    // to a pause. So they are probed only if their rows are shown.
    if !planner.wants.pools {
        getters.retain(|getter| !OUTSIDE_HEAP.iter().any(|pool| getter.name.contains(pool)));
    }
    getters.sort_by_key(|getter| getter.address);
    getters.dedup_by_key(|getter| getter.address);
    ensure!(!getters.is_empty(), "no symbol MemoryPool::get_memory_usage");
    getters.iter().try_for_each(|getter| planner.call(getter, asked.clone(), usage.clone()))
}

/// The getters have no mark of their own, but they are the only virtual method that a manager
/// calls.
fn around_calls(
    planner: &mut Planner<Role>,
    askers: &[Found; 2],
    [asked, usage]: [Probe<Role>; 2],
) -> Result<()> {
    let mut slots = Vec::new();
    for asker in askers {
        let code = asker.decode()?;
        let calls = code.virtual_calls();
        let is_plain = !calls.is_empty()
            && code.jumps().all(|(_, target)| calls.iter().all(|call| call.returns_to != target));
        ensure!(is_plain, "{asker} asks the pools in a way that ugc does not know");
        for call in calls {
            slots.push(call.slot);
            planner.instruction(format!("a call in {asker}"), call.address, asked.clone())?;
            planner.instruction(format!("a return to {asker}"), call.returns_to, usage.clone())?;
        }
    }
    slots.dedup();
    ensure!(slots.len() == 1, "a manager calls several virtual methods");
    Ok(())
}
