//! The date and time of each moment in a trace.
//!
//! Records count time on the kernel's monotonic clock, so that no duration is ever upset. That clock
//! stands still while the machine is suspended, and ignores a step of the system's clock. After
//! either, a `clock` record ties the two together again.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::schema::{ClockStep, Record, Start};

/// Bounds memory. Beyond this many steps, the earliest times have no date.
const MAX_STEPS: usize = 1 << 16;

/// What the system's clock read at the start of a trace, and after each step.
#[derive(Clone, Default)]
pub struct WallClock(BTreeMap<u64, Timestamp>);

impl ClockStep {
    /// What the clock reads at `time_ns`, if it takes no further step.
    pub fn time_at(self, time_ns: u64) -> Option<Timestamp> {
        self.time.checked_add(Duration::from_nanos(time_ns.checked_sub(self.time_ns)?)).ok()
    }

    /// When the clock reads `time`, if it takes no further step.
    fn moment_of(self, time: Timestamp) -> Option<u64> {
        let later = u64::try_from(time.duration_since(self.time).as_nanos()).ok()?;
        self.time_ns.checked_add(later)
    }
}

impl WallClock {
    pub fn note(&mut self, record: &Record) {
        let step = match *record {
            Record::Start(Start { time: Some(time), .. }) => ClockStep { time_ns: 0, time },
            Record::Clock(step) => step,
            _ => return,
        };
        self.0.insert(step.time_ns, step.time);
        if self.0.len() > MAX_STEPS {
            self.0.pop_first();
        }
    }

    pub fn steps(&self) -> impl Iterator<Item = ClockStep> {
        self.0.iter().map(|(&time_ns, &time)| ClockStep { time_ns, time })
    }

    pub fn time_at(&self, time_ns: u64) -> Option<Timestamp> {
        let (&since_ns, &time) = self.0.range(..=time_ns).next_back()?;
        ClockStep { time_ns: since_ns, time }.time_at(time_ns)
    }

    /// Each moment at which the clock read `time`. A step forward skips some times, and a step back
    /// repeats some.
    pub fn moments_of(&self, time: Timestamp) -> impl Iterator<Item = u64> {
        self.stretches().filter_map(move |(step, end)| step.moment_of(time).filter(|&at| at < end))
    }

    /// The first moment at which the clock read `time` or later.
    pub fn first_reaches(&self, time: Timestamp) -> Option<u64> {
        self.stretches().find_map(|(step, end)| {
            step.moment_of(time.max(step.time)).filter(|&moment| moment < end)
        })
    }

    /// Each step, with the moment of the next.
    fn stretches(&self) -> impl Iterator<Item = (ClockStep, u64)> {
        self.steps().zip(self.0.keys().copied().skip(1).chain([u64::MAX]))
    }
}
