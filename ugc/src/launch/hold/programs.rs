//! What earlier runs have shown about each program, so that a script's thousandth `grep` costs
//! one stop.

use std::{
    fs::File,
    io::Read,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use lru::LruCache;

use crate::launch::executable::Executable;

/// A launcher is stepped for at most this many system calls. It loads its runtime long before.
const LAUNCHER_CALLS: u32 = 5000;
/// A program that imports `dlopen` but names no runtime may still be a launcher that is told its
/// library's name. So it gets a trial: it is stepped for this many system calls, summed over all
/// its runs. The trial is short, because shells, make and compilers import `dlopen` too.
const TRIAL_CALLS: u32 = 500;
/// Each further run uses up this much of a trial, because its start is stepped and reported too.
const CALLS_PER_TRIAL_RUN: u32 = 50;
/// The most programs that get a trial.
const MAX_TRIALS: u32 = 4;
const MAX_KNOWN: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// What decides which code a program starts with: its file, and the loader's variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub executable: Executable,
    loader_variables: Vec<u8>,
}

impl Program {
    /// The program of a process that has just called `exec`. This reads only the kernel's memory
    /// and the process's new stack, so it does not block.
    pub fn of(shown_pid: u32) -> Option<Self> {
        let executable = Executable::of(shown_pid)?;
        // `/proc` gives this file a size of 0, so an empty buffer would grow in many small reads.
        let mut environment = Vec::with_capacity(8192);
        File::open(format!("/proc/{shown_pid}/environ"))
            .ok()?
            .read_to_end(&mut environment)
            .ok()?;
        let variables = environment.split_inclusive(|&byte| byte == 0);
        Some(Self {
            executable,
            loader_variables: variables
                .filter(|v| v.starts_with(b"LD_"))
                .flatten()
                .copied()
                .collect(),
        })
    }
}

/// A number of system calls that may still be stepped. Its clones draw on the same number.
#[derive(Clone, Debug, Default)]
pub struct Allowance(Arc<AtomicU32>);

impl Allowance {
    fn of(calls: u32) -> Self {
        Self(Arc::new(calls.into()))
    }

    pub fn for_launcher() -> Self {
        Self::of(LAUNCHER_CALLS)
    }

    pub fn spend(&self, calls: u32) {
        self.0.store(self.0.load(Relaxed).saturating_sub(calls), Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

enum Known {
    /// It starts without a runtime, and is stepped beyond its start while the allowance lasts.
    Plain(Allowance),
    /// One of its runs has had a runtime, so a run that starts without may load one later.
    HasRuntime,
}

pub struct Programs {
    known: LruCache<Program, Known>,
    trials: u32,
}

impl Default for Programs {
    fn default() -> Self {
        Self { known: LruCache::sparse(MAX_KNOWN), trials: 0 }
    }
}

impl Programs {
    /// Whether `program` is known to have no runtime, and so may run without being stepped or
    /// reported.
    pub fn is_plain(&mut self, program: &Program) -> bool {
        matches!(self.known.get(program), Some(Known::Plain(allowance)) if allowance.is_spent())
    }

    /// Notes that `program` has started without a runtime. Returns how far to step this run.
    pub fn note_plain_start(&mut self, program: &Program, calls_dlopen: bool) -> Allowance {
        match self.known.get(program) {
            Some(Known::HasRuntime) => Allowance::for_launcher(),
            Some(Known::Plain(allowance)) => {
                allowance.spend(CALLS_PER_TRIAL_RUN);
                allowance.clone()
            }
            None => {
                let gets_trial = calls_dlopen && self.trials < MAX_TRIALS;
                self.trials += u32::from(gets_trial);
                let allowance = Allowance::of(if gets_trial { TRIAL_CALLS } else { 0 });
                self.known.put(program.clone(), Known::Plain(allowance.clone()));
                allowance
            }
        }
    }

    pub fn note_runtime(&mut self, program: &Program) {
        self.known.put(program.clone(), Known::HasRuntime);
    }
}
