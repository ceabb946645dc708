//! .NET. The runtime suspends and restarts the program's threads, and in between the collector does
//! its work. The collector is linked in twice, for workstations and for servers, and may instead be
//! loaded from a library of its own. No file has symbols, so functions are found by the messages
//! that they write to the runtime's stress log.

mod budget;
mod collector;
mod meanings;
mod memory;
mod pairing;
mod reasons;
mod settings;

use anyhow::Result;

use self::{
    collector::Flavour,
    pairing::{PURPOSE, Role, Stops},
    settings::Settings,
};
use super::Runtime;
use crate::probe::Concurrency;
use crate::tuning::Meanings;
use crate::{
    binary::{Binary, Machine},
    code::locate::{self, Found, strings},
    probe::{
        Memory, PAUSE_AT_ATTACH, Plan, Planner, Probe, Route, Wants, Workers, argument,
        unknown_build,
    },
    record::Fact,
};

/// The exports by which the runtime's file, and a standalone collector's, are recognised.
const RUNTIME_EXPORT: &str = "g_dacTable";
const COLLECTOR_EXPORT: &str = "GC_VersionInfo";

pub struct DotNet;

impl Runtime for DotNet {
    fn language(&self) -> &'static str {
        "dotnet"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.exports(RUNTIME_EXPORT) || binary.exports(COLLECTOR_EXPORT)
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libhostfxr", "libcoreclr"]
    }

    fn collector_variables(&self) -> &'static [&'static str] {
        &["DOTNET_GCName", "DOTNET_GCPath"]
    }

    fn machines(&self) -> &'static [Machine] {
        &[Machine::X86_64]
    }

    fn workers(&self) -> Option<Workers> {
        Some(
            Workers::named(&[".NET Server GC", ".NET BGC"])
                .and_program()
                .with(Concurrency::Dedicated { except: &[] }),
        )
    }

    fn meanings(&self) -> &'static Meanings {
        &meanings::MEANINGS
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let mut planner = Planner::new(binary, wants);
        let facts = [Fact::Kind, Fact::Generation, Fact::Reason, Fact::Cycle];
        let mut sees_requests = false;
        if binary.exports(RUNTIME_EXPORT) {
            suspensions(&mut planner)?;
            if let Some(flavours) = planner.optional(&facts, collections) {
                if wants.facts || wants.requests() {
                    sees_requests = planner.optional(&[Fact::Explicit], requests).is_some();
                }
                planner.own_count(|_| Ok(Flavour::own_count(&flavours)));
                planner.config(|binary| {
                    let settings = Settings::find(binary, flavours.map(|it| it.state(binary)))?;
                    Ok(move |memory: &Memory| settings.read(memory))
                });
            }
            planner.limit("an OutOfMemoryException that the program catches is not seen");
            planner.exhaustion_at_message("OutOfMemoryException", "Out of memory.\n");
            planner.limit("a thread's wait for a background collection to end is not shown");
            planner.limit(PAUSE_AT_ATTACH);
        } else {
            planner.provides(&facts);
            planner.provides(&[Fact::Explicit]);
            collections(&mut planner).map_err(|error| {
                error.context(
                    "its pauses have no generation: ugc does not know this standalone collector",
                )
            })?;
            planner.serve_main_file();
        }
        let version = if wants.facts { version(binary) } else { None };
        Ok(planner.finish(Route::Code, version, Stops::new(wants, sees_requests)))
    }
}

fn suspensions(planner: &mut Planner<Role>) -> Result<()> {
    let binary = planner.binary;
    // The functions that log were renamed in .NET 9, from `SuspendRuntime` and `ResumeRuntime`.
    let caller_of_logger = |message, name| -> Result<Found> {
        Ok(locate::users_of(binary, message).one()?.callers().one()?.named(name))
    };
    let suspend = caller_of_logger("() - Success", "ThreadSuspend::SuspendEE");
    let restart = caller_of_logger("() - End", "ThreadSuspend::RestartEE");
    let (suspend, restart) = (suspend.map_err(unknown_build)?, restart.map_err(unknown_build)?);

    let begin = Probe::edge(Role::Suspend).read(PURPOSE, argument(0).int());
    planner.own_call(&suspend, begin, Probe::edge(Role::Suspended))?;
    planner.own_exits(&restart, Probe::edge(Role::Restarted))?;
    if planner.wants.why {
        planner.provides(&[Fact::Safepoint]);
    }
    Ok(())
}

/// Probes the native half of `GC.Collect`. A reason cannot tell that the program asked, because the
/// runtime induces collections too, as for `GC.AddMemoryPressure` or after many threads have died.
fn requests(planner: &mut Planner<Role>) -> Result<()> {
    /// In an entry of the table of QCalls, how far the function lies after its name.
    const FUNCTION_AFTER_NAME: i64 = 8;
    const IN_DOTNET_6: i64 = -8;
    let listed = |name, distance| locate::listed_with(planner.binary, name, distance)?.one();
    let collect = listed("GCInterface_Collect\0", FUNCTION_AFTER_NAME)
        .or_else(|_| listed("_Collect\0", IN_DOTNET_6))?;
    let collect = collect.named("GCInterface_Collect");
    planner.own_call(&collect, Probe::new(Role::Asked), Probe::new(Role::Answered))
}

fn collections<'a>(planner: &mut Planner<'a, Role>) -> Result<[Flavour<'a>; 2]> {
    let flavours = Flavour::both(planner.binary)?;
    let sizes = [Fact::HeapBefore, Fact::HeapAfter, Fact::TotalAfter, Fact::Promoted];
    let records = |_: &mut _| flavours.iter().map(Flavour::records).collect::<Result<Vec<_>>>();
    let records = planner.if_facts_wanted(&sizes, records);
    for (n, flavour) in flavours.iter().enumerate() {
        let probe = |role| flavour.with_settings(Probe::new(role));
        planner.entry(&flavour.begin, probe(Role::CollectionBegin))?;
        let mut end = probe(Role::CollectionEnd);
        if let Some(records) = &records {
            end = records[n].read_by(end);
        }
        planner.own_exits(&flavour.end, end)?;
    }
    Ok(flavours)
}

/// A file's version, such as 8.0.1525.16413, has the year of its build after the patch's number.
fn version(binary: &Binary) -> Option<String> {
    let file_version = strings::version_after(binary, "@(#)Version ")?;
    let numbers = Vec::from_iter(file_version.split('.').map_while(|n| n.parse::<u32>().ok()));
    let [major, minor, patch_and_year, ..] = numbers[..] else { return None };
    Some(format!("{major}.{minor}.{}", patch_and_year / 100))
}
