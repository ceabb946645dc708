//! What the probed thread and the collector's workers used between two samples.

use ugc_common::{Sample, Totals};

use crate::record::Samples;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// `None` if the span began on one thread and ended on another. They then count as workers.
    pub own: Option<Totals>,
    pub own_sleeps: u64,
    pub workers: Totals,
    pub throttled: u64,
}

impl Usage {
    pub fn between(Samples { begin, end, same_thread, .. }: &Samples) -> Self {
        let own = same_thread.then(|| rise(own_totals(begin), own_totals(end)));
        let mut workers = rise(roster_totals(begin), roster_totals(end));
        if let Some(own) = own.filter(|_| begin.is_on_roster != 0 || end.is_on_roster != 0) {
            workers = rise(own, workers);
        }
        workers.wait = workers.wait.saturating_sub(end.false_wait.saturating_sub(begin.false_wait));
        Self {
            own,
            own_sleeps: end.own_sleeps.wrapping_sub(begin.own_sleeps).into(),
            workers,
            throttled: end.throttled.saturating_sub(begin.throttled),
        }
    }

    pub fn cpu(&self) -> u64 {
        self.workers.cpu.saturating_add(self.own.unwrap_or_default().cpu)
    }

    pub fn wait(&self) -> u64 {
        self.workers.wait.saturating_add(self.own.unwrap_or_default().wait)
    }

    pub fn major_faults(&self) -> u64 {
        self.workers.major_faults + self.own.unwrap_or_default().major_faults
    }
}

fn own_totals(sample: &Sample) -> Totals {
    let major_faults = sample.own_major_faults.into();
    Totals { cpu: sample.own_cpu, wait: sample.own_wait, major_faults }
}

/// A sample counts its own thread, which need not be on the roster.
fn roster_totals(sample: &Sample) -> Totals {
    let all =
        Totals { cpu: sample.cpu, wait: sample.wait, major_faults: sample.major_faults.into() };
    if sample.is_on_roster == 0 { rise(own_totals(sample), all) } else { all }
}

/// A thread that loses its CPU while it takes a sample gets too low a reading. That of a new thread
/// may then be below 0, and wraps around.
fn rise(from: Totals, to: Totals) -> Totals {
    let rise = |from: u64, to: u64| to.wrapping_sub(from).cast_signed().max(0).cast_unsigned();
    Totals {
        cpu: rise(from.cpu, to.cpu),
        wait: rise(from.wait, to.wait),
        major_faults: rise(from.major_faults, to.major_faults),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(own_cpu: u64, roster_cpu: u64, is_on_roster: bool) -> Sample {
        let cpu = roster_cpu + if is_on_roster { 0 } else { own_cpu };
        Sample { own_cpu, cpu, is_on_roster: is_on_roster.into(), ..Sample::default() }
    }

    #[test]
    fn the_probed_thread_counts_once_whether_or_not_it_is_on_the_roster() {
        let cpu = |begin, end, same_thread| {
            Usage::between(&Samples { begin, end, same_thread, timed: None }).cpu()
        };
        assert_eq!(cpu(sample(1000, 50, false), sample(1005, 80, false), true), 35);
        assert_eq!(cpu(sample(1000, 50, true), sample(1005, 85, true), true), 35);
        assert_eq!(cpu(sample(1000, 50, false), sample(1005, 85, true), true), 35);
        assert_eq!(cpu(sample(1000, 50, true), sample(9000, 85, false), false), 35);
    }

    #[test]
    fn a_reading_below_zero_is_no_great_time() {
        let (begin, end) = (sample(3, 0, false), sample(5u64.wrapping_neg(), 0, false));
        assert_eq!(
            Usage::between(&Samples { begin, end, same_thread: true, timed: None }).cpu(),
            0
        );
    }

    #[test]
    fn a_sleeper_that_the_kernel_takes_to_be_waiting_is_no_worker() {
        let end = Sample { wait: 100, false_wait: 70, ..Sample::default() };
        let samples = Samples { begin: Sample::default(), end, same_thread: true, timed: None };
        assert_eq!(Usage::between(&samples).workers.wait, 30);
    }
}
