//! The processes that descend from the command. The supervisor and the session both read this.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use nix::{sys::prctl, unistd::Pid};
use serde::{Deserialize, Serialize};

use super::{executable::Executable, tree::ProcessTree};
use crate::sys::threads::lock;

/// What the hold says about a process that counts as the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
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
    pub tree: ProcessTree,
    /// Never locked across a system call, so that the supervisor does not wait for it.
    members: Arc<Mutex<HashMap<Pid, MemberStatus>>>,
    /// The children that ugc already had before it started the command, such as the holder, or a shell's
    /// process substitutions. They are not the command's.
    earlier_children: Vec<Pid>,
}

impl Family {
    /// Makes ugc a subreaper, so that the command's orphans become its children. Otherwise a
    /// process that daemonises could not be found.
    pub fn adopt_orphans(tree: ProcessTree) -> Result<Self> {
        let earlier_children = tree.children_of(Pid::this());
        prctl::set_child_subreaper(true)?;
        Ok(Self { tree, members: Arc::default(), earlier_children })
    }

    /// Notes that the hold has ended without letting go. Only `/proc` shows the members from now on.
    pub fn note_end_of_hold(&self) {
        let unheld = MemberStatus {
            is_hidden: false,
            catches_loads: false,
            held_executable: None,
            has_unseen_children: true,
        };
        lock(&self.members).values_mut().for_each(|status| *status = unheld);
    }

    pub fn set(&self, pid: Pid, status: MemberStatus) {
        lock(&self.members).insert(pid, status);
    }

    pub fn remove(&self, pid: Pid) {
        lock(&self.members).remove(&pid);
    }

    pub fn catches_loads_of(&self, pid: Pid) -> bool {
        let running = self.tree.shown_pid(pid).and_then(Executable::of);
        let is_tracee = self.tree.is_tracee(pid);
        // A tracee that is not listed is new, and runs nothing until the hold has seen it.
        let Some(status) = lock(&self.members).get(&pid).copied() else { return is_tracee };
        // The kernel maps a new program before it tells the hold of the `exec`. So if the file has
        // changed, that stop is still to come.
        let executables = status.held_executable.zip(running);
        status.catches_loads
            || executables.is_some_and(|(held, running)| !held.is_same_file(&running))
    }

    pub fn members(&self) -> BTreeSet<Pid> {
        let known = lock(&self.members).clone();
        let parents = known.iter().filter(|(_, status)| status.has_unseen_children);
        let children = parents.flat_map(|(&pid, _)| self.tree.children_of(pid));
        let mut members =
            self.tree.with_descendants(children.filter(|pid| !known.contains_key(pid)));
        members.extend(known.iter().filter(|(_, status)| !status.is_hidden).map(|(pid, _)| pid));
        members
    }

    /// All that descends from the command and still runs, whether or not it counts as the command.
    pub fn survivors(&self, except: Option<Pid>) -> BTreeSet<Pid> {
        let mut roots = self.tree.children_of(Pid::this());
        roots.retain(|&pid| !self.earlier_children.contains(&pid) && Some(pid) != except);
        roots.retain(|&pid| !self.tree.is_probe_helper(pid));
        roots.extend(lock(&self.members).keys());
        self.tree.with_descendants(roots)
    }
}
