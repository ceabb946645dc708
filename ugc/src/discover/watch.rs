//! Notices processes that start, map new code, or exit.
//!
//! It polls `/proc`. Kernel events would be prompter, but their hooks run for every process on the
//! machine, and ugc touches only those that it traces.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::process::{self, CodeFingerprint, Process};

/// A scan may take this share of the time until the next...
const BUDGET: u32 = 200;
/// ...which is soon enough for a new process to be traced within half a second.
const LONGEST_WAIT: Duration = Duration::from_millis(350);

/// Which processes are watched, beyond those that are added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    NoOthers,
    Descendants,
    Everything,
}

pub enum Change {
    /// It is new, or what it maps may have changed.
    Code(Arc<Process>),
    /// It runs on, but its first thread has exited.
    Headless(u32),
    Gone(u32),
}

struct Watched {
    process: Arc<Process>,
    fingerprint: Option<CodeFingerprint>,
}

pub struct Watch {
    reach: Reach,
    own_pid: u32,
    watched: HashMap<u32, Watched>,
    /// The other PIDs of the last scan, each with its inode, which changes when the PID is reused.
    ignored: HashSet<(u32, u64)>,
    next_scan: Instant,
}

impl Watch {
    pub fn new(reach: Reach, own_pid: u32) -> Self {
        Self {
            reach,
            own_pid,
            watched: HashMap::new(),
            ignored: HashSet::new(),
            next_scan: Instant::now(),
        }
    }

    /// The next scan reports it.
    pub fn add(&mut self, process: Process) -> Arc<Process> {
        let process = Arc::new(process);
        let fingerprint = Some(CodeFingerprint::default());
        self.watched.insert(process.pid(), Watched { process: process.clone(), fingerprint });
        process
    }

    /// Stops watching a process that is known to have exited.
    pub fn remove(&mut self, process: &Arc<Process>) {
        if self.watched.get(&process.pid()).is_some_and(|old| Arc::ptr_eq(&old.process, process)) {
            self.watched.remove(&process.pid());
        }
    }

    pub fn get(&self, pid: u32) -> Option<Arc<Process>> {
        self.watched
            .get(&pid)
            .map(|watched| watched.process.clone())
            .filter(|process| process.holds_its_pid())
    }

    pub fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_scan
    }

    /// Sets the time of the next scan, by how long the last took with the work that goes with it.
    pub fn schedule_after(&mut self, started: Instant) {
        self.next_scan = started + (started.elapsed() * BUDGET).min(LONGEST_WAIT);
    }

    pub fn scan(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        self.watched.retain(|&pid, watched| watched.check(pid, &mut changes));
        if self.reach != Reach::NoOthers {
            self.add_new(&mut changes);
        }
        changes
    }

    fn add_new(&mut self, changes: &mut Vec<Change>) {
        let mut listed = process::list().unwrap_or_default();
        listed.retain(|(pid, _)| *pid != self.own_pid && !self.watched.contains_key(pid));
        let (seen, new): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|entry| self.ignored.contains(entry));
        self.ignored = seen.into_iter().collect();

        // PIDs wrap around, so a child may be listed before its parent.
        let mut candidates: Vec<(u32, u64, Option<u32>)> =
            new.into_iter().map(|(pid, inode)| (pid, inode, self.parent_if_needed(pid))).collect();
        loop {
            let is_in_reach = |parent: Option<u32>| {
                self.reach == Reach::Everything
                    || parent.is_some_and(|parent| self.watched.contains_key(&parent))
            };
            let joining: Vec<_> =
                candidates.extract_if(.., |(.., parent)| is_in_reach(*parent)).collect();
            if joining.is_empty() {
                break;
            }
            for (pid, inode, _) in joining {
                match Process::open(pid)
                    .map(|process| (process.code_fingerprint(), Arc::new(process)))
                {
                    Ok((fingerprint @ Some(_), process)) => {
                        changes.push(Change::Code(process.clone()));
                        self.watched.insert(pid, Watched { process, fingerprint });
                        continue;
                    }
                    Err(error) if !process::is_gone(&error) => {
                        log::warn!(
                            "cannot watch process {pid}: {:#}",
                            crate::diagnostics::with_remedy(error.into())
                        );
                    }
                    _ => {}
                }
                self.ignored.insert((pid, inode));
            }
        }
        self.ignored.extend(candidates.into_iter().map(|(pid, inode, _)| (pid, inode)));
    }

    fn parent_if_needed(&self, pid: u32) -> Option<u32> {
        (self.reach == Reach::Descendants).then(|| Process::open(pid).ok()?.parent())?
    }
}

impl Watched {
    /// Returns false once the process is gone.
    fn check(&mut self, pid: u32, changes: &mut Vec<Change>) -> bool {
        let fingerprint = self.process.code_fingerprint();
        let previous = std::mem::replace(&mut self.fingerprint, fingerprint);
        if fingerprint.is_none() && !self.process.is_running() {
            changes.push(Change::Gone(pid));
            return false;
        }
        match (previous, fingerprint) {
            (_, Some(_)) if previous != fingerprint => {
                changes.push(Change::Code(self.process.clone()))
            }
            (None, None) if self.process.is_headless() => changes.push(Change::Headless(pid)),
            _ => {}
        }
        true
    }
}
