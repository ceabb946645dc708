//! Joins what a walk has sent to the hit that follows it.

use std::{collections::HashMap, sync::Arc};

use crate::{
    hit::Hit,
    stack::{Backtrace, Walker},
};

#[derive(Default)]
pub struct Dumps {
    /// By the stack pointer, which a dump shares with its hit. Each has the time when its walk
    /// began.
    waiting: HashMap<u64, (u64, Vec<u8>)>,
    walks: u64,
    walks_ns: u64,
}

impl Dumps {
    pub fn add(&mut self, stack_pointer: u64, began: u64, dump: &[u8]) {
        self.waiting.insert(stack_pointer, (began, dump.to_vec()));
    }

    /// Hits have been lost. A dump whose own was among them must not pass for that of a later one.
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
