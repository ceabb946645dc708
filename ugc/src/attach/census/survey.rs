//! The census's walk through `/proc`, from the targets down.

use std::{
    collections::{HashSet, VecDeque},
    io, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Census, lineage::Program, toll::Toll};
use crate::{
    process::{self, CodeFingerprint, Process, Vitals},
    sys::clock,
};

/// What one survey passes on to the next about a process.
pub struct Surveyed {
    process: Arc<Process>,
    /// The fingerprint of its mappings when they were last examined.
    fingerprint: Option<CodeFingerprint>,
    faults_of_reaped: Option<u64>,
    /// Why the feed does not report all that it does.
    blind_spot: Option<String>,
    toll: Toll,
}

impl Surveyed {
    fn new(process: Arc<Process>) -> Self {
        Self {
            process,
            fingerprint: None,
            faults_of_reaped: None,
            blind_spot: None,
            toll: Toll::default(),
        }
    }
}

impl Census {
    /// Returns the CPU time that it took.
    pub(super) fn survey(&mut self) -> Duration {
        let started = clock::thread_cpu_time();
        self.feed.iter_mut().for_each(|feed| feed.drop_spent());
        self.roots.retain(|(_, root)| root.is_running());

        // An orphan is a descendant still, though no longer listed as anyone's child.
        let known = self.roots.iter().map(|&(pid, _)| pid).chain(self.lineage.pids());
        let mut queue: VecDeque<_> = known.map(|pid| (pid, None)).collect();
        let mut visited = HashSet::new();
        while let Some((pid, parent)) = queue.pop_front() {
            if !visited.insert(pid) {
                continue;
            }
            match self.visit(pid, parent) {
                Ok(children) => queue.extend(children.into_iter().map(|child| (child, Some(pid)))),
                Err(error) if process::is_gone(&error) => {
                    // Read the feed first: its record of the exit also counts a short-lived copy.
                    self.read_feed();
                    self.lineage.remove(pid);
                }
                Err(_) => {}
            }
        }
        self.surveyed.retain(|&pid, _| self.lineage.knows(pid));
        clock::thread_cpu_time().saturating_sub(started)
    }

    /// Returns the children of the process.
    fn visit(&mut self, pid: u32, parent: Option<u32>) -> io::Result<Vec<u32>> {
        if !self.lineage.knows(pid) {
            // Its birth may have been reported a moment ago.
            self.read_feed();
        }
        let process = match self.surveyed.get(&pid) {
            Some(surveyed) => surveyed.process.clone(),
            None => self.open(pid)?,
        };
        let (vitals, is_new) = (process.vitals()?, !self.lineage.knows(pid));
        if vitals.is_exiting && (is_new || !process.is_running()) {
            return Err(io::ErrorKind::NotFound.into());
        }
        if is_new {
            self.enrol(pid, parent, process.clone());
        }

        let is_reported = self.lineage.is_reported(pid);
        let is_in_doubt = self.lineage.program(pid).is_some_and(|program| program.doubt.is_some());
        let surveyed = self.surveyed.entry(pid).or_insert_with(|| Surveyed::new(process.clone()));
        let faults = surveyed.faults_of_reaped.replace(vitals.faults_of_reaped);
        if faults.is_some_and(|faults| faults != vitals.faults_of_reaped)
            && let Some(cause) = surveyed.blind_spot.as_ref().or(self.feed.as_ref().err())
        {
            let cause = format!("process {} has had children, and {cause}", process.pid());
            self.lineage.note_blindness(pid, cause);
        }
        let is_too_costly =
            self.feed.is_ok() && surveyed.toll.is_too_high(Instant::now(), process.activity()?);
        if is_new || is_in_doubt || !is_reported {
            let fingerprint = process.code_fingerprint();
            let examined = mem::replace(&mut surveyed.fingerprint, fingerprint);
            if fingerprint.is_some() && fingerprint != examined {
                self.lineage.set_program(pid, self.program_of(&process, vitals));
            }
        }
        if is_too_costly {
            self.end_feed(&process);
        }
        let callable = |child| Some(self.namespace.callable_descendant(child)?.as_raw() as u32);
        Ok(process.children()?.into_iter().filter_map(callable).collect())
    }

    /// Closes the whole feed because it slows `busy` down. An inherited perf event cannot be
    /// removed from one process alone.
    fn end_feed(&mut self, busy: &Process) {
        self.read_feed();
        self.lineage.distrust_reports();
        self.feed = Err(format!(
            "ugc no longer watches for forks, which would slow process {} at each of its many \
             context switches",
            busy.pid()
        ));
    }

    fn program_of(&self, process: &Process, vitals: Vitals) -> Program {
        let born_at = clock::now().saturating_sub(vitals.age.as_nanos() as u64);
        let comm = process.comm().unwrap_or_default();
        let verdict = (process.mapped_files())
            .map_err(|error| format!("process {}: {error:#}", process.pid()).into())
            .and_then(|files| self.examine(process, &files));
        Program {
            comm,
            language: verdict.clone().ok().flatten(),
            doubt: verdict.err(),
            copied_at: vitals.is_copy.then_some(born_at),
            since: self.has_settled.then_some(born_at),
        }
    }

    /// Adds a process whose birth the feed has not reported, and has it report from now on.
    pub(super) fn enrol(&mut self, pid: u32, parent: Option<u32>, process: Arc<Process>) {
        let faults_of_reaped = process.vitals().ok().map(|vitals| vitals.faults_of_reaped);
        let threads = self.subscribe(&process);
        self.lineage.enrol(pid, parent, threads.clone().ok());
        let blind_spot = threads.err();
        self.surveyed
            .insert(pid, Surveyed { faults_of_reaped, blind_spot, ..Surveyed::new(process) });
    }

    /// Returns how many threads the process has, or why the feed does not report on them all.
    fn subscribe(&mut self, process: &Process) -> Result<usize, String> {
        let feed = self.feed.as_mut().map_err(|cause| cause.clone())?;
        let failed = |error: io::Error| format!("ugc cannot watch all its threads ({error})");
        let threads = process.threads().map_err(failed)?;
        let has_room = feed.has_room_for(threads.len());
        // Without room for all threads, watch only the first, which is the likeliest to fork.
        let count = if has_room { threads.len() } else { usize::from(feed.has_room_for(1)) };
        let callable = |&thread| self.namespace.callable_descendant(thread);
        for thread in threads[..count].iter().filter_map(callable) {
            match feed.subscribe(thread) {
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
