//! The times of a trace: when it began, when its next interval ends, when it must end, and how the
//! system's clock relates to them.

use std::{mem, time::Duration};

use jiff::{SignedDuration, Timestamp};

use crate::{record::ClockStep, sys::clock};

/// A smaller step of the system's clock is reported only once several add up to this.
const MIN_STEP: SignedDuration = SignedDuration::from_millis(1);

/// All times are those of [`clock::now`].
pub struct Timeline {
    /// When the first probes were live. The times in records count from here.
    epoch: Option<u64>,
    duration: Option<Duration>,
    interval: Option<Duration>,
    intervals_done: u64,
    /// The reading of the system's clock from which records are dated now.
    dated_from: Reading,
    /// When that last agreed with the system's clock.
    checked_at: u64,
}

/// Both clocks at one moment, give or take `error_ns`.
#[derive(Clone, Copy, Default)]
struct Reading {
    now: u64,
    time: Timestamp,
    error_ns: u64,
}

impl Reading {
    /// The best of a few, because the thread may lose its CPU between the two clocks.
    fn take() -> Self {
        let readings = [(); 3].map(|()| {
            let (before, time, after) = (clock::now(), Timestamp::now(), clock::now());
            Self { now: before, time, error_ns: after - before }
        });
        readings.into_iter().min_by_key(|reading| reading.error_ns).expect("there are three")
    }

    /// What the system's clock read at an earlier `moment`, if it has taken no step since.
    fn time_at(self, moment: u64) -> Timestamp {
        self.time - Duration::from_nanos(self.now - moment)
    }
}

impl Timeline {
    pub fn new(duration: Option<Duration>, interval: Option<Duration>) -> Self {
        Self {
            epoch: None,
            duration,
            interval,
            intervals_done: 0,
            dated_from: Reading::default(),
            checked_at: 0,
        }
    }

    pub fn epoch(&self) -> Option<u64> {
        self.epoch
    }

    pub fn has_begun(&self) -> bool {
        self.epoch.is_some()
    }

    /// Sets the epoch, and returns it with its date and time.
    pub fn start(&mut self) -> (u64, Timestamp) {
        let reading = Reading::take();
        (self.epoch, self.dated_from, self.checked_at) = (Some(reading.now), reading, reading.now);
        (reading.now, reading.time)
    }

    /// Returns the step, if the system's clock was set or the machine suspended since the last call.
    /// It is dated from that call, so that all which came after it has the new time.
    pub fn find_step(&mut self) -> Option<ClockStep> {
        let (old, new) = (self.dated_from, Reading::take());
        let since = mem::replace(&mut self.checked_at, new.now);
        let error = SignedDuration::from_nanos(new.error_ns as i64);
        if new.time_at(old.now).duration_since(old.time).abs() < MIN_STEP + error {
            return None;
        }
        self.dated_from = new;
        Some(ClockStep { time_ns: since - self.epoch?, time: new.time_at(since) })
    }

    pub fn elapsed_ns(&self) -> u64 {
        self.epoch.map_or(0, |epoch| clock::now() - epoch)
    }

    pub fn has_run_out(&self) -> bool {
        self.deadline().is_some_and(|deadline| clock::now() >= deadline)
    }

    /// How long it is until the trace or an interval ends.
    pub fn until_alarm(&self) -> Option<Duration> {
        let alarm = self.deadline().into_iter().chain(self.interval_end()).min()?;
        Some(Duration::from_nanos(alarm.saturating_sub(clock::now())))
    }

    /// If the present interval is over, moves on to the next, and returns the time between them.
    pub fn pass_interval(&mut self) -> Option<u64> {
        let end = self.interval_end().filter(|&end| end <= clock::now())?;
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
