//! Puts probes into processes, and takes them out again.

use std::{collections::BTreeMap, mem, sync::Arc};

use anyhow::{Error, Result, bail};
use tokio::task::JoinSet;

use super::{
    Settings,
    reader::{self, Reader, Source},
    subject::{Attachment, Subject},
};
use crate::{
    binary::Elf,
    bpf::{self, Kernel, LinkKind},
    diagnostics,
    discover::{Catalog, Found, check_backing},
    list,
    process::{self, CpuTime, Namespace, Process},
    record::{self, Record, Usage},
    why,
};

/// What a look at a process changed.
#[derive(Default)]
pub struct Look {
    pub attached: Vec<&'static str>,
    pub failures: Vec<Error>,
}

pub struct Tracer {
    kernel: Kernel,
    pub reader: Reader,
    pub catalog: Catalog,
    namespace: Namespace,
    verbose: bool,
    subjects: BTreeMap<u32, Subject>,
    next_attachment: u32,
    detaching: JoinSet<()>,
}

impl Tracer {
    pub fn new(config: &Settings, namespace: Namespace) -> Result<Self> {
        let mut wants = config.wants;
        let options = bpf::Options {
            namespace,
            link_kind: config.link_kind,
            sampling: wants.samples,
            logging: config.verbose,
        };
        let (mut kernel, ring) = Kernel::load(options)?;
        let counters =
            wants.samples.then(|| why::check(kernel.start_sampling(), wants.why)).flatten();
        wants.samples = counters.is_some();
        let options = reader::Options { why: wants.why, counters };
        Ok(Self {
            kernel,
            reader: Reader::new(ring, options),
            catalog: Catalog::new(&config.runtimes, wants),
            namespace,
            verbose: config.verbose,
            subjects: BTreeMap::new(),
            next_attachment: 0,
            detaching: JoinSet::new(),
        })
    }

    pub fn is_tracing_any(&self) -> bool {
        self.subjects.values().any(|subject| !subject.attachments.is_empty())
    }

    /// Whether the program that `pid` runs now is traced, and not only one before an `exec`.
    pub fn is_tracing_program_of(&self, pid: u32) -> bool {
        self.subjects.get(&pid).is_some_and(Subject::runs_probed_code)
    }

    /// Attaches to the runtimes that `process` has mapped since the last look.
    pub fn look_at(&mut self, process: &Arc<Process>) -> Look {
        let pid = process.pid();
        if self.subjects.get(&pid).is_some_and(|subject| !Arc::ptr_eq(&subject.process, process)) {
            self.forget(pid);
        }
        let mut subject = self.subjects.remove(&pid).unwrap_or_else(|| Subject::new(process));
        let mut look = self.update(&mut subject);
        self.subjects.insert(pid, subject);
        // Most things fail in a process that is exiting.
        look.failures.retain(|_| process.code_fingerprint().is_some());
        look
    }

    fn update(&mut self, subject: &mut Subject) -> Look {
        let mut look = Look::default();
        let Some((files, found)) = subject.examine(&mut self.catalog, &mut look.failures) else {
            return look;
        };
        let (pid, comm) = (subject.process.pid(), subject.comm.clone());
        let failure = |language, error: Error| {
            error.context(format!("cannot trace {language} in process {pid} ({comm})"))
        };

        for attachment in mem::take(&mut subject.attachments) {
            let stays = match files.iter().find(|file| file.id == attachment.file) {
                Some(mapped) => check_backing(&attachment.plan, mapped)
                    .map_err(|error| look.failures.push(failure(attachment.language, error)))
                    .is_ok(),
                // Probes outlive an `exec`, and fire again if the file comes back.
                None => found.is_empty(),
            };
            if stays {
                self.reader.rename(attachment.id, &comm);
                subject.attachments.push(attachment);
            } else {
                self.reader.drain_all(bpf::now());
                self.detach(subject, attachment);
            }
        }
        for found in found {
            let language = found.runtime.language();
            if !subject.is_attached_to(&found) {
                match self.attach(subject, found) {
                    Ok(()) => look.attached.push(language),
                    Err(error) => look.failures.push(failure(language, error)),
                }
            }
        }
        look
    }

    fn attach(&mut self, subject: &mut Subject, found: Found) -> Result<()> {
        let (process, plan) = (subject.process.clone(), found.usable_plan()?);
        let (pid, language) = (process.pid(), found.runtime.language());
        if self.verbose {
            log::info!("{}", list::probe_plan(pid, &found, &plan));
        }
        let ids = process.ids(&self.namespace)?;
        let id = self.next_attachment;
        self.next_attachment = id.wrapping_add(1);
        let losses = self.reader.losses_of(id);
        let probes = self.kernel.attach(id, ids, &found.file, &plan.sites)?;
        let live_since = bpf::now();
        if !process.holds_its_pid() {
            self.detaching.spawn_blocking(self.kernel.detach(probes));
            bail!("it has exited, and its PID may be another's");
        }
        let file = found.mapped.id;
        subject.attachments.push(Attachment { id, language, file, plan: plan.clone(), probes });
        subject.cpu_time = CpuTime::of(ids);
        let cpu_ns = subject.cpu_time.read(&process);

        for warning in &plan.notes.warnings {
            diagnostics::warn_once(format!("{}: {warning}", found.mapped.path.display()));
        }
        if !subject.languages.contains(&language) {
            subject.languages.push(language);
            self.reader.records.push(Record::Process(record::TracedProcess {
                pid,
                comm: subject.comm.clone(),
                language: language.into(),
                route: Some(plan.route.name().into()),
                version: plan.version.clone(),
                container: process.container(),
                ns_pid: (ids.depth > 0).then_some(ids.inner),
                time_ns: Some(live_since),
                cpu_ns,
            }));
        }
        let reads_text = plan.sites.iter().any(|site| site.reads.texts() > 0);
        let literals = reads_text.then(|| Elf::open(found.file).ok()).flatten();
        let (comm, runtime) = (subject.comm.clone(), found.runtime);
        self.reader.open(id, losses, Source { pid, comm, runtime, plan, literals, live_since });
        Ok(())
    }

    /// Fails, once, if the probes have stopped firing now that the process's first thread is gone.
    pub fn check_headless(&mut self, pid: u32) -> Result<()> {
        let is_traced = self.subjects.get(&pid).is_some_and(|s| !s.attachments.is_empty());
        if is_traced && self.kernel.link_kind() == LinkKind::Perf {
            self.forget(pid);
            bail!(process::first_thread_gone(pid));
        }
        Ok(())
    }

    /// The chores that need no precise moment.
    pub fn maintain(&mut self) {
        self.reader.allow_loss_report();
        if let Err(error) = self.kernel.calibrate() {
            diagnostics::warn_once(format!("{error:#}"));
        }
        self.kernel.flush_log();
        while self.detaching.try_join_next().is_some() {}
    }

    /// Reads each traced process's CPU time, which is gone once its parent has reaped it.
    pub fn read_usage(&mut self) -> Vec<Usage> {
        let traced = self.subjects.values_mut().filter(|subject| subject.was_traced());
        traced.map(|subject| subject.usage(bpf::now())).collect()
    }

    /// Ends the trace of a process, after its last collection.
    pub fn forget(&mut self, pid: u32) {
        let subject = self.subjects.remove(&pid);
        self.end(subject);
    }

    /// Ends every trace.
    pub fn stop(&mut self) {
        let subjects = mem::take(&mut self.subjects);
        self.end(subjects.into_values());
    }

    fn end(&mut self, subjects: impl IntoIterator<Item = Subject>) {
        let mut traced = subjects.into_iter().filter(Subject::was_traced).peekable();
        if traced.peek().is_some() {
            self.reader.drain_all(bpf::now());
            self.maintain();
        }
        let time = bpf::now();
        for mut subject in traced {
            for attachment in mem::take(&mut subject.attachments) {
                self.detach(&mut subject, attachment);
            }
            self.reader.records.push(Record::Exit(subject.usage(time)));
        }
    }

    fn detach(&mut self, subject: &mut Subject, Attachment { id, probes, .. }: Attachment) {
        subject.cpu_time.note(self.reader.close(id));
        self.detaching.spawn_blocking(self.kernel.detach(probes));
    }

    pub async fn wait_until_detached(&mut self) {
        while self.detaching.join_next().await.is_some() {}
    }
}
