//! The session's dealings with processes: which to look at, and what a failure means.

use std::{mem, time::Instant};

use anyhow::{Error, Result, anyhow};

use super::{Session, Targets};
use crate::{
    attach::{
        Change, shortage,
        tracer::{Occasion, Outcome},
    },
    process::{Process, service},
    sys::{clock, diagnostics::with_remedy},
};

impl Session<'_> {
    /// Starts the looks at the processes that are in reach from the outset.
    pub(super) fn look_at_targets(&mut self) {
        if let Targets::Pids(pids) = &self.settings.targets {
            for &pid in pids {
                match Process::named_by_user(pid) {
                    Ok(process) if self.watch.get(process.pid()).is_some() => {}
                    Ok(process) => {
                        let follow = self.settings.follow;
                        let occasion = if follow { Occasion::Change } else { Occasion::Named };
                        let process = self.watch.add(process);
                        self.descendants.add_root(&process, &self.namespace);
                        self.tracer.look_at(&process, occasion);
                    }
                    Err(error) => self.early_failures.push((pid, error)),
                }
            }
        }
        self.descendants.start();
        self.scan();
    }

    /// A trace without a command begins when the first looks are over. It fails then, unless
    /// something can be traced, now or later.
    pub(super) fn begin_if_ready(&mut self) -> Result<()> {
        let has_settled = || self.tracer.has_settled() && self.descendants.have_settled();
        if self.clock.epoch.is_some() || self.command().is_some() || !has_settled() {
            return Ok(());
        }
        let waits_for_new = match self.settings.targets {
            Targets::Pids(_) => self.settings.follow && !self.watch.is_empty(),
            _ => true,
        };
        let has_attached = !self.tracer.reader.records.is_empty();
        let is_in_vain = !has_attached && !waits_for_new;
        if is_in_vain && self.tracer.may_trace_any() {
            return Ok(());
        }
        let mut failures = mem::take(&mut self.early_failures);
        failures.sort_by_key(|(pid, _)| *pid);
        let fatal = failures.pop_if(|_| is_in_vain);
        failures.into_iter().for_each(|(_, failure)| self.warn(failure));
        if is_in_vain {
            let exited = || anyhow!("the process exited before it could be traced");
            return Err(fatal.map_or_else(exited, |(_, failure)| failure));
        }
        if !self.tracer.may_trace_any() && waits_for_new {
            log::warn!("no {} yet: waiting for one", service::sought(&self.settings.pattern));
        }
        self.begin();
        Ok(())
    }

    pub(super) fn scan(&mut self) {
        let (started, cpu_time) = (Instant::now(), clock::thread_cpu_time());
        self.watch_members();
        for change in self.watch.scan() {
            match change {
                Change::Code(process) => self.tracer.look_at(&process, Occasion::Change),
                Change::Headless(pid) => {
                    self.tracer.check_headless(pid).unwrap_or_else(|error| self.fail(pid, error))
                }
                Change::Gone(pid) if self.expects_exit_of(pid) => {}
                Change::Gone(pid) => self.tracer.forget(pid, None),
            }
        }
        self.tracer.review();
        if self.clock.epoch.is_some() {
            self.tracer.report_untraced();
            if self.settings.wants.facts {
                self.tracer.sample();
            }
        }
        self.watch.schedule_after(started, clock::thread_cpu_time() - cpu_time);
    }

    pub(super) fn on_outcome(&mut self, outcome: Outcome) {
        let Outcome { process, attached, was_held, is_passed_over, failures, stops, verdict } =
            outcome;
        if self.settings.follow && (!attached.is_empty() || !failures.is_empty() || is_passed_over)
        {
            self.descendants.note_taken(&process, &self.namespace, !attached.is_empty());
        }
        failures.into_iter().for_each(|failure| self.fail(process.pid(), failure));
        if !attached.is_empty() {
            self.on_attach(&process, &attached.join(" and "), was_held);
        }
        // Resume the process only now that the reader takes its hits and the trace's clock runs.
        stops.into_iter().for_each(|stop| stop.resume(verdict));
    }

    fn on_attach(&mut self, process: &Process, languages: &str, was_held: bool) {
        let pid = process.pid();
        if self.clock.epoch.is_some() && !self.settings.is_wide {
            log::warn!("rows now come from {languages} in process {pid} too");
        }
        if !was_held && self.has_outrun_hold(process) {
            log::warn!(
                "process {pid} loaded {languages} late: collections before this moment were missed"
            );
        } else if self.command().is_some() {
            self.mark_as_traced_from_start(process);
        }
        if self.clock.epoch.is_none() && self.command().is_some() {
            self.begin();
        }
    }

    fn fail(&mut self, pid: u32, failure: Error) {
        if self.clock.epoch.is_none() && self.command().is_none() {
            return self.early_failures.push((pid, failure));
        }
        if shortage::is_cause_of(&failure) {
            return self.warn(failure);
        }
        let ends_the_trace =
            self.command().is_none() && !self.settings.is_wide && !self.tracer.is_tracing_any();
        if !ends_the_trace {
            log::warn!("{failure:#}");
        }
        if ends_the_trace || self.command().is_some() {
            self.failure = Some(failure);
        }
    }

    /// A lack of descriptors may strike hundreds of processes at once, so only the first is named.
    fn warn(&mut self, failure: Error) {
        if !shortage::is_cause_of(&failure) {
            log::warn!("{failure:#}");
        } else if !mem::replace(&mut self.has_warned_of_shortage, true) {
            log::warn!(
                "{:#}. ugc keeps trying, for this process and any other, and misses their \
                 collections meanwhile",
                with_remedy(&failure)
            );
        }
    }
}
