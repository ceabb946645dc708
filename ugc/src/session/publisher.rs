//! Passes records to the report and the history, and the report's output to its destination.

use std::time::Duration;

use anyhow::Result;
use tokio::time;

use super::{control::Control, timeline::Timeline};
use crate::{
    attach::Tracer,
    history::History,
    output::{Destination, Outlet, Report},
    record::{Record, Start},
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
    history: Option<History>,
}

impl Publisher {
    pub fn new(report: Report, destination: Destination, history: Option<History>) -> Self {
        Self { report, outlet: Outlet::new(destination), history }
    }

    pub fn begin(&mut self, time: jiff::Timestamp, is_wide: bool) {
        self.record(&Record::Start(Start::new(time, is_wide)));
    }

    /// The history gets every record, whatever the report shows.
    fn record(&mut self, record: &Record) {
        self.report.record(record);
        if let Some(history) = &mut self.history {
            history.record(record);
        }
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
            self.record(&Record::Clock(step));
        }
        tracer.take_records(|record| {
            // It ended while ugc was still attaching to other processes.
            if matches!(record, Record::Span(span) if span.has_ended() && span.start_ns < epoch) {
                return;
            }
            record.shift(-epoch.cast_signed());
            self.record(record);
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
        if let Some(history) = &mut self.history {
            history.refresh(elapsed_ns);
        }
        self.report.refresh(elapsed_ns)
    }

    /// Writes what follows the last record.
    pub fn finish(&mut self, has_begun: bool, control: &Control) {
        if !has_begun {
            self.report.discard_summaries();
        }
        self.report.finish();
        if let Some(history) = self.history.take() {
            history.finish();
        }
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
