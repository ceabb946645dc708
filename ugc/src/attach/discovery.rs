//! Decides which processes get a look: those that the user named, those that a scan of `/proc`
//! finds, their children, and those that a command's hold has stopped.

use std::{collections::HashMap, sync::Arc, time::Instant};

use anyhow::{Error, Result};

use super::{
    children::{ChildReport, Notice},
    tracer::{Occasion, Tracer, outcome::Outcome},
    watch::{Change, Reach, Watch},
};
use crate::{
    launch::{Command, Stop},
    process::{Namespace, Process},
    record::Gap,
    sys::clock,
};

pub struct Discovery {
    namespace: Namespace,
    follow: bool,
    watch: Watch,
    children: ChildReport,
    /// The processes that the command's hold has reported, by the PIDs that it uses.
    held: HashMap<u32, Arc<Process>>,
}

impl Discovery {
    pub fn new(reach: Reach, follow: bool, namespace: Namespace, children: ChildReport) -> Self {
        let watch = Watch::new(reach, namespace);
        Self { namespace, follow, watch, children, held: HashMap::new() }
    }

    /// Starts the looks at the PIDs that the user named. Returns those that cannot be opened.
    pub fn start(&mut self, pids: &[u32], tracer: &mut Tracer) -> Vec<(u32, Error)> {
        let failures =
            pids.iter().filter_map(|&pid| Some((pid, self.add_named(pid, tracer).err()?)));
        let failures = failures.collect();
        self.children.start();
        failures
    }

    fn add_named(&mut self, pid: u32, tracer: &mut Tracer) -> Result<()> {
        let process = Process::named_by_user(pid)?;
        if self.watch.get(process.pid()).is_none() {
            let process = self.watch.add(process);
            self.children.add_root(&process);
            tracer.look_at(&process, if self.follow { Occasion::Change } else { Occasion::Named });
        }
        Ok(())
    }

    pub fn has_settled(&self) -> bool {
        self.children.has_settled()
    }

    /// Whether any process is left whose new children would be traced.
    pub fn may_find_children(&self) -> bool {
        self.follow && !self.watch.is_empty()
    }

    /// Scans `/proc`, if that is due. Returns the processes that can no longer be traced.
    pub fn scan(&mut self, command: Option<&Command>, tracer: &mut Tracer) -> Vec<(u32, Error)> {
        if !self.watch.is_due() {
            return Vec::new();
        }
        let (started, cpu_time) = (Instant::now(), clock::thread_cpu_time());
        // The hold does not see every load of a library, so the command's processes are polled too.
        for member in command.map(Command::members).unwrap_or_default() {
            self.watch_member(member);
        }
        let mut failures = Vec::new();
        for change in self.watch.scan() {
            match change {
                Change::Code(process) => tracer.look_at(&process, Occasion::Change),
                Change::Headless(pid) => {
                    failures.extend(tracer.check_headless(pid).err().map(|error| (pid, error)));
                }
                // The hold will report this exit, with the final CPU time.
                Change::Gone(pid) if self.held.values().any(|held| held.pid() == pid) => {}
                Change::Gone(pid) => tracer.forget(pid, None),
            }
        }
        tracer.review();
        self.watch.schedule_after(started, clock::thread_cpu_time() - cpu_time);
        failures
    }

    pub fn on_stop(&mut self, stop: Stop, tracer: &mut Tracer) {
        if let Some(process) = self.watch_member(stop.pid) {
            log::info!("holding process {} at its {:?}", process.pid(), stop.cause);
            self.held.insert(stop.pid, process.clone());
            tracer.look_at(&process, Occasion::Held(stop));
        }
    }

    pub fn on_exit(&mut self, callable: u32, cpu_ns: Option<u64>, tracer: &mut Tracer) {
        if let Some(process) = self.held.remove(&callable) {
            self.watch.remove(&process);
            tracer.forget(process.pid(), cpu_ns);
        }
    }

    pub fn on_outcome(&mut self, outcome: &Outcome) {
        let is_attached = !outcome.attached.is_empty();
        if self.follow && (is_attached || !outcome.failures.is_empty() || outcome.is_passed_over) {
            self.children.note_taken(&outcome.process, is_attached);
        }
    }

    /// This is cancel-safe.
    pub async fn next_notices(&mut self) -> Vec<Notice> {
        self.children.next_notices().await
    }

    pub fn on_notices(&mut self, notices: Vec<Notice>, tracer: &mut Tracer) {
        for notice in &notices {
            if let Notice::Likely(pid) = *notice
                && self.follow
                && !notices.contains(&Notice::Ended(pid))
                && let Some(process) = self.watch_callable(pid)
            {
                tracer.look_at(&process, Occasion::Change);
            }
        }
        self.children.add(notices);
    }

    fn watch_member(&mut self, callable: u32) -> Option<Arc<Process>> {
        self.children.note_member(callable);
        self.watch_callable(callable)
    }

    fn watch_callable(&mut self, callable: u32) -> Option<Arc<Process>> {
        let pid = self.namespace.shown_pid(callable)?;
        self.watch.get(pid).or_else(|| Some(self.watch.add(Process::open(pid).ok()?)))
    }

    /// Gives the warnings that are due, and returns the gaps that they tell of.
    pub fn warn_of_missed(&mut self) -> Vec<Gap> {
        [self.watch.take_gaps(), self.children.warn()].concat()
    }

    /// Takes no note of what happens from now on.
    pub fn close(&mut self) {
        self.children.close();
    }

    /// Gives the last warnings, after [`Self::close`].
    pub async fn finish(&mut self) -> Vec<Gap> {
        self.watch.finish();
        [self.watch.take_gaps(), self.children.finish().await].concat()
    }
}
