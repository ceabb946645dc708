//! One look at one process: reads its maps, analyses its new files, and attaches probes. Any of
//! that may block, so it runs on a thread of its own, and the event loop only takes the result.

use std::{
    collections::HashSet,
    mem,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use anyhow::{Error, Result, ensure};

use super::{
    kernel::{Order, Prober, Probes},
    literals::Literals,
    shortage::{self, Shortage},
};
use crate::{
    diagnostics,
    discover::{Catalog, Found, check_backing},
    launch::Held,
    list,
    process::{FileId, Ids, Image, MappedFile, Namespace, Process},
    runtime::{Plan, Runtime},
    service::{self, Service},
};

/// What all looks share.
pub struct Inspector {
    pub catalog: Arc<Catalog>,
    pub prober: Box<dyn Prober>,
    pub namespace: Namespace,
    /// Only the processes whose service or command line contains this.
    pub pattern: Option<String>,
    pub verbose: bool,
    pub next_attachment: AtomicU32,
}

impl AsRef<Catalog> for Inspector {
    fn as_ref(&self) -> &Catalog {
        &self.catalog
    }
}

/// The probes of one file's plan, in one process.
#[derive(Clone)]
pub struct Attachment {
    pub id: u32,
    pub runtime: &'static dyn Runtime,
    pub file: FileId,
    pub plan: Arc<Plan>,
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
    /// Set if the last look ran out of descriptors.
    pub shortage: Option<Shortage>,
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
            self.refused.drain(..).for_each(|file| _ = self.files.remove(&file));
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
}

pub struct Look {
    pub process: Arc<Process>,
    pub seen: Seen,
    pub comm: Option<Arc<str>>,
    pub started: Vec<Started>,
    /// The attachments whose code the process no longer runs.
    pub ended: Vec<u32>,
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
    pub ids: Ids,
    pub container: Option<String>,
    pub ppid: Option<u32>,
    pub service: Arc<Service>,
    pub literals: Option<Literals>,
}

impl Inspector {
    pub fn look(&self, request: Request) -> Look {
        let Request { process, seen, attachments, held, needs_runtime } = request;
        let needs_runtime = needs_runtime || seen.needs_runtime;
        let mut look = Look {
            comm: None,
            process,
            seen,
            started: Vec::new(),
            ended: Vec::new(),
            is_starting: false,
            has_no_runtime: false,
            is_passed_over: false,
            failures: Vec::new(),
            postponed: None,
        };
        match look.begin() {
            Ok(files) => {
                let found = self.examine(&files, needs_runtime, &mut look);
                look.end_stale(&attachments, &files, !found.is_empty());
                let is_held = || held.as_ref().is_some_and(Held::is_still_stopped);
                self.attach_new(found, &attachments, &is_held, &mut look);
            }
            Err(error) => look
                .report_once(error.context(format!("cannot trace process {}", look.process.pid()))),
        }
        // Most reads fail in a process that is exiting, and that is not worth reporting.
        look.failures.retain(|_| look.process.code_fingerprint().is_some());
        let is_undecided = look.is_starting || look.postponed.is_some();
        if needs_runtime && look.started.is_empty() && look.failures.is_empty() && !is_undecided {
            look.failures.push(match self.pattern.as_ref().filter(|_| look.is_passed_over) {
                Some(pattern) => service::mismatch(look.process.pid(), pattern),
                None => self.catalog.explain_absence(&look.process),
            });
        }
        look.seen.needs_runtime = needs_runtime && look.postponed.is_some();
        look.note_shortage(held.is_some());
        if look.started.is_empty() && attachments.is_empty() {
            look.process.unpin();
        }
        look
    }

    /// The runtimes in those of `files` that are new since the last look.
    fn examine(&self, files: &[MappedFile], needs_runtime: bool, look: &mut Look) -> Vec<Found> {
        let seen = &mut look.seen;
        let new = files.iter().filter(|file| !seen.files.contains(&file.id));
        let findings = self.catalog.examine(&look.process, new);
        seen.files = files.iter().map(|file| file.id).collect();
        seen.unread.retain(|file| seen.files.contains(file));
        seen.runtimes.retain(|file| seen.files.contains(file));
        seen.runtimes.extend(findings.found.iter().map(|found| found.mapped.id));
        look.has_no_runtime =
            !files.is_empty() && seen.runtimes.is_empty() && findings.unread.is_empty();

        // If the user named this process and it has no other runtime, the look fails with the same
        // explanation, so no warning is needed.
        if !needs_runtime || !findings.found.is_empty() {
            for (declined, path) in &findings.declined {
                diagnostics::warn_once(format!("{} is not traced: {declined}", path.display()));
            }
        }
        for (file, error) in findings.unread {
            look.seen.files.remove(&file);
            // A file that seems gone may only have been unmapped meanwhile.
            if !look.seen.unread.insert(file) || diagnostics::os_error(&error).is_some() {
                let pid = look.process.pid();
                look.report_once(
                    error.context(format!("a runtime in process {pid} may be missed")),
                );
            }
        }
        findings.found
    }

    fn attach_new(
        &self,
        found: Vec<Found>,
        attachments: &[Attachment],
        is_held: &dyn Fn() -> bool,
        look: &mut Look,
    ) {
        if found.is_empty() {
            return;
        }
        let service = Arc::new(Service::of(&look.process));
        if self.pattern.as_ref().is_some_and(|pattern| !service.matches(pattern)) {
            // The same files may come to run a program that matches.
            found.iter().for_each(|found| _ = look.seen.files.remove(&found.mapped.id));
            look.is_passed_over = true;
            return;
        }
        for found in found {
            let (file, language) = (found.mapped.id, found.runtime.language());
            if attachments.iter().any(|old| (old.file, old.runtime.language()) == (file, language))
            {
                continue;
            }
            match self.attach(&look.process, &service, found, is_held) {
                Ok(Some(started)) => look.started.push(started),
                Ok(None) => {
                    look.seen.files.remove(&file);
                    look.is_starting = true;
                }
                Err(error) => look.refuse(file, language, error),
            }
        }
    }

    fn attach(
        &self,
        process: &Arc<Process>,
        service: &Arc<Service>,
        found: Found,
        is_held: &dyn Fn() -> bool,
    ) -> Result<Option<Started>> {
        let (plan, ids) = (found.usable_plan()?, process.ids(&self.namespace)?);
        if self.verbose {
            log::info!("{}", list::probe_plan(process.pid(), &found, &plan));
        }
        let id = self.next_attachment.fetch_add(1, Relaxed);
        let order = Order { attachment: id, process, ids, found: &found, plan: &plan, is_held };
        let Some(probes) = self.prober.attach(&order)? else { return Ok(None) };
        ensure!(process.holds_its_pid(), "it has exited, and its PID may be another's");

        for warning in &plan.notes.warnings {
            diagnostics::warn_once(format!("{}: {warning}", found.mapped.path.display()));
        }
        let reads_text = plan.sites.iter().any(|site| site.reads.texts() > 0);
        Ok(Some(Started {
            attachment: Attachment { id, runtime: found.runtime, file: found.mapped.id, plan },
            probes,
            ids,
            container: process.container(),
            ppid: process.ppid(),
            service: service.clone(),
            literals: reads_text.then(|| Literals::open(found.file)).flatten(),
        }))
    }
}

impl Look {
    /// Returns the files from which the process has mapped code.
    fn begin(&mut self) -> Result<Vec<MappedFile>> {
        self.process.pin()?;
        self.comm = self.process.comm();
        shortage::check_room()?;
        self.seen.forget_refusals_after_exec(&self.process);
        self.process.mapped_files()
    }

    /// Schedules a retry if the look ran out of descriptors. A brief shortage is not worth a
    /// warning, unless the process is held: it then runs on without probes.
    fn note_shortage(&mut self, is_held: bool) {
        let earlier = self.seen.shortage.take();
        let Some(failure) = self.postponed.take() else { return };
        if self.seen.shortage.insert(Shortage::after(earlier)).is_news() || is_held {
            self.failures.push(failure);
        }
    }

    fn end_stale(
        &mut self,
        attachments: &[Attachment],
        files: &[MappedFile],
        has_new_runtime: bool,
    ) {
        for Attachment { id, runtime, file, plan } in attachments {
            let is_stale = match files.iter().find(|mapped| mapped.id == *file) {
                Some(mapped) => check_backing(plan, mapped)
                    .map_err(|error| self.refuse(*file, runtime.language(), error))
                    .is_err(),
                // Probes outlive an `exec`, and fire again if the file comes back.
                None => has_new_runtime,
            };
            self.ended.extend(is_stale.then_some(*id));
        }
    }

    fn refuse(&mut self, file: FileId, language: &str, error: Error) {
        let (pid, comm) = (self.process.pid(), self.comm.as_deref().unwrap_or_default());
        let failure = error.context(format!("cannot trace {language} in process {pid} ({comm})"));
        if shortage::is_cause_of(&failure) {
            self.seen.files.remove(&file);
            self.postponed = Some(failure);
        } else {
            self.seen.refused.push(file);
            self.failures.push(failure);
        }
    }

    fn report_once(&mut self, failure: Error) {
        if shortage::is_cause_of(&failure) {
            self.postponed = Some(failure);
        } else if !mem::replace(&mut self.seen.is_reported, true) {
            self.failures.push(failure);
        }
    }
}
