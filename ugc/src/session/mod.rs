//! The event loop. It waits for no file, reader or target: it drains the ring buffer, and takes
//! what other threads have finished.

mod clock;
mod command;
mod descendants;
mod ending;
mod processes;
mod run;
mod settings;
mod setup;

use std::{
    collections::HashMap,
    os::fd::OwnedFd,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Error, Result};
use tokio::{
    io::unix::AsyncFd,
    time::{self, MissedTickBehavior},
};

use self::{
    clock::Clock,
    command::{CommandExit, Control},
    descendants::Descendants,
};
pub use self::{
    run::run,
    settings::{Settings, Targets},
};
use crate::{
    attach::{Watch, tracer::Tracer},
    bpf::{self, Kernel},
    output::{Outlet, Report},
    process::{Namespace, Process},
    record::{Record, SCHEMA, Start, Usage},
    sys::diagnostics,
};

/// How often the ring buffer is read when nothing wakes ugc, so how late a row can be.
const TICK: Duration = Duration::from_millis(64);
/// After a signal, how long ugc waits for a stalled reader of its output before it exits.
const PATIENCE: Duration = Duration::from_secs(1);
const BATCH: usize = 64;
const WRITE_BYTES: usize = 60 << 10;
/// With this much output unwritten, ugc may stop draining the ring buffer. See `may_read`.
const BACKLOG_BYTES: usize = 256 << 10;

pub struct Session<'a> {
    settings: &'a Settings,
    namespace: Namespace,
    kernel: Arc<Kernel>,
    /// Readable when the kernel program asks for the ring buffer to be read.
    wake_ups: AsyncFd<OwnedFd>,
    control: Control,
    watch: Watch,
    descendants: Descendants,
    tracer: Tracer,
    report: Report,
    outlet: Outlet,
    clock: Clock,
    /// The processes that the command's hold has reported, by the PIDs that it uses.
    held: HashMap<u32, Arc<Process>>,
    /// How the command ended.
    exit: Option<CommandExit>,
    interrupted_at: Option<Instant>,
    /// The failures at the PIDs that the user named. They are held back until it is known whether
    /// any process can be traced, which decides between a warning and an error.
    early_failures: Vec<(u32, Error)>,
    /// Why the only process that there was to trace is not traced.
    failure: Option<Error>,
    has_warned_of_shortage: bool,
}

impl Session<'_> {
    pub async fn run(mut self) -> ExitCode {
        let traced = self.trace().await;
        let outcome = traced.and(self.finish().await);
        let status = match self.control {
            Control::Signals(_) => {
                let outcome = outcome.and(self.failure.take().map_or(Ok(()), Err));
                outcome.map_or_else(diagnostics::fail, |()| ExitCode::SUCCESS)
            }
            Control::Command(_) => {
                let own_status = outcome.map_or_else(diagnostics::fail, |()| ExitCode::SUCCESS);
                match self.wait_for_command().await {
                    // The command's success must not hide that its trace was lost.
                    0 => own_status,
                    status => status.into(),
                }
            }
        };
        self.flush_diagnostics().await;
        status
    }

    async fn trace(&mut self) -> Result<()> {
        if self.settings.verbose {
            log::info!("{}", bpf::disassembly()?);
        }
        self.look_at_targets();
        let mut ticks = time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Reading at every chance would take hits a few at a time, and keep a CPU from the target.
        let mut is_time_to_read = false;
        loop {
            self.begin_if_ready()?;
            self.publish();
            if self.is_over() {
                return Ok(());
            }
            let (alarm, may_read) = (self.clock.until_alarm(), self.may_read());
            tokio::select! {
                biased;
                event = self.control.next_event() => self.on_event(event),
                outcome = self.tracer.next_outcome() => self.on_outcome(outcome),
                notices = self.descendants.next_notices() => self.on_notices(notices),
                written = self.outlet.progress() => written?,
                _ = ticks.tick() => {
                    self.on_tick()?;
                    is_time_to_read = true;
                }
                () = time::sleep(alarm.unwrap_or(TICK)), if alarm.is_some() => self.close_interval(),
                () = tokio::task::yield_now(), if is_time_to_read && may_read => {}
                ready = self.wake_ups.readable() => {
                    ready?.clear_ready();
                    is_time_to_read = true;
                }
            }
            // Small batches of records stay in the CPU's cache, and large batches of output need
            // fewer writes.
            let now = crate::sys::clock::now();
            while is_time_to_read && self.may_read() && self.report.buffered_bytes() < WRITE_BYTES {
                is_time_to_read = !self.tracer.reader.drain(now, BATCH);
                if !is_time_to_read {
                    let ongoing = self.tracer.reader.ongoing(now, false);
                    self.tracer.reader.records.extend(ongoing);
                }
                self.pass_records();
            }
        }
    }

    /// Whether to drain the ring buffer now. If rows are the only output and their reader is
    /// behind, hits are left in the ring buffer: that costs least, and the kernel counts those that
    /// do not fit. With any other sink, such as metrics, draining must go on.
    fn may_read(&self) -> bool {
        self.outlet.backlog() < BACKLOG_BYTES || !self.report.has_only_rows()
    }

    fn is_over(&self) -> bool {
        let has_ended = match self.settings.targets {
            Targets::Command(_) => self.exit.is_some(),
            _ if self.interrupted_at.is_some() => true,
            Targets::Everything => false,
            // A trace that cannot begin ends with an error from `begin_if_ready`.
            Targets::Pids(_) if self.clock.epoch.is_none() => false,
            Targets::Pids(_) => {
                let may_get_children = self.settings.follow && !self.watch.is_empty();
                let may_trace = self.tracer.may_trace_any() || self.tracer.has_postponed_any();
                !may_trace && !may_get_children
            }
        };
        has_ended
            || self.clock.has_run_out()
            || self.report.is_satisfied()
            || self.outlet.is_closed()
    }

    /// Starts the clock. From here on, records are passed to the report.
    fn begin(&mut self) {
        let (epoch, time) = self.clock.start();
        self.tracer.reader.epoch = epoch;
        let start = Start {
            schema: SCHEMA,
            ugc_version: Some(env!("CARGO_PKG_VERSION").into()),
            time: Some(time),
            wide: Some(self.settings.is_wide),
            filtered: None,
        };
        self.report.record(&Record::Start(start));
        // Looks finish in any order, so sort their `process` records by PID.
        self.tracer.reader.records.sort_by_key(|record| match record {
            Record::Process(process) => process.pid,
            _ => u32::MAX,
        });
        self.tracer.report_untraced();
    }

    /// Says in its new `process` records that `process` has had probes since its runtime started,
    /// unless it was forked with its parent's heap.
    fn mark_as_traced_from_start(&mut self, process: &Process) {
        let from_start = process.vitals().is_ok_and(|vitals| !vitals.is_copy).then_some(true);
        for record in &mut self.tracer.reader.records {
            if let Record::Process(new) = record
                && new.pid == process.pid()
            {
                new.from_start = from_start;
            }
        }
    }

    fn on_tick(&mut self) -> Result<()> {
        if self.watch.is_due() {
            self.scan();
        }
        self.tracer.maintain();
        self.report_omissions();
        if self.may_read() {
            self.tracer.reader.allow_loss_report();
        }
        self.kernel.maintain();
        self.outlet.check_reader();
        // Draw nothing before the trace has begun: ugc may yet fail, and print only an error.
        if self.clock.epoch.is_none() && matches!(self.control, Control::Signals(_)) {
            return Ok(());
        }
        self.report.refresh(self.clock.elapsed_ns())
    }

    /// Puts each process's CPU time between the records of this interval and those of the next.
    fn close_interval(&mut self) {
        let Some(end) = self.clock.pass_interval() else { return };
        // If ugc is late, a reading of the CPU time would not be that of the interval's end.
        let is_on_time = crate::sys::clock::now() - end < TICK.as_nanos() as u64;
        if self.may_read() && is_on_time {
            let usage = self.tracer.read_usage().into_iter();
            let usage = usage.map(|usage| Record::Usage(Usage { time_ns: Some(end), ..usage }));
            self.tracer.reader.drain_all(end);
            let ongoing = self.tracer.reader.ongoing(end, true);
            let records = &mut self.tracer.reader.records;
            let position = records.iter().position(|record| record.known_at() > Some(end));
            let position = position.unwrap_or(records.len());
            records.splice(position..position, ongoing.into_iter().chain(usage));
        }
    }

    fn publish(&mut self) {
        if self.clock.epoch.is_some() {
            self.pass_records();
            self.outlet.send(&self.report.take_output());
            self.report.set_backlog(self.outlet.backlog());
        }
    }

    /// Passes the tracer's records to the report, with their times counted from the epoch.
    fn pass_records(&mut self) {
        let records = &mut self.tracer.reader.records;
        let Some(epoch) = self.clock.epoch else {
            return records.retain(|record| {
                matches!(record, Record::Process(_) | Record::Untraced(_) | Record::Exit(_))
            });
        };
        if let Some(step) = self.clock.find_step() {
            self.report.record(&Record::Clock(step));
        }
        for record in records.iter_mut() {
            let is_span = matches!(record, Record::Span(span) if span.has_ended());
            match record.time_mut() {
                // It ended while ugc was still attaching to other processes.
                Some(time) if is_span && *time < epoch => continue,
                Some(time) => *time = time.saturating_sub(epoch),
                None => {}
            }
            self.report.record(record);
        }
        records.clear();
    }
}
