//! A process that outlives a restart of ugc has a period before and one after, but is one process.

use std::collections::BTreeSet;

use crate::{analysis::directory::Owner, record::ExitCause};

/// A process's PID, and when it started.
type Identity = (u32, u64);

#[derive(Default)]
pub struct TracedAgain {
    /// How many of the merged periods are of a process that had an earlier one.
    pub count: u64,
    own: Option<Identity>,
    /// The processes that ran on when their trace ended.
    left_running: BTreeSet<Identity>,
}

impl TracedAgain {
    pub fn of(owner: &Owner, cause: Option<ExitCause>) -> Self {
        let own = owner.start_ticks.map(|ticks| (owner.pid, ticks));
        let left_running = own.filter(|_| cause == Some(ExitCause::TraceEnded));
        Self { count: 0, own, left_running: left_running.into_iter().collect() }
    }

    /// `later` is of one process.
    pub fn merge(&mut self, later: Self) {
        self.count += u64::from(later.own.is_some_and(|own| self.left_running.remove(&own)));
        self.left_running.extend(later.left_running);
    }
}
