//! The thread that watches for children, and what it knows.

use std::{
    collections::HashMap,
    io::{self, PipeReader, PipeWriter},
    mem,
    num::NonZeroUsize,
    os::fd::AsFd,
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use lru::LruCache;
use nix::poll::{PollFd, PollFlags, ppoll};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{
    fork_events::{Event, ForkEvents},
    switch_cost::SwitchCost,
    tree::{CERTAIN_AFTER_NS, Notice, Program, Tree},
};
use crate::{
    attach::{Catalog, Examined, unseen_children::UnseenChildren},
    process::{CodeFingerprint, FileId, MappedFile, Namespace, Process},
    sys::{clock, threads},
};

/// Events are read at least this often, and `/proc` is scanned at most this often.
const PERIOD: Duration = Duration::from_millis(250);
/// The wait after a scan is this many times the CPU time that it took...
const SCAN_BUDGET: u32 = 1000;
/// ...unless that would be longer than this.
const LONGEST_SCAN_WAIT: Duration = Duration::from_secs(10);
/// The least time between two readings of events.
const REST: Duration = Duration::from_millis(1);
/// When the trace ends, a copy that is this old is taken for a worker.
const CERTAIN_AT_END_NS: u64 = 50_000_000;
const MAX_KNOWN_FILES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub struct ChildWatcher {
    catalog: Arc<Catalog>,
    pub(super) namespace: Namespace,
    /// The error says why ugc does not watch for forks.
    pub(super) events: Result<ForkEvents, String>,
    /// Whether events were asked for. Without them, it does not matter what the roots run.
    pub(super) wants_events: bool,
    /// The targets, by the PIDs that ugc's system calls take.
    pub(super) roots: Vec<(u32, Arc<Process>)>,
    pub(super) tree: Tree,
    pub(super) scanned: HashMap<u32, Scanned>,
    pub(super) unseen: UnseenChildren,
    /// The runtime in each file that an event has named.
    languages: LruCache<(FileId, PathBuf), Option<&'static str>>,
    pub(super) has_settled: bool,
}

/// What one scan passes on to the next about a process.
pub struct Scanned {
    pub process: Arc<Process>,
    /// The fingerprint of its mappings when they were last examined.
    pub fingerprint: Option<CodeFingerprint>,
    /// Why the events do not report all that it does.
    pub blind_spot: Option<String>,
    pub switch_cost: SwitchCost,
}

/// The session's end of a watcher.
pub struct Notices {
    batches: UnboundedReceiver<Vec<Notice>>,
    /// The watcher goes on until this is closed.
    keep_alive: Option<PipeWriter>,
}

impl Notices {
    /// `None` once the watcher has ended. This is cancel-safe.
    pub async fn next(&mut self) -> Option<Vec<Notice>> {
        self.batches.recv().await
    }

    /// Asks for the notices of all that has happened until now, and for no more.
    pub fn close(&mut self) {
        self.keep_alive = None;
    }
}

impl ChildWatcher {
    /// `events` is `None` if only `/proc` is to be read.
    pub fn new(
        catalog: Arc<Catalog>,
        namespace: Namespace,
        events: Option<Result<ForkEvents>>,
    ) -> Self {
        let failed = |error| format!("ugc cannot watch for forks ({error:#})");
        Self {
            catalog,
            namespace,
            wants_events: events.is_some(),
            events: match events {
                Some(events) => events.map_err(failed),
                None => Err("only -f watches for forks".into()),
            },
            unseen: UnseenChildren::default(),
            roots: Vec::new(),
            tree: Tree::default(),
            scanned: HashMap::new(),
            languages: LruCache::sparse(MAX_KNOWN_FILES),
            has_settled: false,
        }
    }

    /// Adds a target that is running.
    pub fn add_root(&mut self, process: Arc<Process>) {
        self.unseen.add(&process);
        self.roots.extend(process.ids(&self.namespace).ok().map(|ids| (ids.callable, process)));
    }

    /// Adds a command that has yet to call `exec`. Nothing that it does from now on is missed.
    pub fn add_command(&mut self, pid: u32) {
        if let Ok(process) = self.open(pid) {
            self.add(pid, None, process.clone());
            self.roots.push((pid, process));
        }
    }

    pub fn start(self) -> io::Result<Notices> {
        let ((sender, batches), (closed, keep_alive)) = (unbounded_channel(), io::pipe()?);
        threads::spawn("ugc-children", move || self.run(&sender, &closed))?;
        Ok(Notices { batches, keep_alive: Some(keep_alive) })
    }

    fn run(mut self, sender: &UnboundedSender<Vec<Notice>>, closed: &PipeReader) {
        // Only events must be set up at once. Otherwise the first scan would just delay the start.
        let mut next_scan =
            Instant::now() + if self.wants_events { Duration::ZERO } else { PERIOD };
        let (mut last_cost, mut is_last) = (Duration::ZERO, false);
        loop {
            self.read_events();
            let is_scan_due = is_last || Instant::now() >= next_scan;
            if is_scan_due {
                // One costly scan, such as the first, says little about the next.
                let cost = self.scan();
                let wait = cost.min(mem::replace(&mut last_cost, cost)) * SCAN_BUDGET;
                next_scan = Instant::now() + wait.clamp(PERIOD, LONGEST_SCAN_WAIT);
            }
            // A copy may have called `exec` while files were being examined.
            let now = self.read_events();
            let certain_after_ns = if is_last { CERTAIN_AT_END_NS } else { CERTAIN_AFTER_NS };
            self.tree.count_copies(now, certain_after_ns, is_scan_due);

            let mut notices = mem::take(&mut self.tree.notices);
            if !mem::replace(&mut self.has_settled, true) {
                notices.push(Notice::Settled);
            }
            if (!notices.is_empty() && sender.send(notices).is_err()) || is_last {
                return;
            }
            is_last = self.wait(closed);
        }
    }

    /// Sleeps until there is work. Returns whether the session has closed the watcher.
    fn wait(&self, closed: &PipeReader) -> bool {
        thread::sleep(REST);
        let until_announcement = (self.tree.next_announcement())
            .map(|time| Duration::from_nanos(time.saturating_sub(clock::now())));
        let has_unread = self.events.as_ref().is_ok_and(ForkEvents::has_unread);
        let timeout =
            if has_unread { Duration::ZERO } else { until_announcement.unwrap_or(PERIOD) };
        let descriptors =
            self.events.iter().flat_map(ForkEvents::descriptors).chain([closed.as_fd()]);
        let mut polled: Vec<_> = descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut polled, Some(timeout.into()), None);
        polled.last().is_some_and(|closed| closed.any() == Some(true))
    }

    /// Returns the time up to which all events are taken in.
    pub(super) fn read_events(&mut self) -> u64 {
        let now = clock::now();
        for (time, event) in self.events.as_mut().map(|events| events.read(now)).unwrap_or_default()
        {
            match event {
                Event::Fork { parent, child } => {
                    self.forget_scan_of(child);
                    self.tree.on_fork(parent, child, time);
                }
                Event::ThreadStart(pid) => self.tree.on_thread_start(pid),
                Event::ThreadExit(pid) => self.tree.on_thread_exit(pid),
                Event::Exec(pid, comm) => {
                    self.tree.set_program(pid, Program { comm, ..Program::default() });
                }
                Event::Map(pid, file) => self.on_map(pid, &file, time),
                Event::Loss => self.tree.on_loss(),
            }
        }
        now
    }

    fn on_map(&mut self, pid: u32, file: &MappedFile, time: u64) {
        let is_open = |program: &&Program| program.language.is_none();
        let Some(program) = self.tree.program(pid).filter(is_open).cloned() else { return };
        let program = match self.language_of(pid, file) {
            Ok(None) => return,
            Ok(language) => Program { language, copied_at: None, since: Some(time), ..program },
            Err(doubt) => Program { doubt: Some(doubt), ..program },
        };
        self.tree.set_program(pid, program);
    }

    /// The runtime in a file that process `pid` has mapped. That process may have exited by now, so
    /// the file's path is also tried in the root of each target, and in ugc's own.
    fn language_of(&mut self, pid: u32, file: &MappedFile) -> Language {
        let key = (file.id, file.path.clone());
        if let Some(&language) = self.languages.get(&key) {
            return Ok(language);
        }
        let roots = self.roots.iter().map(|&(root, _)| root);
        let language = ([pid].into_iter().chain(roots).chain([std::process::id()]))
            .find_map(|owner| self.examine(self.open(owner).ok()?.as_ref(), [file]).ok())
            .ok_or_else(|| format!("cannot read {}", file.path.display()))?;
        self.languages.put(key, language);
        Ok(language)
    }

    pub(super) fn examine<'a>(
        &self,
        process: &Process,
        files: impl IntoIterator<Item = &'a MappedFile>,
    ) -> Language {
        let Examined { found, unread, .. } = self.catalog.examine(process, files);
        match (found.first(), unread.first()) {
            (None, Some((_, error))) => Err(error.to_string().into()),
            (found, _) => Ok(found.map(|found| found.runtime.language())),
        }
    }

    /// Opens whichever process has this PID now, without keeping a descriptor for it.
    pub(super) fn open(&self, pid: u32) -> io::Result<Arc<Process>> {
        let process = Process::open(self.namespace.shown_pid(pid).ok_or(io::ErrorKind::NotFound)?)?;
        process.unpin();
        Ok(Arc::new(process))
    }
}

/// The runtime in some files, or why that is not known.
pub type Language = Result<Option<&'static str>, Arc<str>>;
