//! The watcher's walk through `/proc`, from the targets down.

use std::{
    collections::{HashSet, VecDeque},
    io, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    switch_cost::SwitchCost,
    tree::Program,
    watcher::{ChildWatcher, Scanned},
};
use crate::{
    process::{self, Process, Vitals},
    sys::clock,
};

impl ChildWatcher {
    /// Returns the CPU time that it took.
    pub(super) fn scan(&mut self) -> Duration {
        let started = clock::thread_cpu_time();
        if let Ok(events) = &mut self.events {
            events.close_finished();
        }
        self.roots.retain(|(_, root)| root.is_running());

        // An orphan is a descendant still, though no longer listed as anyone's child.
        let known = self.roots.iter().map(|&(pid, _)| pid).chain(self.tree.pids());
        let mut queue: VecDeque<_> = known.map(|pid| (pid, None)).collect();
        let mut visited = HashSet::new();
        while let Some((pid, parent)) = queue.pop_front() {
            if !visited.insert(pid) {
                continue;
            }
            match self.visit(pid, parent) {
                Ok(children) => queue.extend(children.into_iter().map(|child| (child, Some(pid)))),
                Err(error) if process::is_gone(&error) => {
                    // Read the events first: the record of the exit also counts a short-lived copy.
                    self.read_events();
                    self.tree.remove(pid);
                }
                Err(_) => {}
            }
        }
        let gone = self.scanned.keys().copied().filter(|&pid| !self.tree.knows(pid));
        for pid in Vec::from_iter(gone) {
            self.forget_scan_of(pid);
        }
        self.report_unseen_children();
        clock::thread_cpu_time().saturating_sub(started)
    }

    pub(super) fn forget_scan_of(&mut self, pid: u32) {
        if let Some(scanned) = self.scanned.remove(&pid) {
            self.unseen.remove(scanned.process.pid());
        }
    }

    fn report_unseen_children(&mut self) {
        let parents = self.unseen.check_all();
        for (&pid, Scanned { process, blind_spot, .. }) in &self.scanned {
            if parents.contains(&process.pid())
                && let Some(cause) = blind_spot.as_ref().or(self.events.as_ref().err())
            {
                let cause = format!("process {} has had children, and {cause}", process.pid());
                self.tree.note_blindness(pid, cause);
            }
        }
    }

    fn scanned(&mut self, pid: u32, process: &Arc<Process>) -> &mut Scanned {
        self.scanned.entry(pid).or_insert_with(|| {
            self.unseen.add(process);
            let (process, switch_cost) = (process.clone(), SwitchCost::default());
            Scanned { process, fingerprint: None, blind_spot: None, switch_cost }
        })
    }

    /// Returns the children of the process.
    fn visit(&mut self, pid: u32, parent: Option<u32>) -> io::Result<Vec<u32>> {
        if !self.tree.knows(pid) {
            // Its birth may have been reported a moment ago.
            self.read_events();
        }
        let process = match self.scanned.get(&pid) {
            Some(scanned) => scanned.process.clone(),
            None => self.open(pid)?,
        };
        let (vitals, is_new) = (process.vitals()?, !self.tree.knows(pid));
        if vitals.is_exiting && (is_new || !process.is_running()) {
            return Err(io::ErrorKind::NotFound.into());
        }
        if is_new {
            self.add(pid, parent, process.clone());
        }

        let is_reported = self.tree.is_reported(pid);
        let is_in_doubt = self.tree.program(pid).is_some_and(|program| program.doubt.is_some());
        let matters = self.wants_events || self.roots.iter().all(|&(root, _)| root != pid);
        let has_events = self.events.is_ok();
        let scanned = self.scanned(pid, &process);
        let is_too_costly =
            has_events && scanned.switch_cost.is_too_high(Instant::now(), process.activity()?);
        if matters && (is_new || is_in_doubt || !is_reported) {
            let fingerprint = process.code_fingerprint();
            let examined = mem::replace(&mut scanned.fingerprint, fingerprint);
            if fingerprint.is_some() && fingerprint != examined {
                self.tree.set_program(pid, self.program_of(&process, vitals));
            }
        }
        if is_too_costly {
            self.close_events(&process);
        }
        let callable = |child| Some(self.namespace.callable_descendant(child)?.as_raw() as u32);
        Ok(process.children()?.into_iter().filter_map(callable).collect())
    }

    /// Closes all events because they slow `busy` down. An inherited perf event cannot be
    /// removed from one process alone.
    fn close_events(&mut self, busy: &Process) {
        self.read_events();
        self.tree.distrust_reports();
        self.events = Err(format!(
            "ugc no longer watches for forks, which would slow process {} at each of its many \
             context switches",
            busy.pid()
        ));
    }

    fn program_of(&self, process: &Process, vitals: Vitals) -> Program {
        let born_at = clock::now().saturating_sub(vitals.age.as_nanos() as u64);
        let comm = process.comm().unwrap_or_default();
        let language = (process.mapped_files())
            .map_err(|error| format!("process {}: {error:#}", process.pid()).into())
            .and_then(|files| self.examine(process, &files));
        Program {
            comm,
            language: language.clone().ok().flatten(),
            doubt: language.err(),
            copied_at: vitals.is_copy.then_some(born_at),
            since: self.has_settled.then_some(born_at),
        }
    }

    /// Adds a process whose birth no event has reported, and gives it events from now on.
    pub(super) fn add(&mut self, pid: u32, parent: Option<u32>, process: Arc<Process>) {
        self.scanned(pid, &process);
        let threads = self.subscribe(&process);
        self.tree.add(pid, parent, threads.clone().ok());
        self.scanned(pid, &process).blind_spot = threads.err();
    }

    /// Returns how many threads the process has, or why the events do not report on them all.
    fn subscribe(&mut self, process: &Process) -> Result<usize, String> {
        let events = self.events.as_mut().map_err(|cause| cause.clone())?;
        let failed = |error: io::Error| format!("ugc cannot watch all its threads ({error})");
        let threads = process.threads().map_err(failed)?;
        let has_room = events.has_room_for(threads.len());
        // Without room for all threads, watch only the first, which is the likeliest to fork.
        let count = if has_room { threads.len() } else { usize::from(events.has_room_for(1)) };
        let callable = |&thread| self.namespace.callable_descendant(thread);
        for thread in threads[..count].iter().filter_map(callable) {
            match events.subscribe(thread) {
                Err(error) if !process::is_gone(&error) => return Err(failed(error)),
                _ => {}
            }
        }
        if !has_room {
            Err("there are more threads than ugc watches for forks".into())
        } else if process.threads().map_err(failed)? != threads {
            Err("its threads changed while ugc began to watch them for forks".into())
        } else {
            Ok(threads.len())
        }
    }
}
