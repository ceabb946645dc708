//! The session's dealings with processes: which to attach to, and what a failure means.

use std::sync::Arc;

use anyhow::{Error, Result};

use super::Session;
use crate::{diagnostics, discover::Change, process::Process};

impl Session<'_> {
    /// Fails unless something among `pids` can be traced, now or under `--follow` later.
    pub(super) fn attach_to_named(&mut self, pids: &[u32]) -> Result<()> {
        let mut failures = Vec::new();
        for &pid in pids {
            match Process::named_by_user(pid) {
                Ok(process) if self.watch.get(process.pid()).is_some() => {}
                Ok(process) => {
                    let process = self.watch.add(process);
                    let look = self.tracer.look_at(&process);
                    if look.attached.is_empty() && look.failures.is_empty() && !self.config.follow {
                        failures.push(self.tracer.catalog.explain_absence(&process));
                    }
                    failures.extend(look.failures);
                }
                Err(error) => failures.push(error),
            }
        }
        let may_trace =
            self.tracer.is_tracing_any() || (self.config.follow && !self.watch.is_empty());
        let fatal = failures.pop_if(|_| !may_trace);
        failures.iter().for_each(|failure| log::warn!("{failure:#}"));
        fatal.map_or(Ok(()), Err).map(|()| self.begin())
    }

    pub(super) fn scan(&mut self) {
        for member in self.command.iter().flat_map(|command| command.members()).collect::<Vec<_>>()
        {
            self.watch_callable(member);
        }
        for change in self.watch.scan() {
            match change {
                Change::Code(process) => {
                    let attached = self.look_at(&process);
                    if !attached.is_empty() && self.has_outrun_hold(&process) {
                        let (pid, languages) = (process.pid(), attached.join(" and "));
                        log::warn!(
                            "process {pid} loaded {languages} late: collections before this moment were missed"
                        );
                    }
                }
                Change::Headless(pid) => {
                    self.tracer.check_headless(pid).unwrap_or_else(|error| self.fail(error))
                }
                Change::Gone(pid) => self.tracer.forget(pid),
            }
        }
        if self.config.wants.facts {
            self.tracer.read_usage();
        }
    }

    /// Returns the runtimes that it attached to.
    pub(super) fn look_at(&mut self, process: &Arc<Process>) -> Vec<&'static str> {
        let look = self.tracer.look_at(process);
        look.failures.into_iter().for_each(|failure| self.fail(failure));
        match self.epoch {
            _ if look.attached.is_empty() => {}
            None if self.command.is_some() => self.begin(),
            Some(_) if !self.config.is_wide => {
                log::warn!(
                    "rows now come from {} in process {} too",
                    look.attached.join(" and "),
                    process.pid()
                );
            }
            _ => {}
        }
        look.attached
    }

    fn fail(&mut self, failure: Error) {
        let failure = diagnostics::with_remedy(failure);
        let ends_the_trace =
            self.command.is_none() && !self.config.is_wide && !self.tracer.is_tracing_any();
        if !ends_the_trace {
            log::warn!("{failure:#}");
        }
        if ends_the_trace || self.command.is_some() {
            self.failure = Some(failure);
        }
    }
}
