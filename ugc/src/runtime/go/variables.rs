//! Finds the runtime's variables, which have no symbols in a stripped build, by the code that uses
//! them. An address counts only if two different functions agree on it.

use anyhow::{Context, Result, bail, ensure};

use super::{GC_START, MARK_TERMINATION, Role, functions::Functions};
use crate::{
    code::{arch::Landmark, locate},
    probe::{Planner, Value},
    record::Fact,
};

const ASSIST: &str = "runtime.gcAssistAlloc1";
const WORKER: &str = "runtime.gcBgMarkWorker";
const WORKER_STOP: &str = "runtime.(*gcControllerState).markWorkerStop";
const WORKER_STOP_IN_1_18: &str = "runtime.(*gcControllerState).logWorkTime";

/// Each is `None` if the output does not want it, or if it cannot be found in this build.
#[derive(Default)]
pub(super) struct Variables {
    pub cycle: Option<Value>,
    pub heap: Option<[Value; 2]>,
    pub assist: Option<Value>,
    pub background: Option<[Value; 2]>,
}

impl Variables {
    /// Warns of each that is wanted and missing.
    pub fn find(planner: &mut Planner<Role>, functions: &Functions) -> Self {
        use Fact::{Assist, BackgroundMark, Cycle, HeapAfter, HeapBefore};
        if !planner.wants.facts {
            return Self::default();
        }
        Self {
            cycle: planner.optional(&[Cycle], |_| cycle_number(functions)),
            heap: planner.optional(&[HeapBefore, HeapAfter], |_| heap_sizes(functions)),
            assist: planner.optional(&[Assist], |_| assist_time(functions)),
            background: planner.optional(&[BackgroundMark], |_| background_times(functions)),
        }
    }
}

/// Finds `work.cycles`. It is the first global that `gcStart` uses after `clearpools`, and
/// `gcTrigger.test` reads it too. Before Go 1.19, that is inlined elsewhere in `gcStart`.
fn cycle_number(functions: &Functions) -> Result<Value> {
    let start = functions.table.function(GC_START)?;
    let between = functions.call(&start, "runtime.clearpools")?
        ..functions.call(&start, "runtime.(*gcControllerState).startCycle")?;
    let inlined = |_| {
        let around = [start.address..between.start, between.end..start.range().end];
        let [before, after] =
            around.map(|code| locate::referenced_addresses(functions.binary, &code));
        anyhow::Ok([before?, after?].concat())
    };
    let tested = functions.globals_of("runtime.gcTrigger.test").or_else(inlined)?;
    // It may be the second: on arm64 an atomic addition first reads a flag of the CPU's features.
    let used = locate::referenced_addresses(functions.binary, &between)?;
    match used.into_iter().take(2).find(|global| tested.contains(global)) {
        Some(cycles) => Ok(Value::address(cycles).load(0).unsigned()),
        None => bail!("{GC_START} counts cycles in a way that ugc does not know"),
    }
}

/// Finds the last two of the three sizes that `gctrace` prints: the heap when marking ended, and
/// the bytes that were marked. The three are adjacent in memory, and the first two are both copied
/// from the size of the live heap.
fn heap_sizes(functions: &Functions) -> Result<[Value; 2]> {
    let unknown = || format!("{MARK_TERMINATION} keeps its sizes in a way that ugc does not know");
    let termination = functions.table.function(MARK_TERMINATION)?;
    let &(live, before) = functions.copies(&termination)?.first().with_context(unknown)?;
    let (at_start, after) = (before.wrapping_sub(8), before.wrapping_add(8));

    let sets_first =
        functions.copies(&functions.table.function(GC_START)?)?.contains(&(live, at_start));
    let mut later = functions
        .closures(MARK_TERMINATION)
        .into_iter()
        .flat_map(|f| functions.copies(&f))
        .flatten();
    ensure!(sets_first && later.any(|(_, to)| to == after), unknown());
    Ok([before, after].map(|size| Value::address(size).load(0)))
}

/// Finds `gcController.assistTime`, the nanoseconds of this cycle's mark assists.
fn assist_time(functions: &Functions) -> Result<Value> {
    let [assist, ..] = mark_times(functions)?;
    Ok(Value::address(assist).load(0))
}

/// Finds the nanoseconds for which this cycle's dedicated and fractional workers have marked.
/// Those of idle workers are left out, as they are of Go's own share of CPU time.
fn background_times(functions: &Functions) -> Result<[Value; 2]> {
    let [_, dedicated, fractional, idle] = mark_times(functions)?;
    let totals = atomic_totals(functions, WORKER)?;
    // From Go 1.18 a worker leaves those additions to a method of the controller.
    if ![dedicated, fractional, idle].iter().all(|time| totals.contains(time)) {
        check_worker_stop(functions, [dedicated, fractional, idle])?;
    }
    Ok([dedicated, fractional].map(|time| Value::address(time).load(0)))
}

fn check_worker_stop(functions: &Functions, [dedicated, fractional, idle]: [u64; 3]) -> Result<()> {
    let unknown = || format!("{WORKER_STOP} counts its time in a way that ugc does not know");
    let table = &functions.table;
    let stop = table.function(WORKER_STOP_IN_1_18).or_else(|_| table.function(WORKER_STOP))?;
    let fields = functions.find(&stop, |found| match found {
        Landmark::AtomicAddToField { offset } => Some(offset),
        _ => None,
    })?;
    // The second of its additions counts workers, and not time.
    let [first, _, second, third] = fields[..] else { bail!(unknown()) };
    let controller = dedicated.wrapping_sub(first);
    let added_to = [second, third].map(|offset| controller.wrapping_add(offset));
    let is_called_on_it = functions.globals_of(WORKER)?.contains(&controller);
    ensure!(is_called_on_it && added_to == [fractional, idle], unknown());
    Ok(())
}

/// The globals of 64 bits to which the function called `name` adds.
fn atomic_totals(functions: &Functions, name: &str) -> Result<Vec<u64>> {
    functions.find(&functions.table.function(name)?, |found| match found {
        Landmark::AtomicAdd { total } => Some(total),
        _ => None,
    })
}

/// The addresses of the times of assists, and of dedicated, fractional and idle workers. The first
/// is the only 64-bit global that an assist adds to, and `gctrace` reads all four.
fn mark_times(functions: &Functions) -> Result<[u64; 4]> {
    let unknown = || format!("{ASSIST} counts its time in a way that ugc does not know");
    let [assist] = atomic_totals(functions, ASSIST)?[..] else { bail!(unknown()) };
    let times = [0, 8, 16, 24].map(|offset| assist.wrapping_add(offset));
    let logged = functions.globals_of(MARK_TERMINATION)?;
    ensure!(times.iter().all(|time| logged.contains(time)), unknown());
    Ok(times)
}
