//! Starts a command, holds its processes still while they are probed, and stands in for it: its
//! signals, its stops and its exit status pass through ugc.
//!
//! One thread, the supervisor, is the command's parent, and tells the session what happens through
//! [`Event`]s. A process of its own, the [`Holder`], is the command's tracer. Both only ever wait in
//! `poll`, so whatever blocks or stops the rest of ugc cannot block the command.
//!
//! The terms used in this module:
//!
//! - The *session* is ugc's event loop (`session`), which examines and probes processes.
//! - The *hold* (`hold`) traces the command's processes with ptrace. It stops one that has just
//!   loaded code, until the session has answered with a [`Verdict`].
//! - A *member* is a process that counts as the command: the command itself, whatever a wrapper
//!   script starts, and with `--follow` also whatever a runtime starts.
//! - A *launcher* is a program that loads its runtime with `dlopen`, as `java` does.
//! - To *step* a process is to stop it at each system call, in order to see it load libraries.
//!
//! PIDs here are those of ugc's own PID namespace, which its system calls take. A `shown_pid` is
//! the PID in `/proc`, which differs if that was mounted for another namespace.

mod event;
mod executable;
mod family;
mod hold;
mod holder;
mod inherited;
mod job;
mod mailbox;
mod protocol;
mod relay;
mod signal_observer;
mod spawn;
mod stop;
mod supervisor;
mod sys;
#[cfg(test)]
mod tests;
mod tree;

use std::{ffi::OsString, sync::mpsc};

use anyhow::{Context, Result};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub use self::{
    event::Event,
    holder::Holder,
    inherited::{Inherited, block_signals},
    protocol::{Cause, Verdict},
    stop::{Held, Stop},
};
use self::{
    family::Family, holder::HolderProcess, mailbox::Mailbox, protocol::Request, spawn::Launch,
    supervisor::Supervisor,
};
use crate::sys::threads;

pub struct Command {
    events: UnboundedReceiver<Event>,
    mailbox: Mailbox<Request>,
    family: Family,
    _holder: HolderProcess,
}

impl Command {
    /// Starts the command. `before_exec` is called with its PID, and the command does not call
    /// `exec` until that has returned.
    pub fn start(
        words: &[OsString],
        holder: Holder,
        inherited: Inherited,
        before_exec: impl FnOnce(u32),
    ) -> Result<Self> {
        let launch = Launch::prepare(words, inherited)?;
        let Holder { link, stops, tree, process } = holder;
        let family = Family::adopt_orphans(tree)?;
        let (mailbox, inbox) = mailbox::open()?;
        let (event_sender, events) = unbounded_channel();
        let (outcome_sender, outcome) = mpsc::channel();

        // The observer obeys only the thread that seized it, so that thread starts it all.
        let their_family = family.clone();
        let supervise = move || match Supervisor::start(
            &launch,
            link,
            stops,
            their_family,
            inbox,
            event_sender,
        ) {
            Ok((supervisor, gate)) => {
                let _ = outcome_sender.send(Ok(gate));
                supervisor.run()
            }
            Err(error) => drop(outcome_sender.send(Err(error))),
        };
        threads::spawn("ugc-supervisor", supervise)?;
        let gate = outcome.recv()?.context("cannot start the command")?;
        before_exec(gate.pid.as_raw() as u32);
        drop(gate);
        Ok(Self { events, mailbox, family, _holder: process })
    }

    /// Waits for the next event. This is cancel-safe, so it may be used in `select!`.
    pub async fn next_event(&mut self) -> Event {
        self.events.recv().await.expect("the supervisor runs for as long as ugc does")
    }

    /// The live processes that count as the command. This reads `/proc` if the hold has let go of
    /// a process whose children count.
    pub fn members(&self) -> Vec<u32> {
        self.family.members().into_iter().map(|pid| pid.as_raw() as u32).collect()
    }

    /// Whether the hold is sure to report a [`Stop`] before `pid` runs any code that it has just
    /// loaded.
    pub fn catches_loads_of(&self, pid: u32) -> bool {
        self.family.catches_loads_of(nix::unistd::Pid::from_raw(pid as i32))
    }

    /// Ends the hold for good. Signals are still relayed, and [`Event::Finished`] still comes.
    pub fn release_all(&self) {
        self.mailbox.send(Request::ReleaseAll);
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        self.release_all();
    }
}
