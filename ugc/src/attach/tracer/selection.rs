//! Chooses the processes to trace while some are left out, and counts the others.

use std::time::{Duration, Instant};

use super::{Occasion, Tracer};
use crate::{
    attach::{
        PoolId,
        pools::{MAX_IN_ALL, MAX_PER_FILE, Member},
        subject::Subject,
    },
    process::{CpuTime, Ids},
    record::{Record, Untraced},
    sys::clock,
};

/// How often each process's use of the CPU is measured.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Selection {
    measured_at: Option<Instant>,
    /// How many processes have been left out so far.
    total: u64,
    reported: Untraced,
}

impl Tracer {
    /// Gives free slots to the busiest processes that are left out, and frees those of idle ones.
    pub(super) fn select(&mut self) {
        let pools = self.workers.inspector.pools.clone();
        pools.count_members(self.subjects.values().filter_map(|subject| subject.pool));
        if !self.subjects.values().any(Subject::is_left_out) {
            return;
        }
        let is_due = self.selection.measured_at.is_none_or(|at| at.elapsed() >= PERIOD);
        if is_due {
            let now = *self.selection.measured_at.insert(Instant::now());
            self.subjects.values_mut().for_each(|subject| subject.measure_load(now));
        }
        let mut waiting = self.members(Subject::is_left_out);
        for (pid, slot) in pools.admit(&mut waiting) {
            let process = self.subjects[&pid].process.clone();
            self.look_at(&process, Occasion::Admitted(slot));
        }
        // Each removal that is still due will free a slot anyway.
        if is_due && self.detaching.is_empty() {
            for pid in pools.evictions(&waiting, self.members(Subject::is_traced)) {
                self.leave_out(pid);
            }
        }
    }

    /// Those of the subjects that pass `test` and are not being looked at.
    fn members(&self, test: fn(&Subject) -> bool) -> Vec<Member> {
        let idle = self.subjects.values().filter(|subject| subject.seen.is_some());
        idle.filter(|subject| test(subject)).filter_map(Subject::member).collect()
    }

    /// Takes note of whether a look has left the process out.
    pub(super) fn note_pool(&mut self, pid: u32, left_out: Option<(PoolId, Ids)>) {
        let Some(subject) = self.subjects.get_mut(&pid) else { return };
        let Some((pool, ids)) = left_out else { return subject.note_not_left_out() };
        subject.pool = Some(pool);
        if subject.was_traced() {
            return self.leave_out(pid);
        }
        subject.cpu_time = CpuTime::of(ids);
        self.selection.total += u64::from(subject.note_left_out());
    }

    /// Ends the trace of a process, which then waits for a slot like any other.
    fn leave_out(&mut self, pid: u32) {
        let Some(mut traced) = self.subjects.remove(&pid) else { return };
        let mut waiting = traced.successor();
        waiting.next_stops = traced.next_stops.take();
        self.selection.total += u64::from(waiting.note_left_out());
        self.end([traced], false);
        waiting.process.unpin();
        self.subjects.insert(pid, waiting);
    }

    /// Adds a record if the number of processes that are left out has changed.
    pub fn report_untraced(&mut self) {
        let Selection { total, reported, .. } = &mut self.selection;
        if *total == 0 {
            return;
        }
        if reported.total == 0 {
            log::warn!(
                "some processes are not traced: ugc keeps probes in at most {MAX_PER_FILE} \
                 processes of one file and {MAX_IN_ALL} in all, and replaces them slowly, to spare \
                 this machine. It prefers busy ones, and counts the rest: choose with --match, or \
                 by PID"
            );
        }
        let processes = self.subjects.values().filter(|it| it.is_left_out()).count() as u64;
        if (processes, *total) != (reported.processes, reported.total) {
            *reported = Untraced { time_ns: clock::now(), processes, total: *total };
            self.reader.records.push(Record::Untraced(*reported));
        }
    }
}
