//! The end of a trace: its last records, and the wait for the readers to take them. That wait is
//! unlimited, as any program's is, until a signal asks ugc to end.

use std::time::Duration;

use anyhow::Result;
use tokio::{task, time};

use super::{PATIENCE, Session};
use crate::{launch::Command, process::service, sys::diagnostics};

impl Session<'_> {
    pub(super) async fn finish(&mut self) -> Result<()> {
        self.command().into_iter().for_each(Command::release_all);
        if self.clock.epoch.is_some() {
            self.tracer.report_untraced();
        }
        self.tracer.stop();
        self.descendants.close();
        self.kernel.maintain();
        self.write_last_records();
        let flushed = self.flush_rows().await;
        self.tracer.wait_until_detached().await;
        self.report_last_omissions().await;
        flushed
    }

    fn write_last_records(&mut self) {
        let has_begun = self.clock.epoch.is_some();
        let has_run = self.exit.is_some_and(|exit| exit.has_started);
        if !has_begun {
            if has_run && self.failure.is_none() && !self.has_warned_of_shortage {
                let cause = match &self.settings.pattern {
                    None => self.tracer.catalog().explain_empty_trace(),
                    pattern => format!("the command ran no {}", service::sought(pattern)),
                };
                log::warn!("nothing was traced: {cause}");
            }
            self.report.discard_summaries();
        }
        self.pass_records();
        self.report.finish();
        // Some formats have a header and a footer even without rows. Write those, unless that would
        // overwrite an older file with an empty trace.
        let may_write_frame = self.command().is_some() && !self.outlet.destination().is_file();
        if has_begun || has_run || may_write_frame {
            self.outlet.send(&self.report.take_output());
        }
    }

    async fn flush_rows(&mut self) -> Result<()> {
        while !self.outlet.is_idle() {
            let is_impatient =
                self.interrupted_at.is_some() && self.outlet.destination().may_stall();
            tokio::select! {
                written = self.outlet.progress() => written?,
                event = self.control.next_event() => self.on_event_after_trace(event),
                () = time::sleep(PATIENCE), if is_impatient => {
                    log::warn!("the reader is not reading: the last rows were not written");
                    break;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn flush_diagnostics(&mut self) {
        while !diagnostics::flush(Duration::ZERO) {
            tokio::select! {
                _ = task::spawn_blocking(|| diagnostics::flush(PATIENCE)) => {
                    if self.interrupted_at.is_some() {
                        return;
                    }
                }
                event = self.control.next_event() => self.on_event_after_trace(event),
            }
        }
    }
}
