//! Matches stack dumps to hits. Under `--stack`, a probe first walks its thread's stack and sends
//! what it has copied as a dump, and then sends its hit.

use std::{collections::HashMap, sync::Arc};

use crate::probe::{
    Hit,
    stack::{Backtrace, Walker},
};

#[derive(Default)]
pub struct Dumps {
    /// The dumps whose hits are yet to come, by the stack pointer that the two share. Each has the
    /// time when its walk began.
    waiting: HashMap<u64, (u64, Vec<u8>)>,
    walks: u64,
    walks_ns: u64,
}

impl Dumps {
    pub fn add(&mut self, stack_pointer: u64, began: u64, dump: &[u8]) {
        self.waiting.insert(stack_pointer, (began, dump.to_vec()));
    }

    /// Call this after hits were lost. A dump whose hit was lost must not be matched to a later
    /// hit.
    pub fn forget(&mut self) {
        self.waiting.clear();
    }

    pub fn backtrace_of(&mut self, hit: &Hit, walker: &Walker) -> Option<Arc<Backtrace>> {
        let (began, dump) = self.waiting.remove(&hit.stack_pointer).unzip();
        if let Some(began) = began {
            self.walks += 1;
            self.walks_ns += hit.mark.time.saturating_sub(began);
        }
        walker.backtrace(dump.as_deref(), hit.tid())
    }

    /// Says under `-v` for how long the walks have held up process `pid`.
    pub fn log_cost(&self, pid: u32) {
        if self.walks > 0 {
            log::info!("{} walks of process {pid} took {} ns", self.walks, self.walks_ns);
        }
    }
}
