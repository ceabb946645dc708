//! What is done for the targets at every pass, without any news of them.

use std::time::Instant;

use super::{Occasion, Tracer};
use crate::{
    attach::target::Target,
    record::Record,
    sys::{clock, diagnostics},
};

/// How many processes each [`Tracer::review`] checks for a debugger.
const DEBUGGER_CHECKS: usize = 4;
/// How many routine looks each [`Tracer::review`] starts, at most.
const ROUTINE_LOOKS: usize = 6;

impl Tracer {
    /// Starts looks in the place of stuck ones.
    pub fn maintain(&mut self) {
        self.looks.maintain();
    }

    /// Finds what a scan of `/proc` does not: dead probes, runtimes that have finished starting,
    /// a refused program that has started anew, a look that must be tried again, erased breakpoints,
    /// an `exec` of the same runtime, and debuggers.
    pub fn review(&mut self) {
        // Each removal that is still due will free a slot anyway.
        let may_evict = self.removals.are_done();
        let changes = self.selection.review(&mut self.targets, &self.inspector.pools, may_evict);
        for (pid, slot) in changes.admitted {
            self.look_at(&self.targets[&pid].process.clone(), Occasion::Admitted(slot));
        }
        for pid in changes.evicted {
            self.evict(pid);
        }
        self.start_due_looks();
        self.check_for_debuggers();
        self.report_untraced();
        if self.has_begun && self.inspector.catalog.wants().facts {
            self.sample();
        }
    }

    fn start_due_looks(&mut self) {
        let due = self.targets.values().filter(|target| target.needs_look());
        for process in due.map(|target| target.process.clone()).collect::<Vec<_>>() {
            if self.targets[&process.pid()].is_slow_to_start() {
                diagnostics::warn_once(format!(
                    "process {} has not finished starting: a probe could kill it now, so ugc \
                     traces it only once it has started",
                    process.pid()
                ));
            }
            self.look_at(&process, Occasion::Change);
        }
        let now = Instant::now();
        let due = self.targets.iter().filter_map(|(&pid, it)| Some((it.overdue(now)?, pid)));
        let mut due = Vec::from_iter(due);
        due.sort_unstable_by(|(a, _), (b, _)| b.total_cmp(a));
        for (_, pid) in due.into_iter().take(ROUTINE_LOOKS) {
            self.start_look(pid, false);
        }
    }

    fn check_for_debuggers(&mut self) {
        let rest = self.targets.range(self.debugger_cursor..).map(|(_, target)| target);
        let mut probed = rest.filter(|target| !target.attachments.is_empty());
        probed.by_ref().take(DEBUGGER_CHECKS).for_each(Target::warn_of_debugger);
        self.debugger_cursor = probed.next().map_or(0, |target| target.process.pid());
    }

    /// Reads each traced process's CPU time and memory, which are gone once it has been reaped.
    fn sample(&mut self) {
        for target in self.targets.values_mut().filter(|target| target.was_traced()) {
            let Target { process, cpu_time, footprint, .. } = target;
            cpu_time.read(process);
            self.records.extend(footprint.sample(process, clock::now()).map(Record::Memory));
        }
    }
}
