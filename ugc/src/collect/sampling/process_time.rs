//! Keeps a process's CPU time up with its pauses.
//!
//! The kernel forgets that time once the process has been reaped. Its last pauses may come after
//! the last reading, and a summary would then give them more CPU time than the whole process.

use std::sync::Arc;

use crate::{
    process::{CpuTime, Namespace, Process},
    record::Span,
    sys::clock,
};

/// The kernel visits every thread for a reading, so not each pause gets one.
const READING_INTERVAL_NS: u64 = 250_000_000;

pub struct ProcessTime {
    process: Arc<Process>,
    clock: CpuTime,
    next_reading: u64,
    /// The latest reading, and the pauses since.
    sum_ns: Option<u64>,
    /// What began before this time is in the sum, or overlaps something that is.
    counted_until: u64,
    /// The most that one thread has used. In a process of one thread this is exact.
    thread_ns: Option<u64>,
}

impl ProcessTime {
    pub fn new(process: Arc<Process>, namespace: &Namespace) -> Self {
        let mut clock = process.ids(namespace).map(CpuTime::of).unwrap_or_default();
        let (sum_ns, now) = (clock.read(&process), clock::now());
        let next_reading = now + READING_INTERVAL_NS;
        Self { process, clock, next_reading, sum_ns, counted_until: now, thread_ns: None }
    }

    pub fn at_least(&self) -> Option<u64> {
        self.sum_ns.max(self.thread_ns)
    }

    /// Takes in `span`, at whose end the probed thread had used `thread_ns`.
    pub fn note(&mut self, span: &Span, thread_ns: u64) {
        self.thread_ns = self.thread_ns.max(Some(thread_ns));
        if span.start_ns >= self.counted_until {
            self.sum_ns = self.sum_ns.map(|sum| sum + span.facts.cpu_ns.unwrap_or(0));
            self.counted_until = span.end_ns();
        }
        if span.end_ns() >= self.next_reading {
            let (reading, now) = (self.clock.read(&self.process), clock::now());
            self.next_reading = now + READING_INTERVAL_NS;
            if reading > self.sum_ns {
                (self.sum_ns, self.counted_until) = (reading, now);
            }
        }
    }
}
