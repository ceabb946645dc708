//! The processes below ugc, as `/proc` shows them now.

use std::{collections::BTreeSet, fs};

use nix::unistd::Pid;
use procfs::process::Status;

use crate::process::{self, Namespace};

#[derive(Clone, Copy)]
pub struct ProcessTree {
    pub namespace: Namespace,
}

impl ProcessTree {
    pub fn new(namespace: Namespace) -> Self {
        Self { namespace }
    }

    pub fn is_ugc_stopped(&self) -> bool {
        process::status_of(self.namespace.own_pid).is_ok_and(|status| status.state.starts_with('T'))
    }

    /// Whether the holder traces it.
    pub fn is_tracee(&self, pid: Pid) -> bool {
        self.status_of(pid).is_some_and(|status| process::is_part_of_ugc(status.tracerpid as u32))
    }

    pub fn is_probe_helper(&self, pid: Pid) -> bool {
        self.shown_pid(pid).is_some_and(|pid| process::is_probe_helper(pid, self.namespace.own_pid))
    }

    /// Those of `roots` that still run, with their descendants.
    pub fn with_descendants(&self, roots: impl IntoIterator<Item = Pid>) -> BTreeSet<Pid> {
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

    pub fn shown_thread(&self, process: Pid, thread: Pid) -> Option<u32> {
        self.shown_pid(thread).or_else(|| {
            let mut threads = self.shown_threads(process).into_iter();
            threads.find(|shown| self.callable_pid(shown) == Some(thread))?.parse().ok()
        })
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
