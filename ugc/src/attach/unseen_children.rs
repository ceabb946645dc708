//! Tells whether a process has had a child that came and went between two scans of `/proc`.
//!
//! Only a hook on every fork could count them. But a parent's counters in `/proc` rise when it
//! reaps a child, and if ugc knew no child of it that has exited, then one has escaped.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::process::Process;

/// How many processes' counters [`UnseenChildren::check_some`] reads.
const CHECKS_PER_SCAN: usize = 4;
/// A child that ugc saw start, and that exits sooner than this, was caught only by luck.
const BRIEF: Duration = Duration::from_millis(500);

struct Entry {
    process: Arc<Process>,
    parent: u32,
    /// `None` if it was there at the first scan.
    appeared_at: Option<Instant>,
    faults_of_reaped: u64,
    /// Whether a child that ugc watched for long enough has exited since that counter last rose.
    /// That child explains the next rise.
    expects_rise: bool,
}

#[derive(Default)]
pub struct UnseenChildren {
    has_scanned: bool,
    entries: BTreeMap<u32, Entry>,
    /// The PID at which the next round of checks starts.
    cursor: u32,
}

impl Entry {
    fn has_lasted(&self) -> bool {
        self.appeared_at.is_none_or(|at| at.elapsed() >= BRIEF)
    }
}

impl UnseenChildren {
    pub fn add(&mut self, process: &Arc<Process>) {
        if !self.entries.contains_key(&process.pid())
            && let Ok(vitals) = process.vitals()
        {
            let entry = Entry {
                process: process.clone(),
                parent: vitals.parent,
                appeared_at: self.has_scanned.then(Instant::now),
                faults_of_reaped: vitals.faults_of_reaped,
                expects_rise: false,
            };
            self.entries.insert(process.pid(), entry);
        }
    }

    pub fn remove(&mut self, pid: u32) {
        if let Some(child) = self.entries.remove(&pid).filter(Entry::has_lasted) {
            self.entries.entry(child.parent).and_modify(|parent| parent.expects_rise = true);
        }
    }

    /// Ends a scan. Returns those among the next few processes that have had an unseen child.
    pub fn check_some(&mut self) -> Vec<u32> {
        let next = self.entries.range(self.cursor..).map(|(&pid, _)| pid);
        let mut pids: Vec<u32> = next.take(CHECKS_PER_SCAN + 1).collect();
        self.cursor = pids.get(CHECKS_PER_SCAN).copied().unwrap_or(0);
        pids.truncate(CHECKS_PER_SCAN);
        self.check(pids)
    }

    /// Ends a scan. Returns the processes that have had an unseen child since their last check.
    pub fn check_all(&mut self) -> Vec<u32> {
        self.check(self.entries.keys().copied().collect())
    }

    fn check(&mut self, mut pids: Vec<u32>) -> Vec<u32> {
        self.has_scanned = true;
        pids.retain(|&pid| self.has_had_unseen_child(pid));
        pids
    }

    fn has_had_unseen_child(&mut self, pid: u32) -> bool {
        let Some(entry) = self.entries.get_mut(&pid) else { return false };
        let Ok(vitals) = entry.process.vitals() else { return false };
        let faults = vitals.faults_of_reaped;
        if mem::replace(&mut entry.faults_of_reaped, faults) == faults {
            return false;
        }
        // A child may have exited since the scan.
        let children = self.entries.iter().filter(|(_, child)| child.parent == pid);
        let gone = children.filter(|(_, child)| !child.process.is_running());
        for child in Vec::from_iter(gone.map(|(&child, _)| child)) {
            self.remove(child);
        }
        self.entries.get_mut(&pid).is_some_and(|entry| !mem::take(&mut entry.expects_rise))
    }
}
