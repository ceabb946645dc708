//! The event loop's end of the watcher: takes its notices, and warns of the children that are not
//! traced.

use std::{
    future, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time;

use super::{
    missed::MissedChildren,
    tree::{Child, Notice},
    watcher::{ChildWatcher, Notices},
};
use crate::{
    process::{Namespace, Process},
    record::{Gap, GapCause},
    sys::clock,
};

/// How long the start of a trace, and its end, wait for a watcher that is reading files.
const WATCHER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ChildReport {
    namespace: Namespace,
    /// Whether the targets are a command, whose hold sees all that its wrappers start.
    has_hold: bool,
    /// `None` once the watcher has been started on its own thread.
    watcher: Option<ChildWatcher>,
    notices: Option<Notices>,
    missed: MissedChildren,
    /// Since when the watcher has been giving events to the processes that existed at its start.
    unsettled_since: Option<Instant>,
    /// Why the watcher may have missed processes. It is cleared when the user is warned.
    blindness: Option<String>,
    has_been_blind: bool,
}

impl ChildReport {
    /// Without a watcher, this reports nothing.
    pub fn new(
        watcher: Option<ChildWatcher>,
        namespace: Namespace,
        follow: bool,
        has_hold: bool,
    ) -> Self {
        Self {
            namespace,
            has_hold,
            watcher,
            notices: None,
            missed: MissedChildren::new(follow),
            unsettled_since: None,
            blindness: None,
            has_been_blind: false,
        }
    }

    pub fn add_root(&mut self, process: &Arc<Process>) {
        if let Some(watcher) = &mut self.watcher {
            watcher.add_root(process.clone());
        }
        self.note_taken(process, false);
    }

    pub fn start(&mut self) {
        let Some(watcher) = self.watcher.take() else { return };
        let since = watcher.wants_events.then(Instant::now);
        match watcher.start() {
            Ok(notices) => (self.notices, self.unsettled_since) = (Some(notices), since),
            Err(error) => self.note_blindness(format!("cannot watch for them: {error}")),
        }
    }

    pub fn has_settled(&self) -> bool {
        self.unsettled_since.is_none_or(|since| since.elapsed() >= WATCHER_TIMEOUT)
    }

    /// Notes a process that must not be counted as missed: it has just got probes, has had an error
    /// of its own, or was left out by `--match`.
    pub fn note_taken(&mut self, process: &Process, is_attached: bool) {
        if self.has_watcher()
            && let Some(pid) = self.namespace.callable_descendant(process.pid())
        {
            self.missed.take(pid.as_raw() as u32, is_attached.then(clock::now));
        }
    }

    /// Notes a process that counts as the command.
    pub fn note_member(&mut self, callable: u32) {
        if self.has_watcher() {
            self.missed.take(callable, None);
        }
    }

    fn has_watcher(&self) -> bool {
        self.watcher.is_some() || self.notices.is_some()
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

    pub fn add(&mut self, notices: Vec<Notice>) {
        let now = clock::now();
        for notice in notices {
            match notice {
                Notice::Settled => self.unsettled_since = None,
                Notice::Blind { is_under_runtime: false, .. } if self.has_hold => {}
                Notice::Blind { cause, .. } => self.note_blindness(cause),
                _ => self.missed.add(notice, now),
            }
        }
    }

    /// Gives the warnings that are due.
    pub fn warn(&mut self) -> Vec<Gap> {
        let warning = self.missed.review(clock::now(), |child| describe(child, &self.namespace));
        self.give_warnings(warning)
    }

    /// Asks the watcher for its last notices.
    pub fn close(&mut self) {
        if let Some(notices) = &mut self.notices {
            notices.close();
        }
    }

    /// Gives the last warnings, after [`Self::close`].
    pub async fn finish(&mut self) -> Vec<Gap> {
        let deadline = time::Instant::now() + WATCHER_TIMEOUT;
        loop {
            match time::timeout_at(deadline, self.next_batch()).await {
                Ok(Some(notices)) => self.add(notices),
                Ok(None) => break,
                Err(_) => break self.note_blindness("files are slow to read".into()),
            }
        }
        let warning = self.missed.finish(|child| describe(child, &self.namespace));
        self.give_warnings(warning)
    }

    fn give_warnings(&mut self, of_missed: Option<String>) -> Vec<Gap> {
        let mut gaps = Vec::new();
        if let Some(warning) = of_missed {
            log::warn!("{warning}");
            let text = self.missed.account(|child| describe(child, &self.namespace));
            gaps.push(Gap::new(GapCause::Children, None, text));
        }
        if let Some(cause) = self.blindness.take() {
            let warning = format!(
                "short-lived children that run a runtime may escape ugc uncounted: {cause}. \
                 To miss nothing, start the program with `ugc -f -- COMMAND`"
            );
            log::warn!("{warning}");
            gaps.push(Gap::new(GapCause::UnseenChildren, None, warning));
        }
        gaps
    }
}

fn describe(child: &Child, namespace: &Namespace) -> String {
    let Child { pid, comm, language, .. } = child;
    match namespace.shown_pid(*pid) {
        Some(pid) => format!("{language} in process {pid}, {comm}"),
        None => format!("{language} in {comm}"),
    }
}
