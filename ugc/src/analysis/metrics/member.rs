//! One process behind a series. It has the tally that a summary would, and so the same findings.

use super::long_stops::LongStops;
use crate::{
    analysis::{
        directory::Owner,
        memory::{Outlook, Source},
        summary::Tally,
    },
    record::{Limit, Record, TracedProcess, Untraced, Usage},
};

/// A process is judged by each stretch of this length.
pub const WINDOW_NS: u64 = 30_000_000_000;
/// A trend changes with time alone, so it is worked out this often even without a new reading.
const TREND_PERIOD_NS: u64 = 10_000_000_000;

pub struct Member {
    pub tally: Tally,
    attached_ns: u64,
    /// How much of the time stopped, and of the time stalled, has been taken.
    counted_ns: [u64; 2],
    pub long_stops: LongStops,
    pub outlook: Outlook,
    /// When that was worked out, and from how many readings.
    outlook_of: Option<(u64, u64)>,
}

impl Member {
    pub fn new(owner: Owner, process: &TracedProcess) -> Self {
        let attached_ns = process.time_ns.unwrap_or(0);
        Self {
            tally: Tally::new(owner, attached_ns, process.cpu_ns, Untraced::default()),
            attached_ns,
            counted_ns: [0; 2],
            long_stops: LongStops::default(),
            outlook: Outlook::default(),
            outlook_of: None,
        }
    }

    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Process(process) => self.tally.start_program(process),
            _ => self.tally.add(record),
        }
    }

    /// The time stopped and the time stalled since the last call. A counter must never fall, not even
    /// by rounding.
    pub fn take_lost_ns(&mut self) -> [u64; 2] {
        let lost = &self.tally.lost_time;
        let totals = [lost.stopped_ns(), lost.thread_stalled_ns()];
        [0, 1].map(|index| {
            let new = totals[index].saturating_sub(self.counted_ns[index]);
            self.counted_ns[index] += new;
            new
        })
    }

    pub fn refresh_outlook(&mut self, now_ns: u64) {
        let memory = &self.tally.memory;
        let is_current =
            |(at_ns, readings)| now_ns < at_ns + TREND_PERIOD_NS && readings == memory.readings;
        if !self.outlook_of.is_some_and(is_current) {
            self.outlook = memory.outlook(now_ns);
            self.outlook_of = Some((now_ns, memory.readings));
        }
    }

    /// Its nearest limit, and the share of that which is in use.
    pub fn fullness(&self) -> Option<(Limit, f64)> {
        let forecast = self.outlook.forecast?;
        let used_bytes = match forecast.limit {
            Limit::Heap => self.outlook.heap()?.last.bytes,
            Limit::Metaspace => self.outlook.part(Source::Metaspace)?.last.bytes,
            Limit::Cgroup | Limit::Host => self.tally.memory.shared()?.limit_used_bytes,
        };
        Some((forecast.limit, used_bytes as f64 / forecast.limit_bytes as f64))
    }

    /// The names of the alarms of a window that has ended by now.
    pub fn judge(&mut self, now_ns: u64) -> Vec<&'static str> {
        let is_due = now_ns >= self.tally.start + WINDOW_NS;
        if is_due { self.alarms_until(now_ns, None) } else { Vec::new() }
    }

    /// Those of its last window. That counts as a whole one if the process has lived so long, or
    /// else one pause in a scrap of it would be much of the time.
    pub fn judge_end(mut self, usage: &Usage) -> Vec<&'static str> {
        let life_ns = usage.time_ns.unwrap_or(0).saturating_sub(self.attached_ns);
        self.alarms_until(self.tally.start + life_ns.min(WINDOW_NS), Some(usage))
    }

    fn alarms_until(&mut self, end_ns: u64, usage: Option<&Usage>) -> Vec<&'static str> {
        let findings = self.tally.close(end_ns, usage).summary(Default::default()).findings;
        findings.into_iter().filter(|it| it.alarm).map(|it| it.name).collect()
    }
}
