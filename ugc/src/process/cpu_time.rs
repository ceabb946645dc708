//! The CPU time that all of a process's threads have used.

use std::time::Duration;

use nix::{time::ClockId, unistd::Pid};

use super::{Ids, Process};

/// Keeps its latest reading, since the kernel forgets a process once it has been reaped.
#[derive(Clone, Default)]
pub struct CpuTime {
    clock: Option<ClockId>,
    latest_ns: Option<u64>,
}

impl CpuTime {
    pub fn of(ids: Ids) -> Self {
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(ids.callable as i32)).ok();
        Self { clock, latest_ns: None }
    }

    /// One reading, in nanoseconds, of whichever process has this callable PID now.
    pub fn read_once(pid: Pid) -> Option<u64> {
        read_ns(ClockId::pid_cpu_clock_id(pid).ok()?)
    }

    /// The CPU time in nanoseconds. This is read for every process at every scan, so it takes only
    /// one system call if the process has not run.
    pub fn read(&mut self, process: &Process) -> Option<u64> {
        let now_ns = self.read_unchecked();
        // The clock goes by the PID, which may be another's by now.
        if now_ns > self.latest_ns && process.holds_its_pid() {
            self.latest_ns = now_ns;
        }
        self.latest_ns
    }

    /// A reading that may be another process's, if this one has exited. It opens no file.
    pub fn read_unchecked(&self) -> Option<u64> {
        self.clock.and_then(read_ns)
    }

    /// Takes a reading that a probe has made.
    pub fn note(&mut self, reading_ns: Option<u64>) {
        self.latest_ns = self.latest_ns.max(reading_ns);
    }
}

fn read_ns(clock: ClockId) -> Option<u64> {
    clock.now().ok().map(|time| Duration::from(time).as_nanos() as u64)
}
