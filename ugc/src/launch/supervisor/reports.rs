//! Passes on to the session what the holder reports.

use nix::{
    poll::{PollTimeout, poll},
    unistd::Pid,
};

use super::Supervisor;
use crate::launch::{
    Event, Stop,
    protocol::{Report, Request},
};

impl Supervisor {
    /// Returns once the command may call `exec`.
    pub(super) fn have_command_seized(&mut self) {
        self.link.send(&Request::Seize(self.command.pid.as_raw()));
        while !self.is_seized && !self.link.is_closed() {
            let _ = poll(&mut [self.link.readiness()], PollTimeout::NONE);
            self.read_reports();
        }
    }

    pub(super) fn read_reports(&mut self) {
        if self.link.is_closed() {
            return;
        }
        for report in self.link.receive() {
            self.on_report(report);
        }
        if self.link.is_closed() && !self.is_released {
            self.stops.end_all();
            self.family.note_end_of_hold();
            log::warn!(
                "ugc's helper that pauses new processes has ended, so their first collections may \
                 be missed"
            );
        }
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Ready => self.is_seized = true,
            Report::Stopped { id, pid, cause } => {
                self.reported.insert(Pid::from_raw(pid));
                let stop = Stop::new(pid as u32, cause, self.stops.get(id), self.inbox.mailbox());
                let _ = self.events.send(Event::Stopped(stop));
            }
            Report::Member { pid, status } => self.family.set(Pid::from_raw(pid), status),
            Report::Lost { pid } => self.family.remove(Pid::from_raw(pid)),
            Report::Exited { pid, cpu_ns } => self.on_exit(Pid::from_raw(pid), cpu_ns),
            Report::Warning(warning) => log::warn!("{warning}"),
        }
    }

    pub(super) fn on_exit(&mut self, pid: Pid, cpu_ns: Option<u64>) {
        self.family.remove(pid);
        if self.reported.remove(&pid) {
            let _ = self.events.send(Event::Exited { pid: pid.as_raw() as u32, cpu_ns });
        }
    }
}
