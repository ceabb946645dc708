//! One run of a program, from its `exec` on: which of its system calls to stop at, and when it has
//! loaded code that the session must see. It makes no system call itself.

use std::{mem, ops::Range};

use super::{
    inspect::{Inspection, Traits},
    programs::{Allowance, Program, Programs},
};
use crate::launch::{Cause, Verdict};

/// The hold gives up on a start that is not over after this many checks.
const MAX_START_CHECKS: u32 = 5000;

/// A system call that a thread is about to make.
#[derive(Clone, Copy, Debug)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
    /// Where in the process it is made from.
    pub address: u64,
    pub is_from_main_thread: bool,
}

/// What must happen before a thread makes a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The hold must find out whether the start is over, and tell [`Run::end_start`] if so.
    StartCheck,
    /// The session must see the process.
    Report,
}

/// How a held process is resumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Stop at each system call.
    Step,
    /// Stop only at `exec`, `fork` and signals.
    Run,
    /// Detach, because the program needs ptrace for itself.
    LetGo,
}

#[derive(Clone, Debug, Default)]
enum Phase {
    /// The dynamic loader, whose code is at `loader`, is loading the program's libraries and running
    /// their constructors.
    Starting { loader: Range<u64>, checks: u32, has_unreported_libraries: bool },
    /// The start is over, and what follows is not decided yet.
    Started,
    /// It may load a runtime with `dlopen`.
    Launching(Allowance),
    #[default]
    Running,
}

/// The default is a run that has no runtime and is not stepped.
#[derive(Clone, Debug, Default)]
pub struct Run {
    program: Option<Program>,
    phase: Phase,
    traits: Traits,
    has_runtime: bool,
    /// Whether that has yet to load its collector.
    lacks_collector: bool,
    /// Whether it may have a runtime that ugc has missed, as when a stop got no verdict or no
    /// inspection.
    is_in_doubt: bool,
    /// The file descriptor of the library that is being loaded, from the `mmap` of its code until
    /// its `close`.
    open_library: Option<u64>,
}

impl Run {
    pub fn after_exec(program: Option<Program>) -> Self {
        Self { program, phase: Phase::Started, ..Self::default() }
    }

    /// A run whose start the hold did not see.
    pub fn unseen() -> Self {
        Self { is_in_doubt: true, ..Self::default() }
    }

    pub fn has_runtime(&self) -> bool {
        self.has_runtime
    }

    pub fn may_have_runtime(&self) -> bool {
        self.has_runtime || self.is_in_doubt
    }

    pub fn catches_loads(&self) -> bool {
        !matches!(self.phase, Phase::Running)
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.phase, Phase::Starting { .. } | Phase::Started)
    }

    /// Gives up on catching libraries, because some may have been missed.
    pub fn lose_track(&mut self) {
        self.is_in_doubt |= self.is_starting() || (self.catches_loads() && self.traits.is_launcher);
        self.phase = Phase::Running;
    }

    /// Records the session's verdict and the inspection's results from one stop.
    pub fn learn(&mut self, cause: Cause, verdict: Verdict, inspection: Option<Inspection>) {
        self.lacks_collector = verdict == Verdict::PartOfRuntime;
        self.has_runtime |= verdict == Verdict::Runtime || self.lacks_collector;
        self.is_in_doubt |= verdict == Verdict::Unknown || inspection.is_none();
        let Inspection { traits, loader } = inspection.unwrap_or_default();
        self.traits.is_launcher |= traits.is_launcher;
        self.traits.is_sanitized |= traits.is_sanitized;
        if cause == Cause::Exec {
            self.traits.calls_dlopen = traits.calls_dlopen;
            // A program that imports `ptrace` is let go, unless its executable may have a runtime:
            // php-fpm can trace its own workers, and must be followed all the same. gdb is let go,
            // because its Python is in a library.
            self.traits.calls_ptrace = traits.calls_ptrace && verdict == Verdict::NoRuntime;
            if let Some(loader) = loader {
                self.phase = Phase::Starting { loader, checks: 0, has_unreported_libraries: false };
            }
        }
    }

    pub fn need_before(&mut self, call: &SystemCall) -> Option<Need> {
        let has_loaded = self.finishes_library(call);
        match &mut self.phase {
            Phase::Starting { loader, checks, has_unreported_libraries } => {
                // A function that the user has named may be the first thing that the program runs.
                // The loader maps every library, then relocates each and makes its tables read-only,
                // and only then runs constructors. So one report covers them all.
                *has_unreported_libraries |= has_loaded;
                let is_relocating = call.number == libc::SYS_mprotect
                    && call.arguments[2] == libc::PROT_READ as u64
                    && self.open_library.is_none();
                if is_relocating && mem::take(has_unreported_libraries) {
                    return Some(Need::Report);
                }
                // A runtime gets its heap and sets its signals before it collects, so its first
                // system call is early enough. Other threads would run on while one was stopped.
                if loader.contains(&call.address) || !call.is_from_main_thread {
                    return None;
                }
                *checks += 1;
                if *checks <= MAX_START_CHECKS {
                    return Some(Need::StartCheck);
                }
                self.lose_track();
                None
            }
            Phase::Launching(allowance) => {
                allowance.spend(1);
                has_loaded.then_some(Need::Report)
            }
            Phase::Started | Phase::Running => None,
        }
    }

    /// Notes that the constructors have run. The session must see the process now.
    pub fn end_start(&mut self) {
        if let Phase::Starting { .. } = self.phase {
            self.phase = Phase::Started;
        }
    }

    /// Whether `call` ends the loading of a library. A loader maps all of one, and then closes it.
    fn finishes_library(&mut self, call: &SystemCall) -> bool {
        let [first, _, protection, flags, descriptor, _] = call.arguments;
        let maps_code =
            protection as i32 & libc::PROT_EXEC != 0 && flags as i32 & libc::MAP_ANONYMOUS == 0;
        if call.number == libc::SYS_mmap && maps_code {
            self.open_library = Some(descriptor);
        }
        call.number == libc::SYS_close
            && self.open_library.take_if(|open| *open as i32 == first as i32).is_some()
    }

    /// Decides how to resume the process, and records in `programs` what its start has shown.
    pub fn pace(&mut self, programs: &mut Programs) -> Pace {
        if matches!(self.phase, Phase::Started) {
            self.phase = self.allowance(programs).map_or(Phase::Running, Phase::Launching);
        }
        if let Some(program) = self.program.take_if(|_| self.has_runtime) {
            programs.note_runtime(&program);
        }
        if let Phase::Launching(allowance) = &self.phase
            && (self.has_runtime && !self.lacks_collector || allowance.is_spent())
        {
            self.phase = Phase::Running;
        }
        match self.phase {
            Phase::Running if self.needs_ptrace() => Pace::LetGo,
            Phase::Running => Pace::Run,
            _ => Pace::Step,
        }
    }

    fn needs_ptrace(&self) -> bool {
        self.traits.is_sanitized || self.traits.calls_ptrace
    }

    /// How far to step the program beyond its start.
    fn allowance(&self, programs: &mut Programs) -> Option<Allowance> {
        if self.has_runtime && !self.lacks_collector || self.needs_ptrace() {
            return None;
        }
        if self.traits.is_launcher || self.lacks_collector {
            return Some(Allowance::for_launcher());
        }
        let program = self.program.as_ref().filter(|_| !self.is_in_doubt)?;
        Some(programs.note_plain_start(program, self.traits.calls_dlopen))
    }
}

#[cfg(test)]
mod tests;
