//! Finds the runtime's variables, which have no symbols in a stripped build, by the code that uses
//! them. An address counts only if two different functions agree on it.

use anyhow::{Context, Result, bail, ensure};

use super::{
    functions::{Functions, GC_START, MARK_TERMINATION},
    probes::Role,
    settings,
};
use crate::{
    code::{arch::Statement, locate},
    probe::{Planner, Value},
    record::Fact,
};

const ASSIST: &str = "runtime.gcAssistAlloc1";
const WORKER: &str = "runtime.gcBgMarkWorker";
const WORKER_STOP: &str = "runtime.(*gcControllerState).markWorkerStop";
const WORKER_STOP_IN_1_18: &str = "runtime.(*gcControllerState).logWorkTime";

/// `workType`, in `src/runtime/mgc.go`, counted from `heap1`.
mod work {
    pub const HEAP0: i64 = -8;
    pub const HEAP2: i64 = 8;
}

/// `gcControllerState`, in `src/runtime/mgcpacer.go`, counted from `assistTime`.
mod controller {
    pub const LAST_STACK_SCAN: i64 = -64;
    pub const GLOBALS_SCAN: i64 = -48;
    pub const DEDICATED_MARK_TIME: u64 = 8;
    pub const FRACTIONAL_MARK_TIME: u64 = 16;
    pub const IDLE_MARK_TIME: u64 = 24;
}

/// The addresses of those fields.
#[derive(Clone, Copy)]
struct MarkTimes {
    assist: u64,
    dedicated: u64,
    fractional: u64,
    idle: u64,
}

/// Each is `None` if the output does not want it, or if it cannot be found in this build.
#[derive(Default)]
pub(super) struct Variables {
    pub cycle: Option<Value>,
    /// The size of the heap when marking began and when it ended, and the bytes that were marked.
    pub heap: Option<[Value; 3]>,
    /// The bytes of stacks and of globals.
    pub roots: Option<[Value; 2]>,
    pub assist: Option<Value>,
    /// The times of the dedicated, the fractional and the idle workers.
    pub background: Option<[Value; 3]>,
}

impl Variables {
    /// Warns of each that is wanted and missing, but for the roots, which came with Go 1.18.
    pub fn find(planner: &mut Planner<Role>, functions: &Functions) -> Self {
        use Fact::{Assist, BackgroundMark, Cycle, HeapAfter, HeapBefore, Roots};
        if !planner.wants.facts {
            return Self::default();
        }
        Self {
            cycle: planner.optional(&[Cycle], |_| cycle_number(functions)),
            heap: planner.optional(&[HeapBefore, HeapAfter], |_| heap_sizes(functions)),
            roots: root_sizes(functions).ok().inspect(|_| planner.provides(&[Roots])),
            assist: planner.optional(&[Assist], |_| assist_time(functions)),
            background: planner.optional(&[BackgroundMark], |_| background_times(functions)),
        }
    }
}

/// Finds `work.cycles`. It is the first global that `gcStart` uses after `clearpools`, and
/// `gcTrigger.test` reads it too. Before Go 1.19, that is inlined elsewhere in `gcStart`.
pub(super) fn cycle_number(functions: &Functions) -> Result<Value> {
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
        Some(cycles) => Ok(Value::global(cycles).unsigned()),
        None => bail!("{GC_START} counts cycles in a way that ugc does not know"),
    }
}

/// Finds the three sizes that `gctrace` prints. They are adjacent in memory, and the first two are
/// both copied from the size of the live heap.
fn heap_sizes(functions: &Functions) -> Result<[Value; 3]> {
    let unknown = || format!("{MARK_TERMINATION} keeps its sizes in a way that ugc does not know");
    let termination = functions.table.function(MARK_TERMINATION)?;
    let &(live, before) = functions.copies(&termination)?.first().with_context(unknown)?;
    let (at_start, after) =
        (before.wrapping_add_signed(work::HEAP0), before.wrapping_add_signed(work::HEAP2));

    let sets_first =
        functions.copies(&functions.table.function(GC_START)?)?.contains(&(live, at_start));
    let closures = functions.closures(MARK_TERMINATION)?;
    let mut later = closures.iter().flat_map(|it| functions.copies(it)).flatten();
    ensure!(sets_first && later.any(|(_, to)| to == after), unknown());
    Ok([at_start, before, after].map(Value::global))
}

/// Finds the two sizes that `commit` adds to the live heap when it sets the next goal. gctrace
/// prints the second too.
fn root_sizes(functions: &Functions) -> Result<[Value; 2]> {
    let (start, assist) = (settings::gc_percent(functions)?, mark_times(functions)?.assist);
    let sizes @ [_, globals] = [controller::LAST_STACK_SCAN, controller::GLOBALS_SCAN]
        .map(|offset| assist.wrapping_add_signed(offset));
    let commit = functions.table.function("runtime.(*gcControllerState).commit")?;
    let fields = functions.decode(&commit.range())?.displacements();
    let is_read = |size| fields.iter().any(|&it| start.wrapping_add_signed(it.into()) == size);
    let is_logged = functions.globals_of(MARK_TERMINATION)?.contains(&globals);
    ensure!(is_logged && sizes.into_iter().all(is_read), "its goal does not count the roots");
    Ok(sizes.map(Value::global))
}

/// Finds `gcController.assistTime`, the nanoseconds of this cycle's mark assists.
fn assist_time(functions: &Functions) -> Result<Value> {
    Ok(Value::global(mark_times(functions)?.assist))
}

/// Finds the nanoseconds for which this cycle's three kinds of worker have marked.
fn background_times(functions: &Functions) -> Result<[Value; 3]> {
    let times @ MarkTimes { dedicated, fractional, idle, .. } = mark_times(functions)?;
    let totals = atomic_totals(functions, WORKER)?;
    // From Go 1.18 a worker leaves those additions to a method of the controller.
    if ![dedicated, fractional, idle].iter().all(|time| totals.contains(time)) {
        check_worker_stop(functions, times)?;
    }
    Ok([dedicated, fractional, idle].map(Value::global))
}

fn check_worker_stop(functions: &Functions, times: MarkTimes) -> Result<()> {
    let unknown = || format!("{WORKER_STOP} counts its time in a way that ugc does not know");
    let table = &functions.table;
    let stop = table.function(WORKER_STOP_IN_1_18).or_else(|_| table.function(WORKER_STOP))?;
    let fields = functions.find(&stop, |found| match found {
        Statement::AtomicAddToField { offset } => Some(offset),
        _ => None,
    })?;
    // The second of its additions counts workers, and not time.
    let [first, _, second, third] = fields[..] else { bail!(unknown()) };
    let controller = times.dedicated.wrapping_sub(first);
    let added_to = [second, third].map(|offset| controller.wrapping_add(offset));
    let is_called_on_it = functions.globals_of(WORKER)?.contains(&controller);
    ensure!(is_called_on_it && added_to == [times.fractional, times.idle], unknown());
    Ok(())
}

/// The globals of 64 bits to which the function called `name` adds.
fn atomic_totals(functions: &Functions, name: &str) -> Result<Vec<u64>> {
    functions.find(&functions.table.function(name)?, |found| match found {
        Statement::AtomicAdd { total } => Some(total),
        _ => None,
    })
}

/// `assistTime` is the only 64-bit global that an assist adds to, and `gctrace` reads all four.
fn mark_times(functions: &Functions) -> Result<MarkTimes> {
    let unknown = || format!("{ASSIST} counts its time in a way that ugc does not know");
    let [assist] = atomic_totals(functions, ASSIST)?[..] else { bail!(unknown()) };
    let dedicated = assist.wrapping_add(controller::DEDICATED_MARK_TIME);
    let fractional = assist.wrapping_add(controller::FRACTIONAL_MARK_TIME);
    let idle = assist.wrapping_add(controller::IDLE_MARK_TIME);
    let logged = functions.globals_of(MARK_TERMINATION)?;
    ensure!(
        [assist, dedicated, fractional, idle].iter().all(|time| logged.contains(time)),
        unknown()
    );
    Ok(MarkTimes { assist, dedicated, fractional, idle })
}
