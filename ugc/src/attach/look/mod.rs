//! One look at one process: reads its maps, analyses its new files, and attaches probes. Any of
//! that may block, so it runs on a thread of its own, and the event loop only takes the result.

pub mod inspector;
pub mod queue;
mod snapshot;

use std::{collections::HashSet, mem, path::PathBuf, sync::Arc};

use anyhow::{Error, Result, anyhow};

use self::snapshot::Snapshot;
use super::{
    PoolId,
    config::{LoadedPlan, Reading},
    pools::Slot,
    prober::Probes,
    proof::Instructions,
    retry::{self, Retry},
};
use crate::{
    collect::{Counted, Source},
    launch::Held,
    probe::Plan,
    process::{FileId, Ids, Image, MappedFile, Process, service::Service},
    runtime::{Declined, Runtime},
    sys::diagnostics,
};

/// The probes of one file's plan, in one process.
#[derive(Clone)]
pub struct Attachment {
    pub id: u32,
    pub runtime: &'static dyn Runtime,
    pub file: FileId,
    pub plan: Arc<Plan>,
    pub ids: Ids,
    instructions: Arc<Instructions>,
    /// It must outlive the probes.
    pub slot: Arc<Slot>,
}

/// What one look at a process passes on to the next.
#[derive(Default)]
pub struct Seen {
    /// The mapped files that need no second look.
    pub files: HashSet<FileId>,
    /// Those of them that hold a runtime.
    runtimes: HashSet<FileId>,
    unread: HashSet<FileId>,
    /// Whether ugc has already warned that the process cannot be inspected.
    is_reported: bool,
    /// The files that could not be traced. After an `exec` they get another try.
    refused: Vec<FileId>,
    image: Option<Image>,
    /// What the process ran when it was last given a service's name.
    named_image: Option<Image>,
    snapshot: Option<Snapshot>,
    /// Where the file of each attachment is, for as long as the snapshot is intact.
    loaded: Vec<(u32, LoadedPlan)>,
    /// Set if the last look met a read error that may pass.
    pub retry: Option<Retry>,
    /// Set if the last look ran out of descriptors.
    pub shortage: Option<Retry>,
    /// Whether that look had [`Request::needs_runtime`], which its retry inherits.
    needs_runtime: bool,
}

impl Seen {
    pub fn has_refusal_to_retry(&self, process: &Process) -> bool {
        !self.refused.is_empty() && process.image() != self.image
    }

    fn forget_refusals_after_exec(&mut self, process: &Process) {
        let image = process.image();
        if mem::replace(&mut self.image, image) != image {
            for file in self.refused.drain(..) {
                self.files.remove(&file);
            }
        }
    }
}

pub struct Request {
    pub process: Arc<Process>,
    pub seen: Seen,
    pub attachments: Vec<Attachment>,
    pub held: Option<Held>,
    /// Whether it is a failure if the process has no runtime.
    pub needs_runtime: bool,
    /// Whether there is no sign of a change, so that an intact [`Snapshot`] ends the look.
    pub is_routine: bool,
    /// The slot for a process that has been left out until now.
    pub slot: Option<Slot>,
}

pub struct Look {
    pub process: Arc<Process>,
    pub seen: Seen,
    pub comm: Option<Arc<str>>,
    pub started: Vec<Started>,
    /// The attachments whose code the process no longer runs.
    pub ended: Vec<u32>,
    /// Those of them whose breakpoints are gone, although the process runs the same program.
    pub erased: Vec<u32>,
    /// Set if it has new probes, or runs a new program with the old ones.
    pub identity: Option<Identity>,
    pub configs: Vec<Reading>,
    /// The runtimes' own counts of collections, by attachment.
    pub counts: Vec<(u32, Counted)>,
    /// The runtimes that it has newly loaded, and that ugc does not trace.
    pub declined: Vec<(&'static Declined, PathBuf)>,
    /// What the user is told, if it is named and has no runtime, but may yet load one.
    pub awaited: Option<String>,
    /// Whether it is held, and its environment names a collector that it has not loaded yet.
    pub awaits_collector: bool,
    /// Set if it has a runtime whose pool is full.
    pub left_out: Option<(PoolId, Ids)>,
    /// Whether it was routine, and ended at the snapshot.
    pub is_unchanged: bool,
    /// Whether a runtime is still starting, and needs another look soon.
    pub is_starting: bool,
    /// Whether all its files were read, and none holds a runtime.
    pub has_no_runtime: bool,
    /// Whether it has a runtime, and is left alone because it does not match.
    pub is_passed_over: bool,
    pub failures: Vec<Error>,
    /// What failed for want of descriptors, and will be tried again.
    postponed: Option<Error>,
}

/// A new attachment. Its probes are in place, but the reader does not take their hits yet.
pub struct Started {
    pub attachment: Attachment,
    pub probes: Box<dyn Probes>,
    pub source: Source,
}

/// What a `process` record says, whatever its runtime.
pub struct Identity {
    pub container: Option<String>,
    pub ppid: Option<u32>,
    pub service: Service,
}

impl Look {
    fn new(process: Arc<Process>, seen: Seen) -> Self {
        Self {
            process,
            seen,
            comm: None,
            started: Vec::new(),
            ended: Vec::new(),
            erased: Vec::new(),
            identity: None,
            configs: Vec::new(),
            counts: Vec::new(),
            declined: Vec::new(),
            awaited: None,
            awaits_collector: false,
            left_out: None,
            is_unchanged: false,
            is_starting: false,
            has_no_runtime: false,
            is_passed_over: false,
            failures: Vec::new(),
            postponed: None,
        }
    }

    /// Stands in for a look that has panicked.
    pub fn failed(process: Arc<Process>) -> Self {
        let failure = anyhow!("cannot trace process {}: {}", process.pid(), diagnostics::BUG);
        Self { failures: vec![failure], ..Self::new(process, Seen::default()) }
    }

    /// Returns the files from which the process has mapped code.
    fn begin(&mut self) -> Result<Vec<MappedFile>> {
        self.process.pin()?;
        self.seen.forget_refusals_after_exec(&self.process);
        self.process.mapped_files()
    }

    /// Schedules a retry if the look ran out of descriptors. A brief shortage is not worth a
    /// warning, unless the process is held: it then runs on without probes.
    fn note_shortage(&mut self, is_held: bool) {
        let earlier = self.seen.shortage.take();
        let Some(failure) = self.postponed.take() else { return };
        if self.seen.shortage.insert(Retry::after(earlier)).is_due_for_warning() || is_held {
            self.failures.push(failure);
        }
    }

    fn refuse(&mut self, file: FileId, language: &str, error: Error) {
        let (pid, comm) = (self.process.pid(), self.comm.as_deref().unwrap_or_default());
        let failure = error.context(format!("cannot trace {language} in process {pid} ({comm})"));
        if retry::is_short_of_descriptors(&failure) {
            self.seen.files.remove(&file);
            self.postponed = Some(failure);
        } else {
            self.seen.refused.push(file);
            self.failures.push(failure);
        }
    }

    fn report_once(&mut self, failure: Error) {
        if retry::is_short_of_descriptors(&failure) {
            self.postponed = Some(failure);
        } else if !mem::replace(&mut self.seen.is_reported, true) {
            self.failures.push(failure);
        }
    }
}
