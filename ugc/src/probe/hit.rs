//! One firing of one probe, as a runtime's pairing sees it.

use std::{borrow::Cow, sync::Arc};

use ugc_common::{MAX_BLOCKS, MAX_TEXTS, MAX_VALUES, Sample};

use super::stack::Backtrace;

/// When a probe fired, on which thread, and the scheduler's counters at that moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub time: u64,
    pub tid: u32,
    pub sample: Option<Sample>,
}

impl Mark {
    /// This mark, moved on to the moment at which the probe finished reading the scheduler's
    /// counters. That walks over every thread and can take longer than a pause, so a span starts
    /// only after it.
    pub fn after_sampling(&self) -> Self {
        let Some(sample) = self.sample else { return *self };
        let ran = sample.cost.min(sample.cost_cpu.into());
        let waited = sample.cost - ran;
        let sample = Sample {
            own_cpu: sample.own_cpu.saturating_add(ran),
            cpu: sample.cpu.saturating_add(ran),
            own_wait: sample.own_wait.saturating_add(waited),
            wait: sample.wait.saturating_add(waited),
            cost: 0,
            cost_cpu: 0,
            ..sample
        };
        let time = self.time.saturating_add(ran + waited);
        Self { time, sample: Some(sample), ..*self }
    }

    /// This mark as the start of the next part of a stop, when the previous part ended here. The
    /// process also stood still while the probe read the counters, so the next part includes that
    /// time, and there is no gap between the two.
    pub fn continued(&self) -> Self {
        Self {
            sample: self.sample.map(|sample| Sample { cost: 0, cost_cpu: 0, ..sample }),
            ..*self
        }
    }
}

/// What one firing of a probe read from the target.
///
/// The arrays are indexed by slot, as the kernel program sends them, and hold `None` for whatever
/// could not be read. A pairing reads them through [`Self::get`].
#[derive(Clone, Debug, Default)]
pub struct Hit<'a> {
    pub mark: Mark,
    pub stack_pointer: u64,
    /// The name of the field in each slot; empty for a slot that the probe does not use.
    pub names: [&'static str; MAX_VALUES],
    pub values: [Option<u64>; MAX_VALUES],
    pub texts: [Option<Cow<'a, str>>; MAX_TEXTS],
    pub blocks: [Option<&'a [u8]>; MAX_BLOCKS],
    /// The thread's stack, if this probe takes stacks and the thread runs the program's own code.
    pub backtrace: Option<Arc<Backtrace>>,
}

impl Hit<'_> {
    pub fn tid(&self) -> u32 {
        self.mark.tid
    }

    /// Identifies a span of which a thread has one at a time.
    pub fn thread(&self) -> (u32, u64) {
        (self.mark.tid, 0)
    }

    /// Identifies a call in progress: this is the same at a function's entry and at its exits.
    pub fn call(&self) -> (u32, u64) {
        (self.mark.tid, self.stack_pointer)
    }
}
