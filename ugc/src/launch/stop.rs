//! A process that stands still, as the session sees it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::mailbox::{Mailbox, Message};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It has called `exec`, and has run no instruction of the new program.
    Exec,
    /// It has just left its dynamic loader, or has mapped a library with `dlopen`.
    Load,
    /// It is a new copy of a process that has, or may have, a runtime.
    Fork,
}

/// What the session found in the program that a stopped process now runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A runtime, whether or not it can be traced.
    Runtime,
    /// No runtime. Later runs of the same program need not be reported.
    NoRuntime,
    Unknown,
}

/// A stopped process that waits for the session. Dropping this resumes it, with
/// [`Verdict::Unknown`].
pub struct Stop {
    pub pid: u32,
    pub cause: Cause,
    held: Held,
    verdict: Verdict,
    mailbox: Mailbox,
}

impl Stop {
    pub(super) fn new(pid: u32, cause: Cause, held: Held, mailbox: Mailbox) -> Self {
        Self { pid, cause, held, verdict: Verdict::Unknown, mailbox }
    }

    /// A handle that tells, from any thread, whether this stop still lasts.
    pub fn witness(&self) -> Held {
        self.held.clone()
    }

    /// Resumes the process, by dropping `self` with the verdict set.
    pub fn resume(mut self, verdict: Verdict) {
        self.verdict = verdict;
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        self.held.end();
        self.mailbox.send(Message::Resume(self.witness(), self.verdict));
    }
}

/// Tells whether one stop still lasts. Two are equal if they are about the same stop.
#[derive(Clone, Debug)]
pub struct Held(Arc<AtomicBool>);

impl Held {
    pub(super) fn begin() -> Self {
        Self(Arc::new(AtomicBool::new(true)))
    }

    /// Must be called before the process is resumed.
    pub(super) fn end(&self) {
        self.0.store(false, Ordering::SeqCst);
    }

    /// If true, the process has stood still ever since the stop, and so during all that the caller
    /// did before asking. After `dlopen`, that holds only for the thread that called it.
    pub fn is_still_stopped(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
