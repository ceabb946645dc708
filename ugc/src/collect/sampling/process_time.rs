//! Keeps a process's CPU time up with its pauses. A summary would otherwise give the last of those
//! more CPU time than the whole process.

use std::sync::Arc;

use super::running_total::RunningTotal;
use crate::{
    process::{CpuTime, Process},
    record::Span,
    sys::clock,
};

/// The kernel visits every thread for a reading, so not each pause gets one.
const READING_INTERVAL_NS: u64 = 250_000_000;

pub struct ProcessTime {
    process: Arc<Process>,
    clock: CpuTime,
    next_reading: u64,
    total: RunningTotal,
    /// The most that one thread has used. In a process of one thread this is exact.
    thread_ns: u64,
}

impl ProcessTime {
    pub fn new(process: Arc<Process>, clock: CpuTime) -> Self {
        Self { process, clock, next_reading: 0, total: RunningTotal::default(), thread_ns: 0 }
    }

    pub fn at_least(&self) -> u64 {
        self.total.sum_ns.max(self.thread_ns)
    }

    pub fn read(&mut self) -> u64 {
        let (reading, now) = (self.clock.read(&self.process), clock::now());
        self.next_reading = now + READING_INTERVAL_NS;
        self.total.correct(reading.unwrap_or(0), now);
        self.at_least()
    }

    /// Takes in `span`, at whose end the probed thread had used `thread_ns`.
    pub fn note(&mut self, span: &Span, thread_ns: u64) {
        self.thread_ns = self.thread_ns.max(thread_ns);
        self.total.add(span, span.facts.cpu_ns.unwrap_or(0));
        if span.end_ns() >= self.next_reading {
            self.read();
        }
    }
}
