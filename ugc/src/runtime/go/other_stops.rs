//! The stops of the world that are not the collector's. All pass through `stopTheWorld`.
//!
//! From Go 1.21 a stop's reason is a number, which indexes a table of names in the binary. Before
//! that it is a string which the process never reads, and whose page may therefore not be in
//! memory. In those releases ugc tells the reason from the function that asked for the stop, and
//! gives it the name that later releases use.

use anyhow::{Context, Result};

use super::{
    functions::Functions,
    probes::Role,
    strings::{STRING_BYTES, string_at},
};
use crate::{
    code::{
        arch::Statement,
        locate::{Function, strings::EnumNames},
    },
    probe::{Field, Hit, Planner, Probe, Value, Word},
    record::Text,
};

const STOP: &str = "runtime.stopTheWorld";
const START: &str = "runtime.startTheWorld";

/// One of the `stwReasonStrings` in `src/runtime/proc.go`, and its index.
pub(super) const SWEEP_TERMINATION: &str = "GC sweep termination";
const SWEEP_TERMINATION_REASON: usize = 2;
/// Go 1.26 has 17 reasons.
const MAX_REASONS: u64 = 32;
/// `stopTheWorld` takes the addresses of three globals.
const MAX_TABLES: usize = 8;

/// The description of a stop whose purpose ugc did not see.
pub(super) const UNNAMED: &str = "unknown operation";

/// Each function that stops the world before Go 1.21, and the later name of its reason.
const CALLERS: [(&str, &str); 10] = [
    ("runtime.ReadMemStats", "read mem stats"),
    ("runtime.Stack", "all goroutines stack trace"),
    ("runtime/debug.WriteHeapDump", "write heap dump"),
    ("runtime.GoroutineProfile", "goroutine profile"),
    ("runtime.goroutineProfileWithLabels", "goroutine profile"),
    ("runtime.goroutineProfileWithLabelsConcurrent", "goroutine profile"),
    ("runtime.GOMAXPROCS", "GOMAXPROCS"),
    ("runtime.StartTrace", "start trace"),
    ("runtime.StopTrace", "stop trace"),
    ("syscall.runtime_doAllThreadsSyscall", "AllThreadsSyscall"),
];
/// The first this many of [`CALLERS`] are functions that a program calls itself. Their descriptions
/// give the function as well as the reason, since users look for the name that they wrote.
const PUBLIC_CALLERS: usize = 3;

pub(super) const REASON: Field<Word> = Field::new("reason");
/// Where `stopTheWorld` returns to, and where that function does, as it may be `stopTheWorldGC`.
const RETURN_ADDRESSES: [Field<Word>; 2] = [Field::new("caller"), Field::new("outer_caller")];

/// How this build tells what a stop is for.
#[derive(Clone, Default)]
pub(super) enum Reasons {
    #[default]
    Unknown,
    ByNumber(EnumNames),
    ByCaller(Vec<(Function, &'static str)>),
}

impl Reasons {
    /// Takes the hit at a stop's begin.
    pub fn describe(&self, hit: &Hit) -> Text {
        let Some(reason) = self.of(hit) else { return UNNAMED.into() };
        match CALLERS[..PUBLIC_CALLERS].iter().find(|(_, known)| *known == reason) {
            Some((function, _)) => format!("{reason} ({function})").into(),
            None => reason.into(),
        }
    }

    fn of(&self, hit: &Hit) -> Option<String> {
        match self {
            Self::Unknown => None,
            Self::ByNumber(names) => names.of(hit.get(REASON)),
            Self::ByCaller(callers) => RETURN_ADDRESSES.into_iter().find_map(|field| {
                let address = hit.file_address(field)?;
                let (_, reason) = callers.iter().find(|(code, _)| code.contains(&address))?;
                Some((*reason).to_owned())
            }),
        }
    }
}

/// Adds the probes for these stops. See [`Functions::has_unlinked_stacks`] for `is_unlinked`.
pub(super) fn probe(
    planner: &mut Planner<Role>,
    functions: &Functions,
    is_unlinked: bool,
) -> Result<Reasons> {
    functions.probe_start(planner, START, Probe::new(Role::OtherDone))?;

    let (abi, begin) = (planner.abi(), Probe::edge(Role::StopForOther));
    if let Ok(names) = reason_names(functions) {
        if is_unlinked && planner.wants.stacks {
            let asked = Probe::new(Role::AskedForOther).walked();
            let call = functions.stack_switch_in(STOP)?;
            planner.instruction(&format!("a call in {STOP}"), call, asked)?;
        }
        let begin = if is_unlinked { begin } else { begin.walked() };
        let reason = Value::from(abi.go_argument).byte();
        functions.probe_stop(planner, STOP, begin.read(REASON, reason))?;
        return Ok(Reasons::ByNumber(names));
    }
    let [caller, outer_caller] = RETURN_ADDRESSES;
    let begin = begin
        .walked()
        .read(caller, abi.return_address(0))
        .read(outer_caller, abi.return_address(1))
        .with_load_address();
    // Once the closure runs, the collector may move the goroutine's stack, and its frames.
    planner.instruction(&format!("the stop in {STOP}"), functions.stack_switch_in(STOP)?, begin)?;
    Ok(Reasons::ByCaller(linked_callers(functions)))
}

/// The linker leaves out the functions that a program never calls.
fn linked_callers(functions: &Functions) -> Vec<(Function, &'static str)> {
    let locate = |(name, reason)| Some((functions.table.function(name).ok()?.range(), reason));
    CALLERS.into_iter().filter_map(locate).collect()
}

/// Reads `stwReasonStrings`, which `stopTheWorld` indexes. It is known by its entry for sweep
/// termination, whose number has never changed.
fn reason_names(functions: &Functions) -> Result<EnumNames> {
    let tables = functions.find(&functions.table.function(STOP)?, |found| match found {
        Statement::Address { of } => Some(of),
        _ => None,
    })?;
    let read = |table: u64| -> Vec<_> {
        (0..MAX_REASONS)
            .map(|n| string_at(functions.binary, table.wrapping_add(STRING_BYTES * n)))
            .collect()
    };
    let mut tables = tables.into_iter().take(MAX_TABLES).map(read);
    let names =
        tables.find(|names| names[SWEEP_TERMINATION_REASON].as_deref() == Some(SWEEP_TERMINATION));
    names.map(EnumNames).context("it has no such table")
}
