//! The event loop. It waits for no file, reader or target: it drains the ring buffer, and takes
//! what other threads have finished.

use std::{os::fd::OwnedFd, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Error, Result};
use tokio::{
    io::unix::AsyncFd,
    task,
    time::{self, MissedTickBehavior},
};

use super::{
    Settings, Targets,
    control::Control,
    failures::Failures,
    not_judged::NotJudged,
    publisher::{Publisher, STALLED_READER_TIMEOUT},
    timeline::Timeline,
};
use crate::{
    attach::{Catalog, Discovery, Outcome, Tracer, is_short_of_descriptors},
    bpf::{self, Kernel},
    launch::Event,
    process::{Process, service},
    record::{Gap, GapCause},
    sys::{
        clock,
        diagnostics::{self, with_remedy},
    },
};

/// How often the ring buffer is read when nothing wakes ugc, so how late a row can be.
const TICK: Duration = Duration::from_millis(64);
/// Small batches of records stay in the CPU's cache.
const BATCH: usize = 64;

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub catalog: Arc<Catalog>,
    pub kernel: Arc<Kernel>,
    pub control: Control,
    pub discovery: Discovery,
    pub tracer: Tracer,
    pub publisher: Publisher,
    pub timeline: Timeline,
    pub failures: Failures,
    pub not_judged: NotJudged,
}

impl Session<'_> {
    /// `wake_ups` is readable when the kernel program asks for the ring buffer to be read.
    pub async fn run(mut self, wake_ups: AsyncFd<OwnedFd>) -> ExitCode {
        let traced = self.trace(&wake_ups).await;
        let outcome = traced.and(self.finish().await).and(self.failures.take_fatal());
        let own_status = outcome.map_or_else(diagnostics::fail, |()| ExitCode::SUCCESS);
        let status = match self.control.wait_for_command().await {
            // The command's success must not hide that its trace was lost.
            0 => own_status,
            status => status.into(),
        };
        self.flush_diagnostics().await;
        status
    }

    async fn trace(&mut self, wake_ups: &AsyncFd<OwnedFd>) -> Result<()> {
        if self.settings.verbose {
            log::info!("{}", bpf::disassembly()?);
        }
        for (pid, failure) in self.discovery.start(self.settings.targets.pids(), &mut self.tracer) {
            self.fail(pid, failure);
        }
        self.scan();
        let mut ticks = time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Reading at every chance would take hits a few at a time, and keep a CPU from the target.
        let mut is_time_to_read = false;
        loop {
            self.begin_if_ready()?;
            if self.timeline.has_begun() {
                self.publisher.take_records(&mut self.tracer, &mut self.timeline);
                self.publisher.write();
            }
            if self.is_over() {
                return Ok(());
            }
            let (alarm, may_read) = (self.timeline.until_alarm(), self.publisher.takes_more());
            tokio::select! {
                biased;
                event = self.control.next_event() => self.on_event(event),
                outcome = self.tracer.next_outcome() => self.on_outcome(outcome),
                notices = self.discovery.next_notices() => {
                    self.discovery.on_notices(notices, &mut self.tracer);
                }
                written = self.publisher.progress() => written?,
                _ = ticks.tick() => {
                    self.on_tick()?;
                    is_time_to_read = true;
                }
                () = time::sleep(alarm.unwrap_or(TICK)), if alarm.is_some() => self.on_alarm(),
                () = task::yield_now(), if is_time_to_read && may_read => {}
                ready = wake_ups.readable() => {
                    ready?.clear_ready();
                    is_time_to_read = true;
                }
            }
            let now = clock::now();
            while is_time_to_read
                && self.publisher.takes_more()
                && !self.publisher.has_enough_to_write()
            {
                is_time_to_read = !self.tracer.read_hits(now, BATCH);
                self.publisher.take_records(&mut self.tracer, &mut self.timeline);
            }
        }
    }

    fn has_command(&self) -> bool {
        self.control.command().is_some()
    }

    /// A trace without a command begins when the first looks are over. It fails then, unless
    /// something can be traced, now or later.
    fn begin_if_ready(&mut self) -> Result<()> {
        let has_settled = || self.tracer.has_settled() && self.discovery.has_settled();
        if self.timeline.has_begun() || self.has_command() || !has_settled() {
            return Ok(());
        }
        let waits_for_new = matches!(self.settings.targets, Targets::Everything)
            || self.discovery.may_find_children();
        let is_in_vain =
            !self.tracer.has_announced_any() && !waits_for_new && !self.tracer.awaits_any();
        if is_in_vain && self.tracer.may_trace_any() {
            return Ok(());
        }
        self.failures.release(is_in_vain)?;
        if !self.tracer.may_trace_any() && waits_for_new {
            log::warn!("no {} yet: waiting for one", service::sought(&self.settings.pattern));
        }
        self.begin();
        Ok(())
    }

    fn begin(&mut self) {
        let (epoch, time) = self.timeline.start();
        self.publisher.begin(time, self.settings.is_wide);
        self.tracer.begin(epoch);
    }

    fn is_over(&self) -> bool {
        // A trace that cannot begin ends with an error from `begin_if_ready`.
        let has_nothing_left = matches!(self.settings.targets, Targets::Pids(_))
            && self.timeline.has_begun()
            && !self.tracer.may_trace_any()
            && !self.tracer.has_postponed_any()
            && !self.tracer.awaits_any()
            && !self.discovery.may_find_children()
            && !self.publisher.holds_on();
        has_nothing_left
            || self.control.asks_to_end()
            || self.timeline.has_run_out()
            || self.publisher.is_done()
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Stopped(stop) => self.discovery.on_stop(stop, &mut self.tracer),
            Event::Exited { pid, cpu_ns } => self.discovery.on_exit(pid, cpu_ns, &mut self.tracer),
            Event::Finished { left, .. } => self.control.warn_of_survivors(&left),
            Event::Interrupted => {}
        }
    }

    fn on_outcome(&mut self, outcome: Outcome) {
        self.discovery.on_outcome(&outcome);
        let Outcome { process, attached, was_held, stops, verdict, .. } = outcome;
        for (declined, path) in outcome.declined {
            let text = format!("{} is not traced: {declined}", path.display());
            diagnostics::warn_once(text.clone());
            self.report_untraceable(process.pid(), Some(declined.language), text, false);
        }
        for failure in outcome.failures {
            self.fail(process.pid(), failure);
        }
        if let Some(reason) = outcome.awaited {
            log::warn!("{reason}: waiting for that");
            self.failures.await_runtime(process.pid());
        }
        if !attached.is_empty() {
            self.on_attach(&process, &attached.join(" and "), was_held);
        }
        // Resume the process only now that the reader takes its hits and the trace has begun.
        for stop in stops {
            stop.resume(verdict);
        }
    }

    fn on_attach(&mut self, process: &Process, languages: &str, was_held: bool) {
        let pid = process.pid();
        let was_awaited = self.failures.end_wait();
        if self.timeline.has_begun() && !self.settings.is_wide && !was_awaited {
            log::warn!("rows now come from {languages} in process {pid} too");
        }
        if !was_held && self.control.has_outrun_hold(process) {
            self.tracer.report_late_attach(pid, languages);
        } else if self.has_command() {
            self.tracer.mark_as_traced_from_start(process);
        }
        if !self.timeline.has_begun() && self.has_command() {
            self.begin();
        }
    }

    /// Makes the gap for a runtime in process `pid` that gets no probes. `text` says why.
    fn report_untraceable(
        &mut self,
        pid: u32,
        language: Option<&str>,
        text: String,
        may_strike_any: bool,
    ) {
        // A descendant works for the same program as the others.
        let gap = if self.has_command() || self.settings.follow || may_strike_any {
            Some(Gap::new(GapCause::Untraceable, None, text))
        } else if self.tracer.has_traced(pid) {
            Some(Gap::new(GapCause::Untraceable, Some(pid), text))
        } else {
            let comm = Process::open(pid).ok().and_then(|process| process.comm());
            let language = language.map(|it| format!("{it} in ")).unwrap_or_default();
            comm.and_then(|comm| self.not_judged.add(format!("{language}{comm}")))
        };
        self.tracer.report_gaps(gap);
    }

    fn fail(&mut self, pid: u32, failure: Error) {
        let is_shortage = is_short_of_descriptors(&failure);
        self.report_untraceable(pid, None, with_remedy(&failure), is_shortage);
        if self.has_command() {
            self.failures.warn(&failure);
        } else if !self.timeline.has_begun() {
            self.failures.hold_back(pid, failure);
        } else if self.settings.is_wide || self.tracer.is_tracing_any() {
            self.failures.warn(&failure);
        } else {
            self.failures.end_with(failure);
        }
    }

    fn scan(&mut self) {
        for (pid, failure) in self.discovery.scan(self.control.command(), &mut self.tracer) {
            self.fail(pid, failure);
        }
    }

    fn on_tick(&mut self) -> Result<()> {
        self.scan();
        self.tracer.maintain();
        if self.publisher.takes_more() {
            self.tracer.allow_loss_report();
        }
        self.kernel.maintain();
        self.publisher.check_reader();
        // Until the trace has begun, ugc may yet fail, and should then print only the error.
        if self.timeline.has_begun() {
            self.tracer.report_gaps(self.discovery.warn_of_missed());
        } else if !self.has_command() {
            return Ok(());
        }
        self.publisher.refresh(self.timeline.elapsed_ns())
    }

    fn on_alarm(&mut self) {
        let Some(end) = self.timeline.pass_interval() else { return };
        // If ugc is late, a reading of the CPU time would not be that of the interval's end.
        let is_on_time = clock::now() - end < TICK.as_nanos() as u64;
        if self.publisher.takes_more() && is_on_time {
            self.tracer.end_interval(end);
        }
    }

    async fn finish(&mut self) -> Result<()> {
        if let Some(command) = self.control.command() {
            command.release_all();
        }
        self.tracer.stop();
        self.discovery.close();
        self.kernel.maintain();
        let (has_begun, has_run) = (self.timeline.has_begun(), self.control.has_run_command());
        if has_run && !has_begun && !self.failures.has_warned() {
            let cause = match &self.settings.pattern {
                None => self.catalog.explain_empty_trace(),
                pattern => format!("the command ran no {}", service::sought(pattern)),
            };
            log::warn!("nothing was traced: {cause}");
        }
        if has_begun || has_run {
            self.tracer.report_gaps(self.discovery.finish().await);
        }
        self.publisher.take_records(&mut self.tracer, &mut self.timeline);
        self.publisher.finish(has_begun, &self.control);
        let flushed = self.publisher.flush(&mut self.control).await;
        self.tracer.wait_until_detached().await;
        flushed
    }

    async fn flush_diagnostics(&mut self) {
        while !diagnostics::flush(Duration::ZERO) {
            tokio::select! {
                _ = task::spawn_blocking(|| diagnostics::flush(STALLED_READER_TIMEOUT)) => {
                    if self.control.is_interrupted() {
                        return;
                    }
                }
                _ = self.control.next_event() => {}
            }
        }
    }
}
