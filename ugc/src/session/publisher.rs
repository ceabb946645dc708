//! Passes records to the report, and the report's output to its destination.

use std::time::Duration;

use anyhow::Result;
use tokio::time;

use super::{control::Control, timeline::Timeline};
use crate::{
    attach::Tracer,
    output::{Destination, Outlet, Report},
    record::{Record, SCHEMA, Start},
    sys::diagnostics,
};

/// After a signal, how long ugc waits for a stalled reader of its output before it exits.
pub const STALLED_READER_TIMEOUT: Duration = Duration::from_secs(1);
const WRITE_BYTES: usize = 60 << 10;
/// With this much output unwritten, ugc may stop draining the ring buffer.
const BACKLOG_BYTES: usize = 256 << 10;

pub struct Publisher {
    report: Report,
    outlet: Outlet,
}

impl Publisher {
    pub fn new(report: Report, destination: Destination) -> Self {
        Self { report, outlet: Outlet::new(destination) }
    }

    pub fn begin(&mut self, time: jiff::Timestamp, is_wide: bool) {
        self.report.record(&Record::Start(Start {
            schema: SCHEMA,
            ugc_version: Some(env!("CARGO_PKG_VERSION").into()),
            time: Some(time),
            wide: Some(is_wide),
            filtered: None,
        }));
    }

    /// Whether to drain the ring buffer now. If rows are the only output and their reader is
    /// behind, hits are left in the ring buffer: that costs least, and the kernel counts those that
    /// do not fit. With any other sink, such as metrics, draining must go on.
    pub fn takes_more(&self) -> bool {
        self.outlet.backlog() < BACKLOG_BYTES || !self.report.has_only_rows()
    }

    pub fn has_enough_to_write(&self) -> bool {
        self.report.buffered_bytes() >= WRITE_BYTES
    }

    /// Whether no one wants any more output.
    pub fn is_done(&self) -> bool {
        self.report.is_satisfied() || self.outlet.is_closed()
    }

    /// Whether ugc must stay, although no process is left. It says why.
    pub fn holds_on(&self) -> bool {
        let awaits_scrape = self.report.awaits_scrape();
        if awaits_scrape {
            let notice = "no process is left: serving the metrics of its end for two more minutes";
            diagnostics::warn_once(notice.into());
        }
        awaits_scrape
    }

    /// Takes the tracer's records once the trace has begun, with their times counted from the epoch.
    pub fn take_records(&mut self, tracer: &mut Tracer, timeline: &mut Timeline) {
        let Some(epoch) = timeline.epoch() else { return };
        if let Some(step) = timeline.find_step() {
            self.report.record(&Record::Clock(step));
        }
        tracer.take_records(|record| {
            let is_span = matches!(record, Record::Span(span) if span.has_ended());
            match record.time_mut() {
                // It ended while ugc was still attaching to other processes.
                Some(time) if is_span && *time < epoch => return,
                Some(time) => *time = time.saturating_sub(epoch),
                None => {}
            }
            self.report.record(record);
        });
    }

    pub fn write(&mut self) {
        self.outlet.send(&self.report.take_output());
        self.report.set_backlog(self.outlet.backlog());
    }

    /// Completes when a write does. This is cancel-safe.
    pub async fn progress(&mut self) -> Result<()> {
        self.outlet.progress().await
    }

    pub fn check_reader(&mut self) {
        self.outlet.check_reader();
    }

    pub fn refresh(&mut self, elapsed_ns: u64) -> Result<()> {
        self.report.refresh(elapsed_ns)
    }

    /// Writes what follows the last record.
    pub fn finish(&mut self, has_begun: bool, control: &Control) {
        if !has_begun {
            self.report.discard_summaries();
        }
        self.report.finish();
        // Some formats have a header and a footer even without rows. Write those, unless that would
        // overwrite an older file with an empty trace.
        let may_write_frame = control.command().is_some() && !self.outlet.destination().is_file();
        if has_begun || control.has_run_command() || may_write_frame {
            self.outlet.send(&self.report.take_output());
        }
    }

    /// Waits for the reader to take all. That wait is unlimited, as any program's is, until a signal
    /// asks ugc to end.
    pub async fn flush(&mut self, control: &mut Control) -> Result<()> {
        while !self.outlet.is_idle() {
            let may_give_up = control.is_interrupted() && self.outlet.destination().may_stall();
            tokio::select! {
                written = self.outlet.progress() => written?,
                _ = control.next_event() => {}
                () = time::sleep(STALLED_READER_TIMEOUT), if may_give_up => {
                    log::warn!("the reader is not reading: the last rows were not written");
                    break;
                }
            }
        }
        Ok(())
    }
}
