//! The session's dealings with a command that it has started.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::Session;
use crate::{
    launch::{Command, Event, Verdict},
    process::Process,
    trace::signals::Signals,
};

pub(super) async fn next_event(
    command: &mut Option<Command>,
    signals: &Option<Signals>,
) -> Result<Event> {
    match (command, signals) {
        (Some(command), _) => Ok(command.next_event().await),
        (None, Some(signals)) => signals.next().await.map(|()| Event::Interrupted),
        (None, None) => bail!("there is no command"),
    }
}

impl Session<'_> {
    pub(super) fn watch_callable(&mut self, callable: u32) -> Option<Arc<Process>> {
        let pid = self.namespace.shown_pid(callable)?;
        self.watch.get(pid).or_else(|| Some(self.watch.add(Process::open(pid).ok()?)))
    }

    /// Probes what the command's processes have loaded, while they stand still.
    pub(super) fn on_event(&mut self, event: Event) {
        match event {
            Event::Stopped(stop) => {
                if let Some(process) = self.watch_callable(stop.pid) {
                    self.look_at(&process);
                    let has_runtime = self.tracer.is_tracing_program_of(process.pid());
                    stop.resume(if has_runtime { Verdict::Runtime } else { Verdict::NoRuntime });
                }
            }
            Event::Exited { pid, .. } => {
                self.namespace.shown_pid(pid).map_or((), |pid| self.tracer.forget(pid))
            }
            event => self.on_late_event(event),
        }
    }

    pub(super) fn on_late_event(&mut self, event: Event) {
        match event {
            Event::Interrupted => self.was_interrupted = true,
            Event::Finished { status, has_started, .. } => {
                (self.status, self.has_started) = (Some(status), has_started)
            }
            Event::Stopped(_) | Event::Exited { .. } => {}
        }
    }

    pub(super) fn has_outrun_hold(&self, process: &Process) -> bool {
        let is_held = |command: &Command| {
            process.ids(&self.namespace).is_ok_and(|ids| command.catches_loads_of(ids.callable))
        };
        self.command.as_ref().is_some_and(|command| !is_held(command))
    }

    pub(super) async fn wait_for_command(&mut self) -> Result<u8> {
        loop {
            if let Some(status) = self.status {
                return Ok(status);
            }
            let event = next_event(&mut self.command, &self.signals).await?;
            self.on_late_event(event);
        }
    }
}
