//! The session's dealings with a command that it has started.

use std::sync::Arc;

use anyhow::{Result, bail};
use nix::sys::signal::Signal;

use super::Session;
use crate::{
    discover::{Command, Event},
    process::Process,
};

impl Session<'_> {
    pub(super) fn watch_callable(&mut self, callable: u32) -> Option<Arc<Process>> {
        let pid = self.namespace.shown_pid(callable)?;
        self.watch.get(pid).or_else(|| Some(self.watch.add(Process::open(pid).ok()?)))
    }

    /// Probes what the command's processes have loaded, while they stand still.
    pub(super) fn serve_command(&mut self) {
        while let Some(event) = self.command.as_mut().and_then(Command::next_event) {
            let (Event::Loaded(callable)
            | Event::Forked(callable)
            | Event::Exited { pid: callable, .. }) = event;
            let mut has_runtime = false;
            match event {
                Event::Exited { .. } => {
                    self.namespace.shown_pid(callable).map_or((), |pid| self.tracer.forget(pid))
                }
                // Without --follow, only what wrappers start counts as the command.
                Event::Forked(_) if !self.config.follow && self.is_child_of_runtime(callable) => {
                    self.command.iter_mut().for_each(|command| command.hold.release(callable));
                    continue;
                }
                Event::Loaded(_) | Event::Forked(_) => {
                    if let Some(process) = self.watch_callable(callable) {
                        self.look_at(&process);
                        has_runtime = self.tracer.is_tracing_program_of(process.pid());
                    }
                }
            }
            self.command.iter_mut().for_each(|command| command.hold.resume(event, has_runtime));
        }
    }

    fn is_child_of_runtime(&self, callable: u32) -> bool {
        let parent =
            self.namespace.shown_pid(callable).and_then(|pid| Process::open(pid).ok()?.parent());
        parent.is_some_and(|parent| self.tracer.is_tracing_program_of(parent))
    }

    pub(super) fn has_outrun_hold(&self, process: &Process) -> bool {
        let is_held = |command: &Command| {
            process
                .ids(&self.namespace)
                .is_ok_and(|ids| command.hold.catches_loads_of(ids.callable))
        };
        self.command.as_ref().is_some_and(|command| !is_held(command))
    }

    pub(super) async fn wait_for_command(&mut self) -> Result<u8> {
        loop {
            let Some(command) = &mut self.command else { bail!("there is no command") };
            while let Some(event) = command.next_event() {
                command.hold.resume(event, false);
            }
            if let Some(status) = command.status {
                return Ok(status);
            }
            let received = self.signals.next().await?;
            if received.signal != Signal::SIGCHLD {
                self.on_signal(received);
            }
        }
    }
}
