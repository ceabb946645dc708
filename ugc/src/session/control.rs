//! What tells a session to end: a signal, or the exit of its command.

use std::time::{Duration, Instant};

use crate::{
    launch::{Command, Event},
    process::{Namespace, Process},
    sys::signals::Signals,
};

/// A command that runs on for this long after a signal has handled it. The signal then no longer
/// cuts short ugc's wait for the reader of its output.
const SIGNAL_MEMORY: Duration = Duration::from_secs(10);
/// The most processes that a warning names.
const MAX_NAMED: usize = 8;

pub struct Control {
    source: Source,
    namespace: Namespace,
    exit: Option<CommandExit>,
    interrupted_at: Option<Instant>,
}

pub enum Source {
    Signals(Signals),
    /// A command, which also gets the signals that are sent to ugc.
    Command(Command),
}

#[derive(Clone, Copy)]
struct CommandExit {
    status: u8,
    /// Whether the command's `exec` succeeded.
    has_started: bool,
}

impl Control {
    pub fn new(source: Source, namespace: Namespace) -> Self {
        Self { source, namespace, exit: None, interrupted_at: None }
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.source {
            Source::Command(command) => Some(command),
            Source::Signals(_) => None,
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted_at.is_some()
    }

    /// Whether the command has exited or, without one, a signal has come.
    pub fn asks_to_end(&self) -> bool {
        if self.command().is_some() { self.exit.is_some() } else { self.is_interrupted() }
    }

    /// Whether there was a command, which has run and exited.
    pub fn has_run_command(&self) -> bool {
        self.exit.is_some_and(|exit| exit.has_started)
    }

    /// This is cancel-safe.
    pub async fn next_event(&mut self) -> Event {
        let event = match &mut self.source {
            Source::Command(command) => command.next_event().await,
            Source::Signals(signals) => {
                // If signals cannot be read, nothing else could end the trace.
                let _ = signals.next().await;
                Event::Interrupted
            }
        };
        match event {
            Event::Interrupted => self.interrupted_at = Some(Instant::now()),
            Event::Finished { status, has_started, .. } => {
                self.exit = Some(CommandExit { status, has_started });
                self.interrupted_at.take_if(|at| at.elapsed() > SIGNAL_MEMORY);
            }
            Event::Stopped(_) | Event::Exited { .. } => {}
        }
        event
    }

    /// The command's exit status, or 0 if there is none.
    pub async fn wait_for_command(&mut self) -> u8 {
        while self.command().is_some() && self.exit.is_none() {
            self.next_event().await;
        }
        self.exit.map_or(0, |exit| exit.status)
    }

    /// Whether `process` belongs to the command, and may have run code that it loaded before the
    /// hold could stop it.
    pub fn has_outrun_hold(&self, process: &Process) -> bool {
        let is_held = |command: &Command| {
            process.ids(&self.namespace).is_ok_and(|ids| command.catches_loads_of(ids.callable))
        };
        self.command().is_some_and(|command| !is_held(command))
    }

    /// Warns of the processes that outlive the command. ugc exits with its command all the same,
    /// because whoever started ugc is waiting for that.
    pub fn warn_of_survivors(&self, left: &[u32]) {
        let pids = left.iter().filter_map(|&callable| self.namespace.shown_pid(callable));
        let pids: Vec<String> = pids.map(|pid| pid.to_string()).collect();
        let count = match pids.len() {
            0 => return,
            1 => "a process".into(),
            count => format!("{count} processes"),
        };
        log::warn!(
            "the command has exited, and the trace ends with it, but it leaves {count} running. \
             To keep tracing: ugc -f {}",
            pids[..pids.len().min(MAX_NAMED)].join(" "),
        );
    }
}
