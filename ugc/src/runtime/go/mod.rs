//! Go. A cycle stops the world twice, and marks concurrently in between.
//!
//! One function stops the world and one starts it, whatever the purpose. So the probes are on their
//! calls, which tell the purpose: in `gcStart`, `gcMarkDone` and `gcMarkTermination` for the
//! collector. A call is also the cheapest place, because the kernel emulates it, where it would
//! single-step a function's first instruction. A fatal error freezes the world by other means, and
//! makes no record.

mod functions;
mod other_stops;
mod pairing;
mod stack;
mod variables;

use anyhow::{Result, ensure};

use self::{functions::Functions, other_stops::Reasons, pairing::Cycles, variables::Variables};
use super::Runtime;
use crate::{
    binary::Binary,
    code::{arch::Abi, locate::words::major_minor},
    probe::{
        Count, Field, LOAD_ADDRESS, Plan, Planner, Probe, Route, Value, Wants, Word, Workers,
        unknown_code,
    },
    record::Fact,
};

/// The time that a program loses to the collector, and that ugc does not show.
const LIMITS: [&str; 5] = [
    "stops of the world that are not GC, such as ReadMemStats, show only with --all-stops",
    "mark assists, in which a goroutine that allocates must help to mark, have no rows: their sum \
     for a cycle is assist_ns, on the row of its mark termination",
    "assist_ns leaves out the time that a goroutine is parked until the background workers have \
     marked enough",
    "not seen: a goroutine's wait while its stack is scanned, while it sweeps or returns memory \
     before it may allocate, for a cycle to start or end, or in runtime.GC()",
    "under GODEBUG=gcstoptheworld no goroutine runs during a cycle, yet only its stops are pauses",
];

const STOP_THE_WORLD: &str = "runtime.stopTheWorldWithSema";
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
/// The nanoseconds of marking in this cycle, by assists and by two kinds of background worker.
const ASSIST: Field<Count> = Field::new("assist");
const DEDICATED: Field<Count> = Field::new("dedicated");
const FRACTIONAL: Field<Count> = Field::new("fractional");
/// The first return addresses at the stop that begins a cycle. One is into the caller of `gcStart`.
const CALLERS: [Field<Word>; 3] =
    [Field::new("caller_0"), Field::new("caller_1"), Field::new("caller_2")];

#[derive(Clone, Copy, Debug)]
enum Role {
    /// The collector stops the world to begin a cycle.
    StopForSweep,
    /// It is about to start the world, and to mark concurrently.
    SweepTerminated,
    /// The collector stops the world because marking seems to be finished.
    StopForMark,
    /// Marking turned out to be unfinished, and goes on.
    MarkResumed,
    /// Marking is finished.
    MarkTerminated,
    /// [`Self::StopForOther`] is about to follow. This probe takes the stack in its place, in
    /// builds where none can be taken there: see [`Functions::has_unlinked_stacks`].
    AskedForOther,
    /// Something other than the collector stops the world.
    StopForOther,
    /// Such a stop has done its work, and is about to start the world again.
    OtherDone,
    /// A stop-the-world is over, whatever its purpose.
    Running,
}

pub(super) fn is_in(binary: &Binary) -> bool {
    [".go.buildinfo", ".gopclntab"].iter().any(|name| binary.section(name).is_some())
}

impl Runtime for Go {
    fn language(&self) -> &'static str {
        "go"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        is_in(binary)
    }

    /// The thread that stops the world sleeps until the others have run to a safe point.
    fn workers(&self) -> Option<Workers> {
        Some(Workers::ANY)
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        LIMITS.into_iter().for_each(|limit| planner.limit(limit));
        planner.pause_flag(None);
        let version = version(binary);
        let cycles =
            probes(&mut planner, version.as_deref().and_then(major_minor)).map_err(unknown_code)?;
        Ok(planner.finish(Route::Symbols, version, cycles))
    }
}

/// The build information has a header of 32 bytes. From Go 1.18 a flag in that is set, and a length
/// and the version follow. Before, the header points at the version.
fn version(binary: &Binary) -> Option<String> {
    const FLAGS: usize = 15;
    const IS_INLINE: u8 = 2;
    let address = binary.section(".go.buildinfo")?.address;
    let info = binary.read_up_to(address, 160)?;
    let text = if info.get(FLAGS)? & IS_INLINE == 0 {
        string_at(binary, binary.pointer_at(address.wrapping_add(16))?)?
    } else {
        let (&length, rest) = info.get(32..)?.split_first()?;
        str::from_utf8(rest.get(..length.into())?).ok()?.to_owned()
    };
    // GOEXPERIMENT and vendors append their own suffixes to the version.
    let mut parts =
        text.strip_prefix("go")?.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    parts.next().map(str::to_owned)
}

/// A Go string is an address and a length. Those that ugc reads are not even half this long.
fn string_at(binary: &Binary, address: u64) -> Option<String> {
    const MAX_BYTES: u64 = 64;
    let length = binary.value_at(address.checked_add(8)?);
    let length = length.filter(|length| (1..=MAX_BYTES).contains(length))?;
    String::from_utf8(binary.read(binary.pointer_at(address)?, length)?).ok()
}

fn probes(planner: &mut Planner<Role>, release: Option<(u32, u32)>) -> Result<Cycles> {
    let functions = Functions::read(planner.binary)?;
    let (lost_frames, is_stale) = (functions.lost_frames(release), functions.has_stale_frames());
    let mut begin = Probe::edge(Role::StopForSweep).walked();
    if planner.wants.facts {
        planner.provides(&[Fact::Explicit]);
        // On arm64 a frame pointer always belongs one word below the stack pointer.
        let own_frame = lost_frames.as_ref().map(|it| it.in_collector).or(is_stale.then_some(-8));
        begin = with_callers(planner.abi(), begin, own_frame);
    }
    let is_unlinked = functions.has_unlinked_stacks(release);
    let stop =
        if is_unlinked { functions.handover_in(GC_START) } else { functions.stop_in(GC_START) };
    planner.instruction(format!("the stop in {GC_START}"), stop?, begin)?;
    probe_stop(planner, &functions, MARK_DONE, Probe::edge(Role::StopForMark))?;

    let Variables { cycle, heap, assist, background } = Variables::find(planner, &functions);
    let swept = Probe::new(Role::SweepTerminated).read(CYCLE, cycle.clone());
    probe_start(planner, &functions, GC_START, swept)?;
    let (before, after) = heap.map(<(_, _)>::from).unzip();
    let (dedicated, fractional) = background.map(<(_, _)>::from).unzip();
    let marked = Probe::edge(Role::MarkTerminated)
        .read(CYCLE, cycle.clone())
        .read(HEAP_BEFORE, before)
        .read(HEAP_AFTER, after)
        .read(ASSIST, assist)
        .read(DEDICATED, dedicated)
        .read(FRACTIONAL, fractional);
    probe_start(planner, &functions, MARK_TERMINATION, marked)?;
    planner.optional_spans("retries of mark termination", |planner| {
        let resumed = Probe::new(Role::MarkResumed).read(CYCLE, cycle);
        probe_start(planner, &functions, MARK_DONE, resumed)
    });

    let mut reasons = Reasons::default();
    if planner.wants.all_stops {
        planner.optional_spans("stops that are not GC", |planner| {
            other_stops::probe(planner, &functions, is_unlinked).map(|found| reasons = found)
        });
    }

    // This function ends by waking a spare thread, which may preempt it. The world is already
    // running by then, so the pause ends at that call.
    let start = functions.table.function(START_THE_WORLD)?;
    match functions.call(&start, "runtime.wakep") {
        Ok(call) => {
            let name = format!("the last call of {START_THE_WORLD}");
            planner.instruction(name, call, Probe::edge(Role::Running))?;
        }
        Err(_) => planner.exits(&start, Probe::edge(Role::Running))?,
    }
    // The linker leaves this function out of a program that never calls it.
    let asker = functions.table.function("runtime.GC").map(|it| it.range()).unwrap_or_default();
    planner.stacks(|planner| {
        ensure!(
            !is_stale,
            "before 1.21, Go on arm64 does not keep its frame pointers right: build the program \
             with a later Go"
        );
        stack::walker(planner.binary, functions.table, lost_frames)
    });
    Ok(Cycles::new(reasons, asker))
}

/// Makes `probe` read the first return addresses, which show whether `runtime.GC` began the cycle.
/// `lost_frame` is the frame's offset from the stack pointer if the frame pointer cannot be
/// trusted. Only the first address is read then.
fn with_callers(abi: &Abi, probe: Probe<Role>, lost_frame: Option<i64>) -> Probe<Role> {
    let caller = |frame| match lost_frame {
        None => Some(abi.return_address(frame)),
        Some(displacement) => {
            (frame == 0).then(|| Value { displacement, ..abi.stack_pointer.into() }.load(8))
        }
    };
    let fields = CALLERS.into_iter().enumerate();
    fields
        .fold(probe, |probe, (frame, field)| probe.read(field, caller(frame)))
        .read(LOAD_ADDRESS, Value::address(0))
}

fn probe_stop(
    planner: &mut Planner<Role>,
    functions: &Functions,
    parent: &str,
    probe: Probe<Role>,
) -> Result<()> {
    planner
        .instruction(format!("the stop in {parent}"), functions.stop_in(parent)?, probe)
        .map(drop)
}

fn probe_start(
    planner: &mut Planner<Role>,
    functions: &Functions,
    parent: &str,
    probe: Probe<Role>,
) -> Result<()> {
    planner
        .instruction(format!("the start in {parent}"), functions.start_in(parent)?, probe)
        .map(drop)
}
