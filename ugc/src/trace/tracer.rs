//! Attaches to processes, and turns their hits into records.

use std::{
    collections::{BTreeMap, HashSet},
    os::fd::{AsFd, BorrowedFd},
    rc::Rc,
};

use anyhow::{Context, Error, Result, ensure};
use tokio::task::JoinSet;

use super::attachment::Attachment;
use crate::{
    binary::Elf,
    bpf::{self, Counters, Kernel, Ring, Way},
    cli::Config,
    diagnostics,
    discover::{Catalog, Found, check_backing},
    list,
    process::{self, FileId, Ids, MappedFile, Namespace, Process},
    record::{self, Collection, Lost, Record, Usage},
    why,
};

/// A bound on what [`Tracer::warn_once`] remembers.
const MAX_WARNINGS: usize = 1000;

/// A process that has been looked at.
struct Subject {
    process: Rc<Process>,
    comm: Rc<str>,
    /// The files that need no second look.
    examined: HashSet<FileId>,
    unread: HashSet<FileId>,
    attachments: Vec<u32>,
    /// The runtimes that have had their `process` record.
    languages: Vec<&'static str>,
    ids: Option<Ids>,
    cpu_ns: Option<u64>,
    /// Whether the user has heard that it cannot be inspected.
    is_reported: bool,
}

/// What a look at a process changed.
#[derive(Default)]
pub struct Look {
    pub attached: Vec<&'static str>,
    pub failures: Vec<Error>,
}

pub struct Tracer {
    kernel: Kernel,
    ring: Ring,
    pub catalog: Catalog,
    namespace: Namespace,
    why: bool,
    concurrent: bool,
    verbose: bool,
    counters: Option<Counters>,
    subjects: BTreeMap<u32, Subject>,
    attachments: BTreeMap<u32, Attachment>,
    next_attachment: u32,
    detaching: JoinSet<()>,
    warned: HashSet<String>,
    reported_losses: u64,
    /// Times in these are still those of [`bpf::now`].
    pub records: Vec<Record>,
}

impl Tracer {
    pub fn new(config: &Config, namespace: Namespace) -> Result<Self> {
        let mut wants = config.wants();
        let options = bpf::Options {
            namespace,
            way: config.way,
            sampling: wants.samples,
            logging: config.verbose,
        };
        let (mut kernel, ring) = Kernel::load(options)?;
        let counters =
            wants.samples.then(|| why::check(kernel.start_sampling(), config.why)).flatten();
        wants.samples = counters.is_some();
        Ok(Self {
            kernel,
            ring,
            catalog: Catalog::new(&config.runtimes, wants),
            namespace,
            why: config.why,
            concurrent: wants.concurrent,
            verbose: config.verbose,
            counters,
            subjects: BTreeMap::new(),
            attachments: BTreeMap::new(),
            next_attachment: 0,
            detaching: JoinSet::new(),
            warned: HashSet::new(),
            reported_losses: 0,
            records: Vec::new(),
        })
    }

    pub fn ring_descriptor(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }

    pub fn is_tracing_any(&self) -> bool {
        !self.attachments.is_empty()
    }

    pub fn is_tracing(&self, pid: u32) -> bool {
        self.subjects.get(&pid).is_some_and(|subject| !subject.attachments.is_empty())
    }

    /// Whether the program that `pid` runs now is traced, and not only one before an `exec`.
    pub fn is_tracing_program_of(&self, pid: u32) -> bool {
        self.subjects.get(&pid).is_some_and(|subject| {
            subject
                .attachments
                .iter()
                .any(|id| subject.examined.contains(&self.attachments[id].file))
        })
    }

    /// Attaches to the runtimes that `process` has mapped since the last look.
    pub fn look_at(&mut self, process: &Rc<Process>) -> Look {
        let pid = process.pid();
        if self.subjects.get(&pid).is_some_and(|subject| !Rc::ptr_eq(&subject.process, process)) {
            self.forget(pid);
        }
        let subject = self.subjects.entry(pid).or_insert_with(|| Subject::new(process));
        let mut look = Look::default();
        match process.mapped_files() {
            Ok(files) => self.look_at_files(process, &files, &mut look),
            Err(_) if std::mem::replace(&mut subject.is_reported, true) => {}
            Err(error) => look.failures.push(error.context(format!("cannot trace process {pid}"))),
        }
        // Most things fail in a process that is exiting.
        look.failures.retain(|_| process.code_fingerprint().is_some());
        look
    }

    fn look_at_files(&mut self, process: &Process, files: &[MappedFile], look: &mut Look) {
        let pid = process.pid();
        let subject = self.subjects.get_mut(&pid).expect("the caller added it");
        let findings = self
            .catalog
            .examine(process, files.iter().filter(|file| !subject.examined.contains(&file.id)));
        subject.examined = files.iter().map(|file| file.id).collect();
        subject.comm = process.comm().unwrap_or(subject.comm.clone());
        for (file, error) in findings.unread {
            subject.examined.remove(&file);
            // A file that seems gone may only have been unmapped meanwhile.
            let is_lasting =
                !subject.unread.insert(file) || diagnostics::os_error(&error).is_some();
            if is_lasting && !std::mem::replace(&mut subject.is_reported, true) {
                look.failures
                    .push(error.context(format!("a runtime in process {pid} may be missed")));
            }
        }
        subject.unread.retain(|file| files.iter().any(|mapped| mapped.id == *file));

        let comm = subject.comm.clone();
        let failure = |language, error: Error| {
            error.context(format!("cannot trace {language} in process {pid} ({comm})"))
        };
        for id in subject.attachments.clone() {
            let attachment = &self.attachments[&id];
            match files.iter().find(|file| file.id == attachment.file) {
                Some(mapped) => {
                    if let Err(error) = check_backing(&attachment.plan, mapped) {
                        look.failures.push(failure(attachment.runtime.language(), error));
                        self.detach(id);
                    }
                }
                // Probes outlive an `exec`, and fire again if the file comes back.
                None if findings.found.is_empty() => {}
                None => self.detach(id),
            }
        }
        for found in findings.found {
            let language = found.runtime.language();
            let is_this = |id| {
                self.attachments
                    .get(id)
                    .is_some_and(|a| a.file == found.mapped.id && *a.language == *language)
            };
            if !self.subjects[&pid].attachments.iter().any(is_this) {
                match self.attach(process, found) {
                    Ok(()) => look.attached.push(language),
                    Err(error) => look.failures.push(failure(language, error)),
                }
            }
        }
    }

    fn attach(&mut self, process: &Process, found: Found) -> Result<()> {
        let (pid, plan, language) = (process.pid(), found.usable_plan()?, found.runtime.language());
        if self.verbose {
            log::info!("{}", list::probe_plan(pid, &found, &plan));
        }
        let ids = process.ids(&self.namespace)?;
        let id = self.next_attachment;
        self.next_attachment = id.wrapping_add(1);
        let losses = self.ring.losses_of(id);
        let links = self.kernel.attach(id, ids, &found.file, &plan.sites)?;
        let live_since = bpf::now();
        let reads_text = plan.sites.iter().any(|site| site.capture.texts > 0);
        let attachment = Attachment {
            pid,
            runtime: found.runtime,
            language: language.into(),
            file: found.mapped.id,
            links,
            literals: reads_text.then(|| Elf::open(found.file).ok()).flatten(),
            live_since,
            losses,
            pair: plan.new_pair(),
            plan: plan.clone(),
        };
        if !process.holds_its_pid() {
            self.remove_probes(id, attachment);
            anyhow::bail!("it has exited, and its PID may be another's");
        }
        self.attachments.insert(id, attachment);
        for warning in &plan.notes.warnings {
            self.warn_once(format!("{}: {warning}", found.mapped.path.display()));
        }

        let subject = self.subjects.get_mut(&pid).context("it is no longer watched")?;
        subject.attachments.push(id);
        (subject.ids, subject.cpu_ns) = (Some(ids), process.cpu_time(ids));
        if !subject.languages.contains(&language) {
            subject.languages.push(language);
            self.records.push(Record::Process(record::Process {
                pid,
                comm: subject.comm.clone(),
                language: language.into(),
                route: Some(plan.route.name().into()),
                version: plan.version.clone(),
                container: process.container(),
                ns_pid: (ids.depth > 0).then_some(ids.inner),
                time_ns: Some(live_since),
                cpu_ns: subject.cpu_ns,
            }));
        }
        Ok(())
    }

    fn warn_once(&mut self, warning: String) {
        if self.warned.len() < MAX_WARNINGS && self.warned.insert(warning.clone()) {
            log::warn!("{warning}");
        }
    }

    /// Fails, once, if the probes have stopped firing now that the process's first thread is gone.
    pub fn check_headless(&mut self, pid: u32) -> Result<()> {
        let is_deaf = self.kernel.way() == Way::Perf && self.is_tracing(pid);
        if is_deaf {
            self.forget(pid);
        }
        ensure!(!is_deaf, process::first_thread_gone(pid));
        Ok(())
    }

    /// Turns hits from before `until` into records, until there are `limit` of those.
    /// Returns whether it got through them all.
    pub fn drain(&mut self, until: u64, limit: usize) -> bool {
        let mut done = Vec::new();
        while self.records.len() < limit {
            let taken = self.ring.next(|delivery| {
                let id = delivery.cookie().attachment();
                if let Some(attachment) = self.attachments.get_mut(&id) {
                    attachment.receive(delivery, &mut done);
                }
                (id, delivery.time())
            });
            let Some((id, time)) = taken else { return true };
            done.drain(..).for_each(|collection| self.report(id, collection));
            if time > until {
                return true;
            }
        }
        false
    }

    fn report(&mut self, id: u32, mut collection: Collection) {
        let attachment = &self.attachments[&id];
        if collection.is_concurrent() && !self.concurrent {
            return;
        }
        let subject = self.subjects.get_mut(&attachment.pid).expect("an attachment has a subject");
        (collection.pid, collection.comm) = (attachment.pid, subject.comm.clone());
        collection.language = attachment.language.clone();
        if let Some((samples, counters)) = collection.samples.take().zip(self.counters) {
            if samples.begin.complete == 0 || samples.end.complete == 0 {
                let (pid, limit) = (attachment.pid, ugc_common::MAX_THREADS);
                self.warn_once(format!(
                    "no CPU time for the pauses of process {pid}: it has over {limit} threads"
                ));
            } else {
                subject.cpu_ns = subject.cpu_ns.max(Some(samples.end.cpu));
                collection.cpu_ns = Some(samples.end.cpu.saturating_sub(samples.begin.cpu));
                if self.why && collection.pause {
                    why::explain(
                        &mut collection,
                        &samples,
                        counters,
                        attachment.runtime.has_workers(),
                    );
                }
            }
        }
        self.records.push(Record::Gc(collection));
    }

    /// The chores that need no precise moment.
    pub fn maintain(&mut self) {
        let lost = self.ring.lost();
        if lost > self.reported_losses {
            self.records.push(Record::Lost(Lost { count: lost - self.reported_losses }));
            self.reported_losses = lost;
        }
        if let Err(error) = self.kernel.calibrate() {
            self.warn_once(format!("{error:#}"));
        }
        self.kernel.flush_log();
        while self.detaching.try_join_next().is_some() {}
    }

    /// Reads each traced process's CPU time, which is gone once its parent has reaped it.
    pub fn read_usage(&mut self) -> Vec<Usage> {
        let traced = self.subjects.values_mut().filter(|subject| !subject.languages.is_empty());
        traced.map(|subject| subject.usage(bpf::now())).collect()
    }

    /// Ends the trace of a process, after its last collection.
    pub fn forget(&mut self, pid: u32) {
        self.forget_at(pid, bpf::now());
    }

    fn forget_at(&mut self, pid: u32, time: u64) {
        for id in
            self.subjects.get(&pid).map(|subject| subject.attachments.clone()).unwrap_or_default()
        {
            self.detach(id);
        }
        if let Some(mut subject) =
            self.subjects.remove(&pid).filter(|subject| !subject.languages.is_empty())
        {
            self.maintain();
            self.records.push(Record::Exit(subject.usage(time)));
        }
    }

    fn detach(&mut self, id: u32) {
        self.drain(bpf::now(), usize::MAX);
        let Some(attachment) = self.attachments.remove(&id) else { return };
        if let Some(subject) = self.subjects.get_mut(&attachment.pid) {
            subject.attachments.retain(|&other| other != id);
        }
        self.remove_probes(id, attachment);
    }

    fn remove_probes(&mut self, id: u32, Attachment { plan, links, .. }: Attachment) {
        self.kernel.forget(id, plan.sites.len());
        self.detaching.spawn_blocking(move || drop(links));
    }

    /// Ends every trace. The probes send nothing more, and are being removed.
    pub fn stop(&mut self) {
        for (&id, attachment) in &self.attachments {
            self.kernel.forget(id, attachment.plan.sites.len());
        }
        let time = bpf::now();
        while let Some(&pid) = self.subjects.keys().next() {
            self.forget_at(pid, time);
        }
    }

    pub async fn wait_until_detached(&mut self) {
        while self.detaching.join_next().await.is_some() {}
    }
}

impl Subject {
    fn new(process: &Rc<Process>) -> Self {
        Self {
            process: process.clone(),
            comm: Rc::default(),
            examined: HashSet::new(),
            unread: HashSet::new(),
            attachments: Vec::new(),
            languages: Vec::new(),
            ids: None,
            cpu_ns: None,
            is_reported: false,
        }
    }

    fn usage(&mut self, time: u64) -> Usage {
        self.cpu_ns = self.ids.and_then(|ids| self.process.cpu_time(ids)).or(self.cpu_ns);
        Usage { pid: self.process.pid(), time_ns: Some(time), cpu_ns: self.cpu_ns }
    }
}
