//! The CPU time of concurrent work that any thread may do, and that the runtime times by the clock
//! on the wall.
//!
//! That time has two bounds. It is no more than the runtime's figure, which includes waits for a
//! CPU. And it is no less than the part of that figure for which the process's threads had a CPU,
//! since they also wait outside the timed work, as when they wake. On idle CPUs the two are close.
//! Between them this takes what the process used meanwhile, less what the program needs to allocate
//! as much between cycles.

use ugc_common::Sample;

use super::usage::Usage;
use crate::record::{Samples, TimedWork};

/// How much of the program's figures is carried on from one cycle to the next.
const MEMORY: f64 = 0.9;

#[derive(Default)]
pub struct TimedCycles {
    last_end: Option<Sample>,
    /// What the program has lately used and allocated between cycles.
    program_ns: f64,
    program_bytes: f64,
}

impl TimedCycles {
    /// Returns the CPU time of `work`.
    pub fn add(&mut self, samples: &Samples, work: TimedWork) -> u64 {
        if let Some(begin) = self.last_end.replace(samples.end) {
            let between = Samples { begin, end: samples.begin, same_thread: false, timed: None };
            self.program_ns = self.program_ns * MEMORY + Usage::between(&between).cpu() as f64;
            self.program_bytes = self.program_bytes * MEMORY + work.allocated_before as f64;
        }
        let usage = Usage::between(samples);
        let [cpu_ns, wait_ns, timed_ns] =
            [usage.cpu(), usage.wait(), work.elapsed_ns].map(|ns| ns as f64);
        let at_least = timed_ns * cpu_ns / (cpu_ns + wait_ns).max(1.0);
        let program_ns = work.allocated as f64 * self.program_ns / self.program_bytes.max(1.0);
        let rest_ns = if self.program_bytes > 0.0 { cpu_ns - program_ns } else { 0.0 };
        rest_ns.min(timed_ns).max(at_least) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_what_the_program_leaves_of_the_cpu_time_within_the_bounds() {
        // In each cycle the process uses 300 and waits 600. Between them a byte takes it 1.
        let second = |elapsed_ns, allocated| {
            let at = |cpu, wait| Sample { cpu, wait, ..Sample::default() };
            let mut cycles = TimedCycles::default();
            let [_, second] = [0, 1].map(|n| {
                let (begin, end) = (at(n * 400, n * 600), at(n * 400 + 300, n * 600 + 600));
                let work = TimedWork { elapsed_ns, allocated, allocated_before: 100 };
                cycles.add(&Samples { begin, end, same_thread: false, timed: None }, work)
            });
            second
        };
        assert_eq!([second(600, 50), second(600, 250), second(210, 50)], [250, 200, 210]);
    }
}
