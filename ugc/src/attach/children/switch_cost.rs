//! What fork events cost a process, and when that is too much.
//!
//! The kernel stops and starts a thread's perf events at each context switch, which takes about a
//! microsecond. That is nothing to most programs, but not to a server that wakes for each packet.

use std::time::Instant;

use crate::process::Activity;

/// A process is allowed one context switch for this much CPU time, at which rate the events cost it
/// half a percent...
const CPU_NS_PER_FREE_SWITCH: u64 = 200_000;
/// ...or one for this much wall time, at which rate they cost a thousandth of one CPU.
const WALL_NS_PER_FREE_SWITCH: u64 = 1_000_000;
/// How many switches a burst may have beyond that allowance.
const MAX_EXCESS_SWITCHES: u64 = 50_000;

#[derive(Default)]
pub struct SwitchCost {
    latest: Option<(Instant, Activity)>,
    excess_switches: u64,
}

impl SwitchCost {
    /// Takes a reading, and returns whether the process has paid too much.
    pub fn is_too_high(&mut self, now: Instant, activity: Activity) -> bool {
        if let Some((then, before)) = self.latest.replace((now, activity)) {
            // The counters fall when a thread exits.
            let free = (activity.cpu_ns.saturating_sub(before.cpu_ns) / CPU_NS_PER_FREE_SWITCH)
                .max((now - then).as_nanos() as u64 / WALL_NS_PER_FREE_SWITCH);
            let switches = activity.switches.saturating_sub(before.switches);
            self.excess_switches = (self.excess_switches + switches).saturating_sub(free);
        }
        self.excess_switches > MAX_EXCESS_SWITCHES
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// After how many seconds the cost is too high, if that is within an hour.
    fn seconds_allowed(switches_a_second: u64, cpu_percent: u64) -> Option<u64> {
        let (mut switch_cost, start) = (SwitchCost::default(), Instant::now());
        (0..3600).find(|&second| {
            let (switches, cpu_ns) =
                (second * switches_a_second, second * cpu_percent * 10_000_000);
            switch_cost
                .is_too_high(start + Duration::from_secs(second), Activity { switches, cpu_ns })
        })
    }

    #[test]
    fn only_frequent_switches_with_little_work_between_them_cost_too_much() {
        assert_eq!(seconds_allowed(1000, 1), None);
        assert_eq!(seconds_allowed(20_000, 400), None);
        assert_eq!(seconds_allowed(20_000, 100), Some(4));
        assert_eq!(seconds_allowed(100_000, 100), Some(1));
    }
}
