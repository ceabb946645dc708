//! Chooses the processes to trace while some are left out, and counts the others.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    pools::{MAX_IN_ALL, MAX_PER_FILE, Member, Pools, Slot},
    target::Target,
};
use crate::{record::Untraced, sys::clock};

/// How often each process's use of the CPU is measured.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Selection {
    measured_at: Option<Instant>,
    /// How many processes have been left out so far.
    total: u64,
    reported: Untraced,
}

#[derive(Default)]
pub struct Changes {
    pub admitted: Vec<(u32, Slot)>,
    pub evicted: Vec<u32>,
}

impl Selection {
    /// Gives free slots to the busiest processes that are left out. If it `may_evict`, it also frees
    /// those of idle ones.
    pub fn review(
        &mut self,
        targets: &mut BTreeMap<u32, Target>,
        pools: &Pools,
        may_evict: bool,
    ) -> Changes {
        pools.count_members(targets.values().filter_map(|target| target.pool));
        if !targets.values().any(|target| target.is_left_out) {
            return Changes::default();
        }
        let is_due = self.measured_at.is_none_or(|at| at.elapsed() >= PERIOD);
        if is_due {
            let now = *self.measured_at.insert(Instant::now());
            targets.values_mut().for_each(|target| target.measure_load(now));
        }
        let members = |test: fn(&Target) -> bool| -> Vec<Member> {
            let without_look = targets.values().filter(|target| target.seen.is_some());
            without_look.filter(|target| test(target)).filter_map(Target::member).collect()
        };
        let mut waiting = members(|target| target.is_left_out);
        let mut changes = Changes { admitted: pools.admit(&mut waiting), evicted: Vec::new() };
        if is_due && may_evict {
            changes.evicted = pools.evictions(&waiting, members(Target::is_traced));
        }
        changes
    }

    pub fn leave_out(&mut self, target: &mut Target) {
        self.total += u64::from(!target.was_ever_left_out);
        (target.is_left_out, target.was_ever_left_out) = (true, true);
    }

    /// A record, if the number of processes that are left out has changed.
    pub fn report(&mut self, targets: &BTreeMap<u32, Target>) -> Option<Untraced> {
        if self.total == 0 {
            return None;
        }
        if self.reported.total == 0 {
            log::warn!(
                "some processes are not traced: ugc keeps probes in at most {MAX_PER_FILE} \
                 processes of one file and {MAX_IN_ALL} in all, and replaces them slowly, to spare \
                 this machine. It prefers busy ones, and counts the rest: choose with --match, or \
                 by PID"
            );
        }
        let processes = targets.values().filter(|target| target.is_left_out).count() as u64;
        if (processes, self.total) == (self.reported.processes, self.reported.total) {
            return None;
        }
        self.reported = Untraced { time_ns: clock::now(), processes, total: self.total };
        Some(self.reported)
    }
}
