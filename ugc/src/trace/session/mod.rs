//! The event loop. It never blocks on its reader: if the output backs up, it leaves hits in the
//! ring buffer, where the kernel counts those that do not fit.

mod command;
mod processes;

use std::{os::fd::AsFd, process::ExitCode, time::Duration};

use anyhow::{Error, Result};
use tokio::time::{self, MissedTickBehavior};

use super::{Settings, Targets, signals::Signals, tracer::Tracer};
use crate::{
    bpf,
    discover::{Reach, Watch},
    launch::{self, Command},
    output::{self, Outlet, Report},
    process::Namespace,
    record::{Record, SCHEMA, Start, Usage},
};

/// How often the ring buffer is read when nothing wakes ugc, so how late a row can be.
const TICK: Duration = Duration::from_millis(64);
const BATCH: usize = 64;
const WRITE_BYTES: usize = 60 << 10;
/// After a signal, how long a reader may take nothing before ugc leaves without it.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    config: &'a Settings,
    interval: Option<Duration>,
    namespace: Namespace,
    signals: Option<Signals>,
    watch: Watch,
    tracer: Tracer,
    report: Report,
    outlet: Outlet,
    command: Option<Command>,
    status: Option<u8>,
    has_started: bool,
    /// When the first probes were live. All times count from here.
    epoch: Option<u64>,
    intervals_done: u64,
    was_interrupted: bool,
    /// Why the only process that there was to trace is not traced.
    failure: Option<Error>,
}

impl<'a> Session<'a> {
    pub fn new(config: &'a Settings, output: &output::Settings) -> Result<Self> {
        let targets = &config.targets;
        let namespace = Namespace::of_proc()?;
        let reach = match targets {
            Targets::Everything => Reach::Everything,
            _ if config.follow => Reach::Descendants,
            _ => Reach::NoOthers,
        };
        let mask =
            matches!(targets, Targets::Command(_)).then(launch::block_signals).transpose()?;
        let signals = mask.is_none().then(Signals::block).transpose()?;
        Ok(Self {
            config,
            interval: output.interval,
            namespace,
            signals,
            watch: Watch::new(reach, namespace.own_pid),
            tracer: Tracer::new(config, namespace)?,
            outlet: Outlet::open(output)?,
            report: Report::new(output)?,
            // Last, so that nothing is started which cannot be traced.
            command: match (targets, mask) {
                (Targets::Command(words), Some(mask)) => {
                    Some(Command::start(words, config.follow, mask)?)
                }
                _ => None,
            },
            status: None,
            has_started: false,
            epoch: None,
            intervals_done: 0,
            was_interrupted: false,
            failure: None,
        })
    }

    pub async fn run(mut self, targets: &Targets) -> Result<ExitCode> {
        if self.config.verbose {
            log::info!("{}", bpf::disassembly()?);
        }
        match targets {
            Targets::Pids(pids) => self.attach_to_named(pids)?,
            Targets::Everything => self.begin(),
            Targets::Command(_) => {}
        }
        let traced = self.trace(matches!(targets, Targets::Everything)).await;
        let finished = self.finish().await;
        let Some(command) = &self.command else {
            return traced.and(finished).and(self.failure.map_or(Ok(ExitCode::SUCCESS), Err));
        };

        let outcome = traced.and(finished).inspect_err(|error| log::error!("{error:#}"));
        command.release_all();
        let status = self.wait_for_command().await?;
        // The command's success must not hide that its trace was lost.
        Ok(if status == 0 && outcome.is_err() { ExitCode::FAILURE } else { status.into() })
    }

    /// Attaches to whatever else is in reach, and starts the clock.
    fn begin(&mut self) {
        if self.command.is_none() {
            self.scan();
            if !self.tracer.is_tracing_any() {
                log::warn!("no process with a known runtime yet: waiting for one");
            }
        }
        self.epoch = Some(bpf::now());
        let (time, wide) = (Some(jiff::Timestamp::now()), Some(self.config.is_wide));
        let start = Start {
            schema: SCHEMA,
            ugc_version: Some(env!("CARGO_PKG_VERSION").into()),
            time,
            wide,
        };
        self.tracer.reader.records.insert(0, Record::Start(start));
    }

    async fn trace(&mut self, outlives_processes: bool) -> Result<()> {
        let ring = super::readiness(self.tracer.reader.as_fd())?;
        let mut ticks = time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Reading at every chance would take hits a few at a time, and keep a CPU from the target.
        let mut is_time_to_read = false;
        loop {
            let alarm =
                self.next_alarm().map(|at| Duration::from_nanos(at.saturating_sub(bpf::now())));
            tokio::select! {
                biased;
                event = command::next_event(&mut self.command, &self.signals) => self.on_event(event?),
                written = self.outlet.progress() => written?,
                _ = ticks.tick() => {
                    self.on_tick()?;
                    is_time_to_read = true;
                }
                () = time::sleep(alarm.unwrap_or(TICK)), if alarm.is_some() => self.close_interval(),
                () = tokio::task::yield_now(), if is_time_to_read && self.outlet.has_room() => {}
                ready = ring.readable() => {
                    ready?.clear_ready();
                    is_time_to_read = true;
                }
            }
            // Few records at a time stay in the cache; many rows at a time save writes.
            let now = bpf::now();
            while is_time_to_read
                && self.outlet.has_room()
                && self.report.buffered_bytes() < WRITE_BYTES
            {
                is_time_to_read = !self.tracer.reader.drain(now, BATCH);
                self.pass_records();
            }
            self.publish();

            let is_out_of_targets = match &self.command {
                Some(_) => self.status.is_some(),
                None => {
                    !outlives_processes
                        && !self.tracer.is_tracing_any()
                        && (!self.config.follow || self.watch.is_empty())
                }
            };
            let is_out_of_time = self.deadline().is_some_and(|deadline| bpf::now() >= deadline);
            let is_done = self.report.is_satisfied() || self.outlet.is_closed();
            if is_out_of_targets
                || is_out_of_time
                || is_done
                || (self.was_interrupted && self.command.is_none())
            {
                return Ok(());
            }
        }
    }

    fn after(&self, time: Duration, times: u64) -> Option<u64> {
        Some(self.epoch?.saturating_add((time.as_nanos() as u64).saturating_mul(times)))
    }

    fn deadline(&self) -> Option<u64> {
        self.after(self.config.duration?, 1)
    }

    fn interval_end(&self) -> Option<u64> {
        self.after(self.interval?, self.intervals_done + 1)
    }

    fn next_alarm(&self) -> Option<u64> {
        self.deadline().into_iter().chain(self.interval_end()).min()
    }

    fn on_tick(&mut self) -> Result<()> {
        // Ending a trace reads the whole ring buffer, for which there must be room.
        if self.watch.is_due() && self.outlet.has_room() {
            self.scan();
        }
        if self.outlet.has_room() {
            self.tracer.maintain();
        }
        self.outlet.check_reader();
        self.report.refresh(self.epoch.map_or(0, |epoch| bpf::now() - epoch))
    }

    /// Puts each process's CPU time between the records of this interval and those of the next.
    fn close_interval(&mut self) {
        let Some(end) = self.interval_end().filter(|&end| end <= bpf::now()) else { return };
        self.intervals_done += 1;
        // After a stall, the CPU time of that moment is not known.
        let is_on_time = bpf::now() - end < TICK.as_nanos() as u64;
        if self.outlet.has_room() && is_on_time {
            let usage = self
                .tracer
                .read_usage()
                .into_iter()
                .map(|usage| Record::Usage(Usage { time_ns: Some(end), ..usage }));
            self.tracer.reader.drain_all(end);
            let records = &mut self.tracer.reader.records;
            let position = records
                .iter()
                .position(|record| record.known_at() > Some(end))
                .unwrap_or(records.len());
            records.splice(position..position, usage);
        }
    }

    fn publish(&mut self) {
        if self.epoch.is_some() {
            self.pass_records();
            self.outlet.send(self.report.take_output());
        }
    }

    /// Passes the tracer's records to the report, with their times counted from the epoch.
    fn pass_records(&mut self) {
        let Some(epoch) = self.epoch else { return };
        let records = &mut self.tracer.reader.records;
        for record in records.iter_mut() {
            let is_collection = matches!(record, Record::Gc(_));
            match record.time_mut() {
                // It began while ugc was still attaching to other processes.
                Some(time) if is_collection && *time < epoch => continue,
                Some(time) => *time = time.saturating_sub(epoch),
                None => {}
            }
            self.report.record(record);
        }
        records.clear();
    }

    async fn finish(&mut self) -> Result<()> {
        self.command.iter().for_each(Command::release_all);
        self.tracer.stop();
        if self.command.is_some() && self.epoch.is_none() {
            if self.has_started && self.failure.is_none() {
                log::warn!("nothing was traced: {}", self.tracer.catalog.explain_empty_trace());
            }
            self.report.discard_summaries();
        }
        self.pass_records();
        self.report.finish();
        self.outlet.send(self.report.take_output());
        let flushed = self.flush().await;
        self.tracer.wait_until_detached().await;
        flushed
    }

    async fn flush(&mut self) -> Result<()> {
        while !self.outlet.is_idle() {
            tokio::select! {
                written = self.outlet.progress() => written?,
                event = command::next_event(&mut self.command, &self.signals) => self.on_late_event(event?),
                () = time::sleep(PATIENCE), if self.was_interrupted && self.outlet.is_pipe() => {
                    log::warn!("the reader is not reading: the last rows were not written");
                    break;
                }
            }
        }
        Ok(())
    }
}
