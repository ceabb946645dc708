//! Decides whether a process that cannot be traced is a warning or the error that ends ugc.

use std::mem;

use anyhow::{Error, Result, anyhow};

use crate::{attach::is_short_of_descriptors, sys::diagnostics::with_remedy};

#[derive(Default)]
pub struct Failures {
    /// Those from before the trace began, by PID. They are held back until it is known whether any
    /// process can be traced.
    early: Vec<(u32, Error)>,
    /// Why the only process that there was to trace is not traced.
    fatal: Option<Error>,
    /// A process that has yet to load a runtime, while no other is traced either.
    awaited: Option<u32>,
    has_attached: bool,
    has_warned: bool,
    has_warned_of_shortage: bool,
}

impl Failures {
    pub fn hold_back(&mut self, pid: u32, failure: Error) {
        self.early.push((pid, failure));
    }

    /// Warns of those that were held back. If `is_in_vain`, the last is returned instead.
    pub fn release(&mut self, is_in_vain: bool) -> Result<()> {
        let mut failures = mem::take(&mut self.early);
        failures.sort_by_key(|(pid, _)| *pid);
        let last = failures.pop_if(|_| is_in_vain);
        for (_, failure) in failures {
            self.warn(&failure);
        }
        match last {
            Some((_, failure)) => Err(failure),
            None if is_in_vain => Err(anyhow!("the process exited before it could be traced")),
            None => Ok(()),
        }
    }

    /// Takes a failure that leaves nothing to trace, unless it may pass.
    pub fn end_with(&mut self, failure: Error) {
        if is_short_of_descriptors(&failure) {
            self.warn(&failure);
        } else {
            self.fatal = Some(failure);
        }
    }

    /// A lack of descriptors may strike hundreds of processes at once, so only the first is named.
    pub fn warn(&mut self, failure: &Error) {
        self.has_warned = true;
        if !is_short_of_descriptors(failure) {
            log::warn!("{failure:#}");
        } else if !mem::replace(&mut self.has_warned_of_shortage, true) {
            log::warn!(
                "{}. ugc keeps trying, for this process and any other, and misses their \
                 collections meanwhile",
                with_remedy(failure)
            );
        }
    }

    /// Makes it an error if the trace ends with no runtime, now that it waits for one in `pid`.
    pub fn await_runtime(&mut self, pid: u32) {
        self.awaited = Some(pid).filter(|_| !self.has_attached);
    }

    /// Notes that a runtime is traced. Returns whether it is the first, and was waited for.
    pub fn end_wait(&mut self) -> bool {
        self.has_attached = true;
        self.awaited.take().is_some()
    }

    pub fn has_warned(&self) -> bool {
        self.has_warned
    }

    pub fn take_fatal(&mut self) -> Result<()> {
        let in_vain =
            |pid| anyhow!("nothing was traced: process {pid} loaded no runtime that ugc traces");
        self.fatal.take().or(self.awaited.map(in_vain)).map_or(Ok(()), Err)
    }
}
