//! Notices processes that start, map new code, or exit.
//!
//! It polls `/proc`. Kernel events about every process would be prompter, but their hooks run for
//! every process on the machine, and ugc touches only those that it traces.

use std::{
    collections::{BTreeMap, HashSet},
    io, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::unseen_children::UnseenChildren;
use crate::{
    process::{self, CodeFingerprint, CpuTime, Namespace, Process},
    record::{Gap, GapCause},
    sys::diagnostics,
};

/// The time from one scan to the next is this many times what the scan took...
const BUDGET: u32 = 200;
/// ...but at most this, so that a new process is traced within half a second...
const USUAL_WAIT: Duration = Duration::from_millis(350);
/// ...unless there are so many that scans would then take more than this part of a CPU.
const CPU_PARTS: u32 = 100;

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
    /// Its CPU time just before `fingerprint` was read, if it is not pinned.
    cpu_ns: Option<u64>,
}

pub struct Watch {
    reach: Reach,
    namespace: Namespace,
    watched: BTreeMap<u32, Watched>,
    /// The other PIDs of the last scan, each with its inode, which changes when the PID is reused.
    ignored: HashSet<(u32, u64)>,
    /// Only for a whole host.
    unseen: Option<UnseenChildren>,
    /// The processes that have had such children, and whether [`Self::take_gaps`] has told of that.
    parents_of_unseen: BTreeMap<u32, bool>,
    next_scan: Instant,
    /// The CPU time of the last scan.
    last_cost: Duration,
}

impl Watch {
    pub fn new(reach: Reach, namespace: Namespace) -> Self {
        Self {
            reach,
            namespace,
            watched: BTreeMap::new(),
            ignored: HashSet::new(),
            unseen: (reach == Reach::Everything).then(UnseenChildren::default),
            parents_of_unseen: BTreeMap::new(),
            next_scan: Instant::now(),
            last_cost: Duration::ZERO,
        }
    }

    /// Starts to watch `process`. The next scan reports it as changed.
    pub fn add(&mut self, process: Process) -> Arc<Process> {
        self.insert(process, CodeFingerprint::default())
    }

    fn insert(&mut self, process: Process, fingerprint: CodeFingerprint) -> Arc<Process> {
        let (process, fingerprint) = (Arc::new(process), Some(fingerprint));
        if let Some(unseen) = &mut self.unseen {
            unseen.add(&process);
        }
        // A look pins it again, if it has a runtime.
        process.unpin();
        let watched = Watched { process: process.clone(), fingerprint, cpu_ns: None };
        self.watched.insert(process.pid(), watched);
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
            .filter(|process| !process.has_lost_its_pid())
    }

    pub fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_scan
    }

    /// Sets the time of the next scan, by how long the last took with the work that goes with it.
    pub fn schedule_after(&mut self, started: Instant, cpu_time: Duration) {
        // One costly scan, such as the first, says little about the next.
        let lasting_cost = cpu_time.min(mem::replace(&mut self.last_cost, cpu_time));
        let wait = (started.elapsed() * BUDGET).min(USUAL_WAIT).max(lasting_cost * CPU_PARTS);
        self.next_scan = started + wait;
    }

    pub fn scan(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        let is_gone =
            |_: &u32, watched: &mut Watched| !watched.check(&self.namespace, &mut changes);
        for (pid, _) in self.watched.extract_if(.., is_gone) {
            if let Some(unseen) = &mut self.unseen {
                unseen.remove(pid);
                self.parents_of_unseen.remove(&pid);
            }
        }
        if self.reach != Reach::NoOthers
            && let Err(error) = self.add_new(&mut changes)
        {
            let error = diagnostics::with_remedy(&error.into());
            diagnostics::warn_once(format!(
                "new processes are not traced until ugc can look for them again: {error}"
            ));
        }
        self.warn_of_unseen(UnseenChildren::check_some);
        changes
    }

    /// Gives the warnings that are still due when the trace ends.
    pub fn finish(&mut self) {
        self.warn_of_unseen(UnseenChildren::check_all);
    }

    fn warn_of_unseen(&mut self, check: fn(&mut UnseenChildren) -> Vec<u32>) {
        let parents = self.unseen.as_mut().map(check).unwrap_or_default();
        if !parents.is_empty() {
            diagnostics::warn_once(
                "short-lived processes come and go here, and escape ugc, which finds a new process \
                 up to 0.4 s late. To see those of one program, use `ugc -f PID` or \
                 `ugc -f -- COMMAND`"
                    .into(),
            );
        }
        for pid in parents {
            self.parents_of_unseen.entry(pid).or_default();
        }
    }

    pub fn take_gaps(&mut self) -> Vec<Gap> {
        let gap = |pid| {
            let text = format!(
                "process {pid} has had short-lived children, which may have run a runtime. To see \
                 them, use `ugc -f {pid}`"
            );
            Gap::new(GapCause::UnseenChildren, Some(pid), text)
        };
        let all = self.parents_of_unseen.iter_mut();
        all.filter_map(|(&pid, is_told)| (!mem::replace(is_told, true)).then(|| gap(pid))).collect()
    }

    /// After an error, the next scan takes up the processes that this one did not get to.
    fn add_new(&mut self, changes: &mut Vec<Change>) -> io::Result<()> {
        let mut listed = process::list()?;
        listed.retain(|(pid, _)| *pid != self.namespace.own_pid && !self.watched.contains_key(pid));
        // These come and go within milliseconds, and share ugc's memory.
        listed.retain(|entry| {
            self.ignored.contains(entry)
                || !process::is_probe_helper(entry.0, self.namespace.own_pid)
        });
        let (seen, new): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|entry| self.ignored.contains(entry));
        self.ignored = seen.into_iter().collect();

        // PIDs wrap around, so a child may be listed before its parent.
        let with_parent = |(pid, inode)| Ok((pid, inode, self.parent_if_needed(pid)?));
        let mut candidates: Vec<_> = new.into_iter().map(with_parent).collect::<io::Result<_>>()?;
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
                match open(pid)?.and_then(|process| Some((process.code_fingerprint()?, process))) {
                    Some((fingerprint, process)) => {
                        changes.push(Change::Code(self.insert(process, fingerprint)));
                    }
                    None => drop(self.ignored.insert((pid, inode))),
                }
            }
        }
        self.ignored.extend(candidates.into_iter().map(|(pid, inode, _)| (pid, inode)));
        Ok(())
    }

    fn parent_if_needed(&self, pid: u32) -> io::Result<Option<u32>> {
        if self.reach != Reach::Descendants {
            return Ok(None);
        }
        match process::parent_of(pid) {
            Err(error) if process::is_short_of_descriptors(&error) => Err(error),
            parent => Ok(parent.ok()),
        }
    }
}

/// Opens a process, unless it is gone or cannot be watched. It fails only for a lack of
/// descriptors, where a later try may succeed.
fn open(pid: u32) -> io::Result<Option<Process>> {
    match Process::open(pid) {
        Err(error) if process::is_short_of_descriptors(&error) => Err(error),
        Err(error) if !process::is_gone(&error) => {
            log::warn!("cannot watch process {pid}: {error}");
            Ok(None)
        }
        opened => Ok(opened.ok()),
    }
}

impl Watched {
    /// Returns false once the process is gone.
    fn check(&mut self, namespace: &Namespace, changes: &mut Vec<Change>) -> bool {
        if !self.process.is_pinned() && self.has_slept(namespace) {
            return true;
        }
        let (pid, fingerprint) = (self.process.pid(), self.process.code_fingerprint());
        let previous = mem::replace(&mut self.fingerprint, fingerprint);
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

    /// Whether it has not run since the last scan, and so has mapped nothing. Most processes have
    /// not, and asking their clock takes one system call where opening their files takes a dozen.
    fn has_slept(&mut self, namespace: &Namespace) -> bool {
        let cpu_ns = namespace.callable_if_same(self.process.pid()).and_then(CpuTime::read_once);
        let previous = mem::replace(&mut self.cpu_ns, cpu_ns);
        cpu_ns.is_some() && cpu_ns == previous && self.fingerprint.is_some()
    }
}
