//! The runtimes that ugc knows. Each says how to recognise it, where to probe it, and how its hits
//! become collections. None does any I/O on a process, and none reads a clock.

mod boehm;
mod bun;
pub mod custom;
mod declined;
mod deno;
mod dotnet;
mod ghc;
mod go;
mod java;
mod node;
mod php;
mod pypy;
mod python;
mod racket;
mod ruby;
mod spidermonkey;
mod v8;

use anyhow::{Error, Result, anyhow, ensure};

pub use self::declined::Declined;
use crate::{
    binary::{Binary, Machine},
    probe::{Wants, Workers, plan::Plan},
    record::Heap,
};

pub static ALL: &[&dyn Runtime] = &[
    &java::Java,
    &python::Python,
    &ruby::Ruby,
    &node::Node,
    &go::Go,
    &racket::Racket,
    &spidermonkey::SpiderMonkey,
    &php::Php,
    &dotnet::DotNet,
    &deno::Deno,
    &bun::Bun,
    &ghc::Ghc,
    &boehm::Boehm,
    &pypy::PyPy,
];

pub trait Runtime: Sync {
    /// Its name in `-l` and in every output.
    fn language(&self) -> &'static str;

    /// Whether `binary` holds this runtime's collector.
    fn recognises(&self, binary: &Binary) -> bool;

    /// The CPUs on which its plan has been checked against the runtime's own log.
    fn machines(&self) -> &'static [Machine] {
        &[Machine::X86_64, Machine::Arm64]
    }

    /// Chooses the probes, in a file for one of [`Self::machines`]. An error says what was looked
    /// for, and what to do.
    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan>;

    /// `None` if the thread that collects does all the work.
    fn workers(&self) -> Option<Workers> {
        None
    }

    /// The heap that a collection on thread `tid` works on.
    fn heap_of(&self, _tid: u32) -> Heap {
        Heap::Shared
    }

    /// The runtime's own reasons for a collection that the program asked for. Empty if its reasons
    /// do not tell those apart.
    fn explicit_reasons(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether the user defined this runtime on the command line. If so, its probes must match only
    /// one file of a process.
    fn is_named_by_user(&self) -> bool {
        false
    }

    /// Advice for the user when none of `binaries` holds this runtime, such as near matches for a
    /// name.
    fn explain_absence(&self, _binaries: &[Binary]) -> Option<String> {
        None
    }
}

impl dyn Runtime {
    /// As [`Runtime::plan`], for a file of any CPU.
    pub fn plan_if_ported(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let (machine, language) = (binary.machine(), self.language());
        let known = Vec::from_iter(self.machines().iter().map(Machine::to_string)).join(" and ");
        ensure!(
            self.machines().contains(&machine),
            "it is {language} for {machine}, which ugc traces only on {known}: run such a build, \
             or name its collector's function with --begin"
        );
        self.plan(binary, wants)
    }

    /// Whether a collection for `reason` was asked for, if the reason tells.
    pub fn is_explicit(&self, reason: Option<&str>) -> Option<bool> {
        let reasons = self.explicit_reasons();
        reason.filter(|_| !reasons.is_empty()).map(|reason| reasons.contains(&reason))
    }
}

pub fn by_language(name: &str) -> Option<&'static dyn Runtime> {
    ALL.iter().copied().find(|runtime| runtime.language().eq_ignore_ascii_case(name))
}

/// `java, python, ...`
pub fn languages() -> String {
    ALL.iter().map(|runtime| runtime.language()).collect::<Vec<_>>().join(", ")
}

/// The first two numbers of a version such as `3.11.2`.
fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or(0)))
}

/// Borrows the result of a search that is done once and that several facts depend on. Each of them
/// gets its own copy of the error.
fn shared<T>(result: &Result<T>) -> Result<&T> {
    result.as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// The refusal of a build that has neither USDT probes nor symbols, and whose code `error` says is
/// not as ugc expects. Symbols would get round that.
fn unrecognised_code(error: Error) -> Error {
    anyhow!("it is stripped, and ugc cannot find its collector: {error:#}: {INSTALL_SYMBOLS}")
}

/// The refusal of a build of a runtime that ugc only ever finds by its code.
fn unknown_code(error: Error) -> Error {
    anyhow!("ugc cannot find its collector in this build: {error:#}: {OTHER_BUILD}")
}

const OTHER_BUILD: &str = "docs/runtimes.md lists the builds that ugc knows";

/// The limit of a runtime whose collector finds only the cycles that reference counting leaves.
const REFERENCE_COUNTING: &str = "freeing by reference counts is not shown, however long it takes";

/// The remedy for a build that lacks the symbols which a route needs.
const INSTALL_SYMBOLS: &str = "install its debug symbols, or run a build that is not stripped";
