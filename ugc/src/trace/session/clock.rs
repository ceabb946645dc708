//! The times of a trace: when it began, when its next interval ends, and when it must end.

use std::time::Duration;

use crate::bpf;

/// All times are those of [`bpf::now`].
pub struct Clock {
    /// When the first probes were live. The times in records count from here.
    pub epoch: Option<u64>,
    duration: Option<Duration>,
    interval: Option<Duration>,
    intervals_done: u64,
}

impl Clock {
    pub fn new(duration: Option<Duration>, interval: Option<Duration>) -> Self {
        Self { epoch: None, duration, interval, intervals_done: 0 }
    }

    pub fn elapsed_ns(&self) -> u64 {
        self.epoch.map_or(0, |epoch| bpf::now() - epoch)
    }

    pub fn has_run_out(&self) -> bool {
        self.deadline().is_some_and(|deadline| bpf::now() >= deadline)
    }

    /// How long it is until the trace or an interval ends.
    pub fn until_alarm(&self) -> Option<Duration> {
        let alarm = self.deadline().into_iter().chain(self.interval_end()).min()?;
        Some(Duration::from_nanos(alarm.saturating_sub(bpf::now())))
    }

    /// If the present interval is over, moves on to the next, and returns the time between them.
    pub fn pass_interval(&mut self) -> Option<u64> {
        let end = self.interval_end().filter(|&end| end <= bpf::now())?;
        self.intervals_done += 1;
        Some(end)
    }

    fn deadline(&self) -> Option<u64> {
        self.after(self.duration?, 1)
    }

    fn interval_end(&self) -> Option<u64> {
        self.after(self.interval?, self.intervals_done + 1)
    }

    fn after(&self, time: Duration, times: u64) -> Option<u64> {
        Some(self.epoch?.saturating_add((time.as_nanos() as u64).saturating_mul(times)))
    }
}
