//! The sums of a period's `cpu` records.

use crate::{
    analysis::sums::{self, add},
    record::Cpu,
};

#[derive(Clone, Copy, Default)]
pub struct CpuTotals {
    pub process_ns: u64,
    /// `None` if any part of it is unknown.
    pub collector_ns: Option<u64>,
}

impl CpuTotals {
    pub const IDLE: Self = Self { process_ns: 0, collector_ns: Some(0) };

    pub fn of(record: &Cpu) -> Self {
        Self { process_ns: record.cpu_ns, collector_ns: record.collector_cpu_ns }
    }

    pub fn merge(&mut self, other: Self) {
        add(&mut self.process_ns, other.process_ns);
        self.collector_ns = sums::of_both(self.collector_ns, other.collector_ns);
    }
}
