//! Probes a JVM's stops of the world, which [`super::safepoints`] pairs.

use anyhow::{Result, bail};

use super::{classes::Classes, probes::*, purpose::Purpose};
use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::{PauseFlag, Planner, Probe, RaisedIf, Value, reuse},
    record::Fact,
};

/// Prefixes, because from Java 13 these take the times that they record.
const BEGIN: &str = "_ZN14RuntimeService22record_safepoint_beginE";
const SYNCHRONIZED: &str = "_ZN14RuntimeService29record_safepoint_synchronizedE";
/// The functions that mark the end of a stop, in order of preference. From Java 13 the second is
/// called only once the log is written, which may block while the program's threads are running
/// again.
const END: [&str; 2] = ["_ZN16SafepointTracing3endE", "_ZN14RuntimeService20record_safepoint_endE"];
const CURRENT_OPERATION: &str = "_ZN8VMThread17_cur_vm_operationE";

pub struct Stops<'a> {
    /// The functions at whose entries a stop begins and ends.
    ends: Result<[Found<'a>; 2]>,
    /// The function that is called when all threads have stopped. Without it the begin of the
    /// operation stands in, which adds the JVM's cleanup tasks to the time to safepoint.
    synchronized: Option<Found<'a>>,
    /// The address of the pointer to the operation that the VM thread is busy with.
    current_operation: Option<u64>,
}

impl<'a> Stops<'a> {
    pub fn named(binary: &'a Binary) -> Self {
        let symbol = |name| locate::symbol(binary, name);
        let ends = || Ok([symbol(BEGIN)?, symbol(END[0]).or_else(|_| symbol(END[1]))?]);
        Self {
            ends: ends(),
            synchronized: symbol(SYNCHRONIZED).ok(),
            current_operation: binary.symbol(CURRENT_OPERATION).ok().map(|it| it.address),
        }
    }

    pub fn unnamed(binary: &'a Binary) -> Self {
        let ends = unnamed_ends(binary);
        let current_operation = reuse(&ends).and_then(|ends| current_operation(binary, ends)).ok();
        Self { ends, synchronized: None, current_operation }
    }

    pub fn plan(&self, planner: &mut Planner<Role>, classes: &Classes) {
        let (binary, wants) = (planner.binary, planner.wants);
        let by_calls = |planner: &mut Planner<Role>| -> Result<()> {
            let [begin, end] = reuse(&self.ends)?;
            let named = |role| self.with_current_operation(Probe::edge(role));
            planner.entry(begin, named(Role::StopBegin))?;
            if let Some(synchronized) = &self.synchronized {
                planner.entry(synchronized, named(Role::Synchronized))?;
            }
            planner.entry(end, Probe::edge(Role::StopEnd))
        };
        let by_usdt = |planner: &mut Planner<Role>| {
            let provider =
                if binary.has_usdt("hotspot", "safepoint__end") { "hotspot" } else { "hs_private" };
            planner.usdt(provider, "safepoint__begin", |_| Probe::edge(Role::StopBegin))?;
            planner.usdt(provider, "safepoint__end", |_| Probe::edge(Role::StopEnd))
        };
        planner.optional_spans("safepoint stalls", |planner| {
            planner.attempt(by_calls).or_else(|error| by_usdt(planner).map_err(|_| error))?;
            if wants.why {
                planner.provides(&[Fact::Safepoint]);
            }
            Ok(())
        });
        planner.pause_flag(self.pause_flag(classes));
    }

    /// Has `probe` also read the class of the operation that the VM thread is busy with.
    pub fn with_current_operation(&self, probe: Probe<Role>) -> Probe<Role> {
        probe.read(VTABLE, self.current_vtable()).with_load_address()
    }

    pub fn current_operation(&self) -> Option<Value> {
        Some(Value::global(self.current_operation?))
    }

    fn current_vtable(&self) -> Option<Value> {
        Some(self.current_operation()?.load(0))
    }

    /// A flag that is raised while the VM thread is busy with a whole collection. The steps of a
    /// concurrent collector are left out, because they are short and some stop no thread.
    /// Shenandoah's whole collections are `FullGC` and `DegeneratedGC`.
    fn pause_flag(&self, classes: &Classes) -> Option<PauseFlag> {
        let collects = |name: &str| match Purpose::of(name) {
            Purpose::Step => name.ends_with("GC"),
            purpose => purpose == Purpose::Collection,
        };
        let vtables = classes.iter().filter(|(_, name)| collects(name)).map(|(&vtable, _)| vtable);
        Some(PauseFlag {
            value: self.current_vtable()?,
            raised_if: RaisedIf::PointsToOneOf(vtables.collect()),
            may_be_inherited: false,
        })
    }
}

/// Up to Java 12 `RuntimeService` writes the log of stops, and from then on `SafepointTracing`.
fn unnamed_ends(binary: &Binary) -> Result<[Found<'_>; 2]> {
    if let Ok(end) = locate::users_of(binary, "Total time for which application threads").one() {
        let begin = locate::users_of(binary, "Application time: %").one()?;
        let begin = begin.named("RuntimeService::record_safepoint_begin");
        return Ok([begin, end.named("RuntimeService::record_safepoint_end")]);
    }
    // A helper that the compiler has inlined may have left an unused copy.
    let is_called = |it: &Found| it.callers().between(1..=usize::MAX).is_ok();
    let announcers = locate::users_of(binary, "Safepoint synchronization initiated");
    let begin = announcers.that("is called", is_called).one()?.named("SafepointSynchronize::begin");
    let end = locate::users_of(binary, r#"Safepoint "%s", Time since last"#).one()?;
    Ok([begin, end.named("SafepointTracing::end")])
}

/// Finds `VMThread::_cur_vm_operation` in a stripped build. The function that runs an operation
/// sets that pointer, and the one that stops the threads reads it. The other globals that those two
/// share are the state of the safepoint, which the end of a stop uses too, so they can be ruled
/// out.
fn current_operation(binary: &Binary, [stop_begin, stop_end]: &[Found; 2]) -> Result<u64> {
    let runner = locate::users_of(binary, "ested VM operation").one()?;
    let synchronizer =
        if runner.calls(stop_begin) { stop_begin.clone() } else { stop_begin.callers().one()? };
    let mut shared = &runner.globals()? & &synchronizer.globals()?;
    let ender = stop_end.callers().one()?;
    for at_end in ender.callees().between(1..=64)?.iter().chain([&ender]) {
        shared = &shared - &at_end.globals()?;
    }
    let mut variables = Vec::from_iter(shared);
    variables.retain(|&address| binary.section_around(address) == Some(".bss"));
    let [address] = variables[..] else { bail!("{runner} keeps it in an unknown way") };
    locate::report(binary, "VMThread::_cur_vm_operation", address);
    Ok(address)
}
