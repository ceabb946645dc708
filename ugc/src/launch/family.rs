//! The processes that descend from the command. The supervisor and the session both read this.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use nix::{sys::prctl, unistd::Pid};
use procfs::process::Status;

use super::executable::Executable;
use crate::{
    process::{self, Namespace},
    threads::lock,
};

/// What the hold says about a process that counts as the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    /// Whether the session must not probe it, because its memory is still another process's.
    pub is_hidden: bool,
    /// Whether the hold will stop it before it runs any library that it loads.
    pub catches_loads: bool,
    /// The file that it runs. This is set only while it is held, so that its next `exec` will be
    /// seen.
    pub held_executable: Option<Executable>,
    /// Whether its children count as the command, although the hold does not see them start.
    pub has_unseen_children: bool,
}

#[derive(Clone)]
pub struct Family {
    pub namespace: Namespace,
    /// Never locked across a system call, so that the supervisor does not wait for it.
    members: Arc<Mutex<HashMap<Pid, Standing>>>,
    /// The children that ugc already had before it started the command, such as a shell's process
    /// substitutions. They are not the command's.
    strangers: Vec<Pid>,
}

impl Family {
    /// Makes ugc a subreaper, so that the command's orphans become its children. Otherwise a
    /// process that daemonises could not be found.
    pub fn adopt_orphans() -> Result<Self> {
        let namespace = Namespace::of_proc()?;
        let mut family = Self { namespace, members: Arc::default(), strangers: Vec::new() };
        family.strangers = family.children_of(Pid::this());
        prctl::set_child_subreaper(true)?;
        Ok(family)
    }

    pub fn set(&self, pid: Pid, standing: Standing) {
        lock(&self.members).insert(pid, standing);
    }

    pub fn remove(&self, pid: Pid) {
        lock(&self.members).remove(&pid);
    }

    pub fn catches_loads_of(&self, pid: Pid) -> bool {
        let running = self.shown_pid(pid).and_then(Executable::of);
        let is_tracee = self.is_tracee(pid);
        // A tracee that is not listed is new, and runs nothing until the hold has seen it.
        let Some(standing) = lock(&self.members).get(&pid).copied() else { return is_tracee };
        // The kernel maps a new program before it tells the hold of the `exec`. So if the file has
        // changed, that stop is still to come.
        let executables = standing.held_executable.zip(running);
        standing.catches_loads
            || executables.is_some_and(|(held, running)| !held.is_same_file(&running))
    }

    fn is_tracee(&self, pid: Pid) -> bool {
        self.status_of(pid).is_some_and(|status| process::is_own_thread(status.tracerpid as u32))
    }

    pub fn members(&self) -> BTreeSet<Pid> {
        let known = lock(&self.members).clone();
        let parents = known.iter().filter(|(_, standing)| standing.has_unseen_children);
        let children = parents.flat_map(|(&pid, _)| self.children_of(pid));
        let mut members = self.with_descendants(children.filter(|pid| !known.contains_key(pid)));
        members
            .extend(known.iter().filter(|(_, standing)| !standing.is_hidden).map(|(pid, _)| pid));
        members
    }

    /// All that descends from the command and still runs, whether or not it counts as the command.
    pub fn survivors(&self, except: Option<Pid>) -> BTreeSet<Pid> {
        let mut roots = self.children_of(Pid::this());
        roots.retain(|&pid| !self.strangers.contains(&pid) && Some(pid) != except);
        roots.extend(lock(&self.members).keys());
        self.with_descendants(roots)
    }

    fn with_descendants(&self, roots: impl IntoIterator<Item = Pid>) -> BTreeSet<Pid> {
        let (mut found, mut queue) = (BTreeSet::new(), Vec::from_iter(roots));
        while let Some(pid) = queue.pop() {
            let is_running = |status: Status| !status.state.starts_with('Z') || status.threads > 1;
            if self.status_of(pid).is_some_and(is_running) && found.insert(pid) {
                queue.extend(self.children_of(pid));
            }
        }
        found
    }

    /// The PID under which ugc's `/proc` shows a process.
    pub fn shown_pid(&self, pid: Pid) -> Option<u32> {
        self.namespace.shown_pid(pid.as_raw() as u32)
    }

    pub fn status_of(&self, pid: Pid) -> Option<Status> {
        process::status_of(self.shown_pid(pid)?).ok()
    }

    pub fn threads_of(&self, pid: Pid) -> Vec<Pid> {
        self.shown_threads(pid).iter().filter_map(|thread| self.callable_pid(thread)).collect()
    }

    pub fn children_of(&self, pid: Pid) -> Vec<Pid> {
        let list =
            |thread| fs::read_to_string(format!("/proc/{thread}/task/{thread}/children")).ok();
        let lists: String = self.shown_threads(pid).into_iter().filter_map(list).collect();
        lists.split_whitespace().filter_map(|child| self.callable_pid(child)).collect()
    }

    fn shown_threads(&self, pid: Pid) -> Vec<String> {
        let entries =
            self.shown_pid(pid).and_then(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok());
        let names = entries
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        names.collect()
    }

    /// Translates a PID from `/proc` into the one that ugc's system calls take.
    fn callable_pid(&self, shown: &str) -> Option<Pid> {
        self.namespace.callable_descendant(shown.parse().ok()?)
    }
}
