//! Go. A cycle stops the world twice, and marks concurrently in between.
//!
//! One function stops the world and one starts it, whatever the purpose. So the probes are on their
//! calls, which tell the purpose: in `gcStart`, `gcMarkDone` and `gcMarkTermination` for the
//! collector. A call is also the cheapest place, because the kernel emulates it, where it would
//! single-step a function's first instruction. A fatal error freezes the world by other means, and
//! makes no record.

mod functions;
mod meanings;
mod memory;
mod other_stops;
mod pacer;
mod pairing;
mod probes;
mod settings;
mod stack;
mod strings;
mod triggers;
mod variables;

use anyhow::{Result, ensure};

use self::{
    functions::{Functions, GC_START, MARK_DONE, MARK_TERMINATION, START_THE_WORLD},
    other_stops::Reasons,
    pairing::Cycles,
    probes::*,
    triggers::Triggers,
    variables::Variables,
};
use super::Runtime;
use crate::probe::Concurrency;
use crate::tuning::Meanings;
use crate::{
    binary::Binary,
    code::{arch::Abi, locate::strings::major_minor},
    probe::{
        OwnCount, Plan, Planner, Probe, Route, Value, Wants, Workers, stack::FrameRecord,
        unknown_build,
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

pub struct Go;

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
        // `runtime.main` starts sysmon before any other thread.
        Some(Workers { monitor: Some(1), ..Workers::ANY.with(Concurrency::Timed) })
    }

    fn meanings(&self) -> &'static Meanings {
        &meanings::MEANINGS
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        for limit in LIMITS {
            planner.limit(limit);
        }
        planner.pause_flag(None);
        let version = strings::version(binary);
        let cycles = add_probes(&mut planner, version.as_deref().and_then(major_minor))
            .map_err(unknown_build)?;
        Ok(planner.finish(Route::Symbols, version, cycles))
    }
}

fn add_probes(planner: &mut Planner<Role>, release: Option<(u32, u32)>) -> Result<Cycles> {
    let functions = Functions::read(planner.binary)?;
    let (lost_frames, is_stale) = (functions.lost_frames(release), functions.has_stale_frames());
    let mut begin = Probe::edge(Role::StopForSweep).walked();
    if planner.wants.facts {
        planner.provides(&[Fact::Reason, Fact::Explicit]);
        /// On arm64, Go's frame record is always one word below the stack pointer.
        const RECORD_ON_ARM64: i64 = -8;
        let own_frame =
            lost_frames.as_ref().map(|it| it.in_collector).or(is_stale.then_some(RECORD_ON_ARM64));
        begin = with_callers(planner.abi(), begin, own_frame);
    }
    let is_unlinked = functions.has_unlinked_stacks(release);
    let stop =
        if is_unlinked { functions.stack_switch_in(GC_START) } else { functions.stop_in(GC_START) };
    planner.instruction(&format!("the stop in {GC_START}"), stop?, begin)?;
    functions.probe_stop(planner, MARK_DONE, Probe::edge(Role::StopForMark))?;

    let Variables { cycle, heap, roots, assist, background } = Variables::find(planner, &functions);
    let [stacks, globals] = roots.map(|it| it.map(Some)).unwrap_or_default();
    let swept = Probe::new(Role::SweepTerminated)
        .read(CYCLE, cycle.clone())
        .read(STACKS, stacks)
        .read(GLOBALS, globals);
    functions.probe_start(planner, GC_START, swept)?;
    let [[at_start, before, after], [dedicated, fractional, idle]] =
        [heap, background].map(|values| values.map(|it| it.map(Some)).unwrap_or_default());
    let marked = Probe::edge(Role::MarkTerminated)
        .read(CYCLE, cycle.clone())
        .read(HEAP_AT_START, at_start)
        .read(HEAP_BEFORE, before)
        .read(HEAP_AFTER, after)
        .read(ASSIST, assist)
        .read(DEDICATED, dedicated)
        .read(FRACTIONAL, fractional)
        .read(IDLE, idle);
    functions.probe_start(planner, MARK_TERMINATION, marked)?;
    planner.optional_spans("retries of mark termination", |planner| {
        let resumed = Probe::new(Role::MarkResumed).read(CYCLE, cycle);
        functions.probe_start(planner, MARK_DONE, resumed)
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
            planner.instruction(&name, call, Probe::edge(Role::Running))?;
        }
        Err(_) => planner.exits(&start, Probe::edge(Role::Running))?,
    }
    planner.own_count(|_| {
        let cycles = OwnCount::sum_of([variables::cycle_number(&functions)?]);
        Ok(cycles.of_pauses(|pause| pause.description == pairing::MARK_TERMINATION))
    });
    planner.config(|_| settings::reader(&functions));
    let triggers = Triggers::find(&functions);
    planner.stacks(|planner| {
        ensure!(
            !is_stale,
            "before 1.21, Go on arm64 does not keep its frame pointers right: build the program \
             with a later Go"
        );
        stack::walker(planner.binary, functions.table, lost_frames)
    });
    Ok(Cycles::new(reasons, triggers))
}

/// Makes `probe` read the first return addresses, which show what began the cycle.
/// `lost_frame` is the frame's offset from the stack pointer if the frame pointer cannot be
/// trusted. Only the first address is read then.
fn with_callers(abi: &Abi, probe: Probe<Role>, lost_frame: Option<i64>) -> Probe<Role> {
    let caller = |frame| match lost_frame {
        None => Some(abi.return_address(frame)),
        Some(displacement) if frame == 0 => {
            let record = Value { displacement, ..abi.stack_pointer.into() };
            Some(record.load(FrameRecord::RETURN_ADDRESS as i32))
        }
        Some(_) => None,
    };
    let fields = CALLERS.into_iter().enumerate();
    fields.fold(probe, |probe, (frame, field)| probe.read(field, caller(frame))).with_load_address()
}
