//! Finds the descendants of the targets that run a runtime, however briefly, so that ugc can trace
//! them or say that it does not.
//!
//! The kernel's [`feed`] reports each one that starts. A [`survey`] of `/proc` finds those that
//! were there before, and stands in where the feed does not reach or its [`toll`] is too high.
//! Both read files, so they have a thread of their own.
//!
//! Neither can stop a new process until it has probes. ptrace could, but would put every signal of
//! a running server through ugc. And a uprobe's perf event must never be inherited: the kernel
//! reads its path again at each fork, from the memory of the target, whose fork then fails.

mod feed;
mod lineage;
mod survey;
mod toll;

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

use self::{
    feed::Event,
    lineage::{CERTAIN_AFTER_NS, Lineage, Program},
    survey::Surveyed,
};
pub use self::{
    feed::Feed,
    lineage::{Notice, Runner},
};
use super::{Catalog, catalog::Findings};
use crate::sys::clock;
use crate::{
    process::{FileId, MappedFile, Namespace, Process},
    sys::threads,
};

/// The feed is read at least this often, and `/proc` is surveyed at most this often.
const PERIOD: Duration = Duration::from_millis(250);
/// The wait after a survey is this many times the CPU time that it took...
const SURVEY_BUDGET: u32 = 1000;
/// ...unless that would be longer than this.
const LONGEST_SURVEY_WAIT: Duration = Duration::from_secs(10);
/// The least time between two readings of the feed.
const REST: Duration = Duration::from_millis(1);
/// When the trace ends, a copy that is this old is taken for a worker.
const CERTAIN_AT_END_NS: u64 = 50_000_000;
const MAX_KNOWN_FILES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub struct Census {
    catalog: Arc<dyn AsRef<Catalog> + Send + Sync>,
    namespace: Namespace,
    /// The error says why ugc cannot watch for forks.
    feed: Result<Feed, String>,
    /// The targets, by the PIDs that ugc's system calls take.
    roots: Vec<(u32, Arc<Process>)>,
    lineage: Lineage,
    surveyed: HashMap<u32, Surveyed>,
    /// The runtime in each file that the feed has named.
    languages: LruCache<(FileId, PathBuf), Option<&'static str>>,
    has_settled: bool,
}

/// The session's end of a census.
pub struct Notices {
    batches: UnboundedReceiver<Vec<Notice>>,
    /// The census goes on until this is closed.
    lifeline: Option<PipeWriter>,
}

impl Notices {
    /// `None` once the census has ended. This is cancel-safe.
    pub async fn next(&mut self) -> Option<Vec<Notice>> {
        self.batches.recv().await
    }

    /// Asks for the notices of all that has happened until now, and for no more.
    pub fn close(&mut self) {
        self.lifeline = None;
    }
}

impl Census {
    pub fn new(
        catalog: Arc<dyn AsRef<Catalog> + Send + Sync>,
        namespace: Namespace,
        feed: Result<Feed>,
    ) -> Self {
        Self {
            catalog,
            namespace,
            feed: feed.map_err(|error| format!("ugc cannot watch for forks ({error:#})")),
            roots: Vec::new(),
            lineage: Lineage::default(),
            surveyed: HashMap::new(),
            languages: LruCache::sparse(MAX_KNOWN_FILES),
            has_settled: false,
        }
    }

    /// Adds a target that is running.
    pub fn add_root(&mut self, process: Arc<Process>) {
        self.roots.extend(process.ids(&self.namespace).ok().map(|ids| (ids.callable, process)));
    }

    /// Adds a command that has yet to call `exec`. Nothing that it does from now on is missed.
    pub fn add_command(&mut self, pid: u32) {
        if let Ok(process) = self.open(pid) {
            self.enrol(pid, None, process.clone());
            self.roots.push((pid, process));
        }
    }

    pub fn start(self) -> io::Result<Notices> {
        let ((sender, batches), (closed, lifeline)) = (unbounded_channel(), io::pipe()?);
        threads::spawn("ugc-census", move || self.run(&sender, &closed))?;
        Ok(Notices { batches, lifeline: Some(lifeline) })
    }

    fn run(mut self, sender: &UnboundedSender<Vec<Notice>>, closed: &PipeReader) {
        let (mut next_survey, mut is_last) = (Instant::now(), false);
        loop {
            self.read_feed();
            let is_survey_due = is_last || Instant::now() >= next_survey;
            if is_survey_due {
                let wait = self.survey() * SURVEY_BUDGET;
                next_survey = Instant::now() + wait.clamp(PERIOD, LONGEST_SURVEY_WAIT);
            }
            // A copy may have called `exec` while files were being examined.
            let now = self.read_feed();
            let certain_after_ns = if is_last { CERTAIN_AT_END_NS } else { CERTAIN_AFTER_NS };
            self.lineage.ripen(now, certain_after_ns, is_survey_due);

            let mut notices = mem::take(&mut self.lineage.notices);
            if !mem::replace(&mut self.has_settled, true) {
                notices.push(Notice::Settled);
            }
            if (!notices.is_empty() && sender.send(notices).is_err()) || is_last {
                return;
            }
            is_last = self.wait(closed);
        }
    }

    /// Sleeps until there is work. Returns whether the session has closed the census.
    fn wait(&self, closed: &PipeReader) -> bool {
        thread::sleep(REST);
        let until_announcement = (self.lineage.next_announcement())
            .map(|time| Duration::from_nanos(time.saturating_sub(clock::now())));
        let has_unread = self.feed.as_ref().is_ok_and(Feed::has_unread);
        let timeout =
            if has_unread { Duration::ZERO } else { until_announcement.unwrap_or(PERIOD) };
        let descriptors = self.feed.iter().flat_map(Feed::descriptors).chain([closed.as_fd()]);
        let mut polled: Vec<_> = descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut polled, Some(timeout.into()), None);
        polled.last().is_some_and(|closed| closed.any() == Some(true))
    }

    /// Returns the time up to which all events are taken in.
    fn read_feed(&mut self) -> u64 {
        let now = clock::now();
        for (time, event) in self.feed.as_mut().map(|feed| feed.read(now)).unwrap_or_default() {
            match event {
                Event::Fork { parent, child } => {
                    self.surveyed.remove(&child);
                    self.lineage.on_fork(parent, child, time);
                }
                Event::ThreadStart(pid) => self.lineage.on_thread_start(pid),
                Event::ThreadExit(pid) => self.lineage.on_thread_exit(pid),
                Event::Exec(pid, comm) => {
                    self.lineage.set_program(pid, Program { comm, ..Program::default() });
                }
                Event::Map(pid, file) => self.on_map(pid, &file, time),
                Event::Loss => self.lineage.on_loss(),
            }
        }
        now
    }

    fn on_map(&mut self, pid: u32, file: &MappedFile, time: u64) {
        let is_open = |program: &&Program| program.language.is_none();
        let Some(program) = self.lineage.program(pid).filter(is_open).cloned() else { return };
        let program = match self.language_of(pid, file) {
            Ok(None) => return,
            Ok(language) => Program { language, copied_at: None, since: Some(time), ..program },
            Err(doubt) => Program { doubt: Some(doubt), ..program },
        };
        self.lineage.set_program(pid, program);
    }

    /// The runtime in a file that process `pid` has mapped. That process may have exited by now, so
    /// the file's path is also tried in the root of each target, and in ugc's own.
    fn language_of(&mut self, pid: u32, file: &MappedFile) -> Verdict {
        let key = (file.id, file.path.clone());
        if let Some(&language) = self.languages.get(&key) {
            return Ok(language);
        }
        let roots = self.roots.iter().map(|&(root, _)| root);
        let language = ([pid].into_iter().chain(roots).chain([std::process::id()]))
            .find_map(|witness| self.examine(self.open(witness).ok()?.as_ref(), [file]).ok())
            .ok_or_else(|| format!("cannot read {}", file.path.display()))?;
        self.languages.put(key, language);
        Ok(language)
    }

    fn examine<'a>(
        &self,
        process: &Process,
        files: impl IntoIterator<Item = &'a MappedFile>,
    ) -> Verdict {
        let Findings { found, unread, .. } = (*self.catalog).as_ref().examine(process, files);
        match (found.first(), unread.first()) {
            (None, Some((_, error))) => Err(error.to_string().into()),
            (found, _) => Ok(found.map(|found| found.runtime.language())),
        }
    }

    /// Opens whichever process has this PID now, without keeping a descriptor for it.
    fn open(&self, pid: u32) -> io::Result<Arc<Process>> {
        let process = Process::open(self.namespace.shown_pid(pid).ok_or(io::ErrorKind::NotFound)?)?;
        process.unpin();
        Ok(Arc::new(process))
    }
}

/// The runtime in some files, or why that is not known.
type Verdict = Result<Option<&'static str>, Arc<str>>;
