//! What each runtime tells the rest of ugc.

use anyhow::{Result, ensure};

use crate::{
    binary::{Binary, Machine},
    probe::{Plan, Tripwire, Wants, Workers},
    record::Heap,
    tuning::Meanings,
};

pub trait Runtime: Sync {
    /// Its name in `-l` and in every output.
    fn language(&self) -> &'static str;

    /// Whether `binary` holds this runtime's collector.
    fn recognises(&self, binary: &Binary) -> bool;

    /// The starts of the names under which a program loads it as a library.
    fn libraries(&self) -> &'static [&'static str] {
        &[]
    }

    /// The environment variables by which it is told to load its collector from a second file.
    fn collector_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// The CPUs on which its plan has been checked against the runtime's own log.
    fn machines(&self) -> &'static [Machine] {
        &[Machine::X86_64, Machine::Arm64]
    }

    /// Chooses the probes, in a file for one of [`Self::machines`]. An error says what was looked
    /// for, and what to do.
    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan>;

    /// `Some` if `binary` may copy its own code. This is asked of every file that gets a probe,
    /// whether or not this runtime recognises it.
    fn tripwire(&self, _binary: &Binary) -> Result<Option<Tripwire>> {
        Ok(None)
    }

    /// `None` if the thread that collects does all the work.
    fn workers(&self) -> Option<Workers> {
        None
    }

    /// The heap that a collection on thread `tid` works on.
    fn heap_of(&self, _tid: u32) -> Heap {
        Heap::Shared
    }

    /// What its reasons and its names of collections mean.
    fn meanings(&self) -> &'static Meanings {
        &Meanings::NONE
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
}
