//! The session's dealings with the census: it attaches at once to the descendants that it follows,
//! and warns of those that it leaves out.

use std::{
    future, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time;

use super::Session;
use crate::{
    attach::{Census, Notice, Notices, Runner, omissions::Omissions, tracer::Occasion},
    process::{Namespace, Process},
    sys::clock,
};

/// How long the start of a trace, and its end, wait for a census that is reading files.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Descendants {
    /// `None` once the census has been started on its own thread.
    census: Option<Census>,
    notices: Option<Notices>,
    omissions: Omissions,
    /// When the census began. `None` once it has found all the processes that existed then.
    unsettled_since: Option<Instant>,
    /// Why the census may have missed processes. It is cleared when the user is warned.
    blindness: Option<String>,
    has_been_blind: bool,
}

impl Descendants {
    pub fn new(census: Option<Census>, follow: bool) -> Self {
        Self {
            census,
            notices: None,
            omissions: Omissions::new(follow),
            unsettled_since: None,
            blindness: None,
            has_been_blind: false,
        }
    }

    pub fn add_root(&mut self, process: &Arc<Process>, namespace: &Namespace) {
        self.census.iter_mut().for_each(|census| census.add_root(process.clone()));
        self.note_taken(process, namespace, false);
    }

    pub fn start(&mut self) {
        match self.census.take().map(Census::start) {
            Some(Ok(notices)) => {
                (self.notices, self.unsettled_since) = (Some(notices), Some(Instant::now()));
            }
            Some(Err(error)) => self.note_blindness(format!("cannot watch for them: {error}")),
            None => {}
        }
    }

    pub fn have_settled(&self) -> bool {
        self.unsettled_since.is_none_or(|since| since.elapsed() >= PATIENCE)
    }

    /// Notes a process that must not be counted as missed: it has just got probes, has had an error
    /// of its own, or was left out by `--match`.
    pub fn note_taken(&mut self, process: &Process, namespace: &Namespace, is_attached: bool) {
        if let Some(pid) =
            namespace.callable_descendant(process.pid()).filter(|_| self.are_counted())
        {
            self.omissions.take(pid.as_raw() as u32, is_attached.then(clock::now));
        }
    }

    /// Notes a process that counts as the command.
    pub fn note_member(&mut self, callable: u32) {
        if self.are_counted() {
            self.omissions.take(callable, None);
        }
    }

    fn are_counted(&self) -> bool {
        self.census.is_some() || self.notices.is_some()
    }

    fn note_blindness(&mut self, cause: String) {
        if !mem::replace(&mut self.has_been_blind, true) {
            self.blindness = Some(cause);
        }
    }

    /// This is cancel-safe.
    pub async fn next_notices(&mut self) -> Vec<Notice> {
        match self.next_batch().await {
            Some(notices) => notices,
            None => future::pending().await,
        }
    }

    async fn next_batch(&mut self) -> Option<Vec<Notice>> {
        self.notices.as_mut()?.next().await
    }

    pub fn close(&mut self) {
        self.notices.iter_mut().for_each(Notices::close);
    }
}

impl Session<'_> {
    pub(super) fn on_notices(&mut self, notices: Vec<Notice>) {
        for notice in &notices {
            if let Notice::Likely(pid) = *notice
                && self.settings.follow
                && !notices.contains(&Notice::Ended(pid))
                && let Some(process) = self.watch_callable(pid)
            {
                self.tracer.look_at(&process, Occasion::Change);
            }
        }
        self.file_notices(notices);
    }

    fn file_notices(&mut self, notices: Vec<Notice>) {
        let (now, has_hold) = (clock::now(), self.command().is_some());
        for notice in notices {
            match notice {
                Notice::Settled => self.descendants.unsettled_since = None,
                // The hold sees all that a command's wrappers start.
                Notice::Blind { is_under_runtime: false, .. } if has_hold => {}
                Notice::Blind { cause, .. } => self.descendants.note_blindness(cause),
                _ => self.descendants.omissions.add(notice, now),
            }
        }
    }

    /// Warns of untraced descendants. This waits until the trace has begun, because ugc may yet
    /// fail, and should then print only the error.
    pub(super) fn report_omissions(&mut self) {
        if self.clock.epoch.is_none() {
            return;
        }
        let describe = |runner: &Runner| describe(runner, &self.namespace);
        if let Some(warning) = self.descendants.omissions.review(clock::now(), describe) {
            log::warn!("{warning}");
        }
        self.report_blindness();
    }

    fn report_blindness(&mut self) {
        if let Some(cause) = self.descendants.blindness.take() {
            log::warn!(
                "short-lived children that run a runtime may escape ugc uncounted: {cause}. \
                 To miss nothing, start the program with `ugc -f -- COMMAND`"
            );
        }
    }

    pub(super) async fn report_last_omissions(&mut self) {
        let has_run = self.exit.is_some_and(|exit| exit.has_started);
        if self.clock.epoch.is_none() && !has_run {
            return;
        }
        self.watch.finish();
        let deadline = time::Instant::now() + PATIENCE;
        loop {
            match time::timeout_at(deadline, self.descendants.next_batch()).await {
                Ok(Some(notices)) => self.file_notices(notices),
                Ok(None) => break,
                Err(_) => break self.descendants.note_blindness("files are slow to read".into()),
            }
        }
        let describe = |runner: &Runner| describe(runner, &self.namespace);
        if let Some(warning) = self.descendants.omissions.finish(describe) {
            log::warn!("{warning}");
        }
        self.report_blindness();
    }
}

fn describe(runner: &Runner, namespace: &Namespace) -> String {
    let Runner { pid, comm, language, .. } = runner;
    match namespace.shown_pid(*pid) {
        Some(pid) => format!("{language} in process {pid}, {comm}"),
        None => format!("{language} in {comm}"),
    }
}
