//! Go. A cycle stops the world twice, and marks concurrently in between.
//!
//! Every stop-the-world begins in the same function, whatever its purpose. The collector's stops
//! are recognised by the function that starts the world again: a closure of `gcStart`, `gcMarkDone`
//! or `gcMarkTermination`. All of these run on the system stack, which never grows, so no entry
//! probe fires twice for one call.

mod pairing;

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};

use self::pairing::Cycles;
use super::{
    Runtime, Wants, major_minor,
    plan::{Plan, Planner, Probe, Route},
};
use crate::{
    arch::Landmark,
    binary::{Binary, Symbol, go_table::GoTable},
    hit::{Field, Word},
    locate,
    record::Fact,
    value::Value,
};

/// The releases whose variables ugc has been checked against.
const KNOWN_RELEASES: RangeInclusive<(u32, u32)> = (1, 19)..=(1, 26);
/// No function of the collector has even half this many closures.
const MAX_CLOSURES: usize = 32;

const START_THE_WORLD: &str = "runtime.startTheWorldWithSema";
const GC_START: &str = "runtime.gcStart";
const MARK_DONE: &str = "runtime.gcMarkDone";
const MARK_TERMINATION: &str = "runtime.gcMarkTermination";

pub struct Go;

/// The number of the cycle, read whenever the collector starts the world.
const CYCLE: Field<Word> = Field::new("cycle");
/// The size of the heap when marking ended, and the part of it that was marked.
const HEAP_BEFORE: Field<Word> = Field::new("heap_before");
const HEAP_AFTER: Field<Word> = Field::new("heap_after");

#[derive(Clone, Copy, Debug)]
enum Role {
    /// A stop-the-world begins, for the collector or for any other purpose.
    Stop,
    /// The collector is about to start the world, and to mark concurrently.
    SweepTerminated,
    /// Marking turned out to be unfinished, and goes on.
    MarkResumed,
    /// Marking is finished.
    MarkTerminated,
    /// A stop-the-world is over, whatever its purpose.
    Running,
}

impl Runtime for Go {
    fn language(&self) -> &'static str {
        "go"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        [".go.buildinfo", ".gopclntab"].iter().any(|name| binary.section(name).is_some())
    }

    /// The thread that stops the world sleeps until the others have run to a safe point.
    fn has_workers(&self) -> bool {
        true
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let version = version(binary);
        let mut planner = Planner::new(binary, wants);
        planner
            .limit("marking that a goroutine is made to assist with is no pause, and has no row");
        probes(&mut planner, version.as_deref()).map_err(|error| {
            anyhow::anyhow!("{error:#}: ugc knows the runtime of Go 1.19 to 1.26")
        })?;
        Ok(planner.finish(Route::Symbols, version, Cycles::default()))
    }
}

/// From Go 1.18 the build information has a header of 32 bytes, a length, and the version.
fn version(binary: &Binary) -> Option<String> {
    let info = binary.read_up_to(binary.section(".go.buildinfo")?.address, 160)?;
    let (&length, rest) = info.get(32..)?.split_first()?;
    let text = str::from_utf8(rest.get(..length.into())?).ok()?.strip_prefix("go")?;
    // GOEXPERIMENT and vendors append their own suffixes to the version.
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').next().map(str::to_owned)
}

fn probes(planner: &mut Planner<Role>, version: Option<&str>) -> Result<()> {
    let binary = planner.binary;
    let table = GoTable::read(binary).context("cannot read its table of functions")?;
    let functions = Functions { binary, table };

    let (mut cycle, mut heap) = (None, None);
    if planner.wants.facts {
        if version.and_then(major_minor).is_some_and(|release| KNOWN_RELEASES.contains(&release)) {
            cycle = planner.optional(&[Fact::Cycle], |_| cycle_number(&functions));
            heap =
                planner.optional(&[Fact::HeapBefore, Fact::HeapAfter], |_| heap_sizes(&functions));
        } else {
            planner.lacks(
                &[Fact::Cycle, Fact::HeapBefore, Fact::HeapAfter],
                "ugc knows only the variables of Go 1.19 to 1.26",
            );
        }
    }
    let cycle = cycle.unwrap_or(Value::UNREADABLE);
    let (before, after) = heap.map(<(_, _)>::from).unzip();

    planner.entry(
        &functions.table.function("runtime.stopTheWorldWithSema")?,
        Probe::edge(Role::Stop),
    )?;
    let swept = Probe::new(Role::SweepTerminated).read(CYCLE, cycle.clone());
    planner.entry(&functions.restarter(GC_START)?, swept)?;
    let marked = Probe::edge(Role::MarkTerminated).read(CYCLE, cycle.clone());
    let marked = marked.read(HEAP_BEFORE, before).read(HEAP_AFTER, after);
    planner.entry(&functions.restarter(MARK_TERMINATION)?, marked)?;
    planner.optional_spans("retries of mark termination", |planner| {
        planner.entry(
            &functions.restarter(MARK_DONE)?,
            Probe::new(Role::MarkResumed).read(CYCLE, cycle),
        )
    });

    // This function ends by waking a spare thread, which may preempt it. The world is already
    // running by then, so the pause ends at that call.
    let start = functions.table.function(START_THE_WORLD)?;
    match functions.call(&start, "runtime.wakep") {
        Ok(call) => {
            let name = format!("the last call of {START_THE_WORLD}");
            planner.instruction(name, call, Probe::edge(Role::Running)).map(drop)
        }
        Err(_) => planner.exits(&start, Probe::edge(Role::Running)),
    }
}

/// Finds `work.cycles`. It is the first global that `gcStart` uses after `clearpools`, and
/// `gcTrigger.test` reads it too.
fn cycle_number(functions: &Functions) -> Result<Value> {
    let start = functions.table.function(GC_START)?;
    let between = functions.call(&start, "runtime.clearpools")?
        ..functions.call(&start, "runtime.(*gcControllerState).startCycle")?;
    let test = functions.table.function("runtime.gcTrigger.test")?;
    let tested = locate::referenced_addresses(functions.binary, &test.range())?;
    match locate::referenced_addresses(functions.binary, &between)?.first() {
        Some(cycles) if tested.contains(cycles) => Ok(Value::address(*cycles).load(0).unsigned()),
        _ => bail!("{GC_START} counts cycles in a way that ugc does not know"),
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

/// The runtime's functions, by name.
struct Functions<'a> {
    binary: &'a Binary,
    table: GoTable,
}

impl Functions<'_> {
    fn closures(&self, parent: &str) -> Vec<Symbol<'_>> {
        self.table.with_prefix(&format!("{parent}.func")).take(MAX_CLOSURES).collect()
    }

    /// The one closure of `parent` that starts the world. Its number varies between releases.
    fn restarter(&self, parent: &str) -> Result<Symbol<'_>> {
        let mut closures = self.closures(parent);
        closures.retain(|closure| self.call(closure, START_THE_WORLD).is_ok());
        match closures[..] {
            [closure] => Ok(closure),
            _ => bail!("cannot find where {parent} starts the world"),
        }
    }

    /// The address of the one call of `callee` in `caller`.
    fn call(&self, caller: &Symbol, callee: &str) -> Result<u64> {
        let wanted = Landmark::Call { function: self.table.function(callee)?.address };
        let mut calls = locate::decode(self.binary, &caller.range())?.landmarks();
        calls.retain(|(_, landmark)| *landmark == wanted);
        let [(address, _)] = calls[..] else {
            bail!("{} does not call {callee} once", caller.name)
        };
        Ok(address)
    }

    /// The assignments of one global to another in `function`, as the addresses `(from, to)`.
    fn copies(&self, function: &Symbol) -> Result<Vec<(u64, u64)>> {
        let copy = |(_, landmark)| match landmark {
            Landmark::Copy { from, to } => Some((from, to)),
            _ => None,
        };
        Ok(locate::decode(self.binary, &function.range())?
            .landmarks()
            .into_iter()
            .filter_map(copy)
            .collect())
    }
}
