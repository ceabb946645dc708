//! Tells whether processes come and go faster than the scans of a whole host can follow.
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

/// How many processes' counters each scan reads.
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

pub struct Turnover {
    /// False once the warning has been given, which happens only once.
    is_on: bool,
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

impl Turnover {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, has_scanned: false, entries: BTreeMap::new(), cursor: 0 }
    }

    pub fn add(&mut self, process: &Arc<Process>) {
        if self.is_on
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

    pub fn check_some(&mut self) {
        self.has_scanned = true;
        let next = self.entries.range(self.cursor..).map(|(&pid, _)| pid);
        let mut pids: Vec<u32> = next.take(CHECKS_PER_SCAN + 1).collect();
        self.cursor = pids.get(CHECKS_PER_SCAN).copied().unwrap_or(0);
        pids.truncate(CHECKS_PER_SCAN);
        self.check(pids);
    }

    pub fn check_all(&mut self) {
        self.check(self.entries.keys().copied().collect());
    }

    fn check(&mut self, pids: Vec<u32>) {
        if pids.into_iter().any(|pid| self.has_had_unseen_child(pid)) {
            *self = Self::new(false);
            log::warn!(
                "short-lived processes come and go here, and escape ugc, which finds a new process \
                 up to 0.4 s late. To see those of one program, use `ugc -f PID` or \
                 `ugc -f -- COMMAND`"
            );
        }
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
