//! The session's dealings with a command that it has started.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::Session;
use crate::{
    attach::tracer::Occasion,
    launch::{Command, Event},
    process::Process,
    sys::signals::Signals,
};

/// A command that runs on for this long after a signal has handled it. The signal then no longer
/// cuts short ugc's wait for the reader of its output.
const SIGNAL_MEMORY: Duration = Duration::from_secs(10);
/// The most processes that a warning names.
const MAX_NAMED: usize = 8;

/// What tells a session to end.
pub enum Control {
    Signals(Signals),
    /// A command, which also gets the signals that are sent to ugc.
    Command(Command),
}

#[derive(Clone, Copy)]
pub struct CommandExit {
    pub status: u8,
    /// Whether the command's `exec` succeeded.
    pub has_started: bool,
}

impl Control {
    pub async fn next_event(&mut self) -> Event {
        match self {
            Self::Command(command) => command.next_event().await,
            Self::Signals(signals) => {
                // If signals cannot be read, nothing else could end the trace.
                let _ = signals.next().await;
                Event::Interrupted
            }
        }
    }
}

impl Session<'_> {
    pub(super) fn command(&self) -> Option<&Command> {
        match &self.control {
            Control::Command(command) => Some(command),
            Control::Signals(_) => None,
        }
    }

    pub(super) fn on_event(&mut self, event: Event) {
        match event {
            Event::Stopped(stop) => {
                if let Some(process) = self.watch_member(stop.pid) {
                    log::info!("holding process {} at its {:?}", process.pid(), stop.cause);
                    self.held.insert(stop.pid, process.clone());
                    self.tracer.look_at(&process, Occasion::Held(stop));
                }
            }
            Event::Exited { pid, cpu_ns } => {
                if let Some(process) = self.held.remove(&pid) {
                    self.watch.remove(&process);
                    self.tracer.forget(process.pid(), cpu_ns);
                }
            }
            Event::Finished { ref left, .. } => {
                self.warn_of_survivors(left);
                self.on_event_after_trace(event);
            }
            Event::Interrupted => self.on_event_after_trace(event),
        }
    }

    pub(super) fn on_event_after_trace(&mut self, event: Event) {
        match event {
            Event::Interrupted => self.interrupted_at = Some(Instant::now()),
            Event::Finished { status, has_started, .. } => {
                self.exit = Some(CommandExit { status, has_started });
                self.interrupted_at.take_if(|at| at.elapsed() > SIGNAL_MEMORY);
            }
            Event::Stopped(_) | Event::Exited { .. } => {}
        }
    }

    /// Warns of the processes that outlive the command. ugc exits with its command all the same,
    /// because whoever started ugc is waiting for that.
    fn warn_of_survivors(&self, left: &[u32]) {
        let pids = left.iter().filter_map(|&callable| self.namespace.shown_pid(callable));
        let pids: Vec<String> = pids.map(|pid| pid.to_string()).collect();
        if !pids.is_empty() {
            log::warn!(
                "the command has exited, and the trace ends with it, but it leaves {} running. \
                 To keep tracing: ugc -f {}",
                if pids.len() == 1 {
                    "a process".into()
                } else {
                    format!("{} processes", pids.len())
                },
                pids[..pids.len().min(MAX_NAMED)].join(" "),
            );
        }
    }

    /// The hold does not see every load of a library, so the command's processes are polled too.
    pub(super) fn watch_members(&mut self) {
        for member in self.command().map(Command::members).unwrap_or_default() {
            self.watch_member(member);
        }
    }

    fn watch_member(&mut self, callable: u32) -> Option<Arc<Process>> {
        self.descendants.note_member(callable);
        self.watch_callable(callable)
    }

    pub(super) fn watch_callable(&mut self, callable: u32) -> Option<Arc<Process>> {
        let pid = self.namespace.shown_pid(callable)?;
        self.watch.get(pid).or_else(|| Some(self.watch.add(Process::open(pid).ok()?)))
    }

    /// Whether the hold will report the exit of `pid`, with its final CPU time.
    pub(super) fn expects_exit_of(&self, pid: u32) -> bool {
        self.held.values().any(|process| process.pid() == pid)
    }

    pub(super) fn has_outrun_hold(&self, process: &Process) -> bool {
        let is_held = |command: &Command| {
            process.ids(&self.namespace).is_ok_and(|ids| command.catches_loads_of(ids.callable))
        };
        self.command().is_some_and(|command| !is_held(command))
    }

    pub(super) async fn wait_for_command(&mut self) -> u8 {
        loop {
            if let Some(exit) = self.exit {
                return exit.status;
            }
            let event = self.control.next_event().await;
            self.on_event_after_trace(event);
        }
    }
}
