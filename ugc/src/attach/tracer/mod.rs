//! Tracks which processes have probes, and which await a look. Nothing here blocks: looks and the
//! removal of probes run on other threads.

mod selection;

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Error, Result, bail};
use tokio::{task::JoinSet, time};

use self::selection::Selection;
use super::{
    Catalog,
    kernel::Probes,
    look::{Attachment, Identity, Inspector, Look, Request, Started},
    pacer::Pacer,
    pools::Slot,
    subject::Subject,
    workers::Workers,
};
use crate::{
    collect::reader::{Reader, Source},
    launch::{Stop, Verdict},
    process::{self, CpuTime, Process},
    record::{Record, TracedProcess, Usage},
    sys::{clock, diagnostics},
};

/// How many processes each [`Tracer::review`] checks for a debugger.
const DEBUGGER_CHECKS: usize = 4;
/// How many routine looks each [`Tracer::review`] starts, at most.
const ROUTINE_LOOKS: usize = 6;
/// How long the end of a trace waits for a look, which may be about to attach.
const PATIENCE: Duration = Duration::from_secs(1);
/// If this many removals are still pending after [`PATIENCE`], ugc says why it has not exited.
const MANY_REMOVALS: usize = 100;

/// Why a process gets a look.
pub enum Occasion {
    /// What it maps may have changed.
    Change,
    /// The user named it, so it must have a runtime.
    Named,
    /// The hold keeps it stopped until the look is over.
    Held(Stop),
    /// It has been left out, and now gets this slot.
    Admitted(Slot),
}

/// What a look at a process changed.
pub struct Outcome {
    pub process: Arc<Process>,
    /// The runtimes that have just got probes. One whose lost probes were only replaced is left
    /// out.
    pub attached: Vec<&'static str>,
    pub was_held: bool,
    /// Whether `--match` or a full pool has left it out.
    pub is_passed_over: bool,
    pub failures: Vec<Error>,
    /// The process stands still until these are resumed, with `verdict`.
    pub stops: Vec<Stop>,
    pub verdict: Verdict,
}

pub struct Tracer {
    pub reader: Reader,
    workers: Workers,
    subjects: BTreeMap<u32, Subject>,
    detaching: JoinSet<()>,
    pacer: Arc<Pacer>,
    selection: Selection,
    /// The PID at which the next round of checks for debuggers starts.
    debugger_cursor: u32,
}

impl Tracer {
    pub fn new(inspector: Inspector, reader: Reader, pacer: Pacer) -> Self {
        Self {
            reader,
            workers: Workers::new(inspector),
            subjects: BTreeMap::new(),
            detaching: JoinSet::new(),
            pacer: Arc::new(pacer),
            selection: Selection::default(),
            debugger_cursor: 0,
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.workers.inspector.catalog
    }

    pub fn inspector(&self) -> Arc<Inspector> {
        self.workers.inspector.clone()
    }

    pub fn is_tracing_any(&self) -> bool {
        self.subjects.values().any(Subject::is_traced)
    }

    /// Whether any process is traced, or may be once its look is over or its pool has room.
    pub fn may_trace_any(&self) -> bool {
        self.subjects.values().any(|it| it.is_traced() || it.is_undecided() || it.is_left_out())
    }

    /// Whether any process waits for ugc to have descriptors again.
    pub fn has_postponed_any(&self) -> bool {
        self.subjects.values().any(|subject| subject.shortage().is_some())
    }

    /// Whether every process has had its look, but for those that were reported as slow.
    pub fn has_settled(&self) -> bool {
        let is_starting =
            |subject: &Subject| subject.starting_since.is_some() && !subject.is_slow_to_start();
        self.workers.have_settled() && !self.subjects.values().any(is_starting)
    }

    /// Attaches to the runtimes that `process` has mapped since the last look. That happens on
    /// another thread, and [`Self::next_outcome`] tells what came of it.
    pub fn look_at(&mut self, process: &Arc<Process>, occasion: Occasion) {
        let pid = process.pid();
        if self.subjects.get(&pid).is_some_and(|subject| !Arc::ptr_eq(&subject.process, process)) {
            self.forget(pid, None);
        }
        let subject = self.subjects.entry(pid).or_insert_with(|| Subject::new(process));
        let needs_runtime = matches!(occasion, Occasion::Named);
        let stops = subject.next_stops.get_or_insert_default();
        match occasion {
            Occasion::Held(stop) => {
                stops.push(stop);
                self.workers.hurry(pid);
            }
            Occasion::Admitted(slot) => subject.slot = Some(slot),
            Occasion::Change | Occasion::Named => {}
        }
        self.start_look(pid, needs_runtime);
    }

    /// Starts a look, unless one is running. It is a routine one unless another has been asked for.
    fn start_look(&mut self, pid: u32, needs_runtime: bool) {
        let Some(subject) = self.subjects.get_mut(&pid) else { return };
        let Some(mut seen) = subject.seen.take() else { return };
        let is_routine = subject.next_stops.is_none();
        subject.stops = subject.next_stops.take().unwrap_or_default();

        let dead: Vec<_> =
            subject.attachments.extract_if(.., |(_, probes)| !probes.are_live()).collect();
        subject.has_lost_probes |= !dead.is_empty();
        dead.iter().for_each(|(attachment, _)| _ = seen.files.remove(&attachment.file));
        let request = Request {
            process: subject.process.clone(),
            seen,
            attachments: subject
                .attachments
                .iter()
                .map(|(attachment, _)| attachment.clone())
                .collect(),
            held: subject.stops.last().map(Stop::held),
            needs_runtime,
            is_routine: is_routine && dead.is_empty(),
            slot: subject.slot.take(),
        };
        self.detach(pid, dead);
        self.workers.submit(request);
    }

    /// Completes when a look does, and never while there is none.
    pub async fn next_outcome(&mut self) -> Outcome {
        loop {
            let Some(look) = self.workers.next().await else { return std::future::pending().await };
            let subject = self.subjects.get(&look.process.pid());
            if !subject.is_some_and(|subject| Arc::ptr_eq(&subject.process, &look.process)) {
                self.discard(look);
                continue;
            }
            let (pid, is_unchanged) = (look.process.pid(), look.is_unchanged);
            let outcome = self.adopt(look);
            if self.subjects[&pid].next_stops.is_some() {
                self.start_look(pid, false);
            }
            if !is_unchanged {
                return outcome;
            }
        }
    }

    fn adopt(&mut self, look: Look) -> Outcome {
        let Look { process, seen, comm, started, ended, erased, identity, failures, .. } = look;
        let pid = process.pid();
        let subject = self.subjects.get_mut(&pid).expect("the caller has found it");
        (subject.seen, subject.looked_at) = (Some(seen), Instant::now());
        subject.comm = comm.unwrap_or(subject.comm.clone());
        subject.starting_since =
            look.is_starting.then(|| subject.starting_since.unwrap_or_else(Instant::now));
        let stale: Vec<_> =
            subject.attachments.extract_if(.., |(old, _)| ended.contains(&old.id)).collect();
        for (attachment, _) in &subject.attachments {
            self.reader.rename(attachment.id, &subject.comm);
        }

        let was_held = subject.stops.last().is_some_and(|stop| stop.held().is_still_stopped());
        let was_erased = stale.iter().any(|(old, it)| erased.contains(&old.id) && it.are_live());
        let main_files = started.iter().filter(|new| !new.attachment.plan.serves_main_file);
        let languages = main_files.map(|new| new.attachment.runtime.language());
        let (resumed, attached): (Vec<_>, Vec<_>) =
            languages.partition(|language| subject.has_gap_in(language));
        subject.has_lost_probes &=
            started.is_empty() && (failures.is_empty() || subject.shortage().is_some());
        self.detach(pid, stale);

        let subject = self.subjects.get_mut(&pid).expect("the caller has found it");
        let live_since = started.into_iter().map(|new| Self::open(&mut self.reader, subject, new));
        let live_since = live_since.last();
        if let Some(identity) = identity {
            self.announce(pid, &identity, live_since.unwrap_or_else(clock::now));
        }
        // Warn only now that the new probes are live, so that "until now" is true.
        if was_erased {
            log::warn!(
                "process {pid} has lost its breakpoints, as it does when a debugger restores its \
                 code: its collections from then until now were missed"
            );
        } else if !resumed.is_empty() && !was_held {
            log::warn!(
                "process {pid} has started a program, and is traced again: \
                 its collections until now were missed"
            );
        }

        let subject = self.subjects.get_mut(&pid).expect("the caller has found it");
        let verdict = if subject.runs_probed_code() || look.left_out.is_some() {
            Verdict::Runtime
        } else if look.has_no_runtime {
            Verdict::NoRuntime
        } else {
            Verdict::Unknown
        };
        let stops = mem::take(&mut subject.stops);
        self.note_pool(pid, look.left_out);
        let is_passed_over = look.is_passed_over || look.left_out.is_some();
        Outcome { process, attached, was_held, is_passed_over, failures, stops, verdict }
    }

    /// Returns the time from which the hits of `started` are taken.
    fn open(reader: &mut Reader, subject: &mut Subject, started: Started) -> u64 {
        let Started { attachment, probes, literals } = started;
        let source = Source {
            process: subject.process.clone(),
            comm: subject.comm.clone(),
            runtime: attachment.runtime,
            plan: attachment.plan.clone(),
            literals,
        };
        let live_since = reader.open(attachment.id, source);
        (subject.cpu_time, subject.pool) =
            (CpuTime::of(attachment.ids), Some(attachment.slot.pool));
        subject.attachments.push((attachment, probes));
        subject.warn_of_debugger();
        live_since
    }

    /// Adds a `process` record for each runtime that has had none, or one with another service.
    fn announce(&mut self, pid: u32, identity: &Identity, time: u64) {
        let Identity { container, ppid, service } = identity;
        let subject = self.subjects.get_mut(&pid).expect("the caller has found it");
        for (Attachment { runtime, plan, ids, .. }, _) in &subject.attachments {
            let language = runtime.language();
            let is_same = |record: &TracedProcess| *record.language == *language;
            let earlier = subject.announced.iter().find(|record| is_same(record));
            if earlier.is_some_and(|earlier| *earlier.service_name() == service.name) {
                continue;
            }
            let record = TracedProcess {
                pid,
                comm: subject.comm.clone(),
                language: language.into(),
                route: Some(plan.route.name().into()),
                version: plan.version.clone(),
                container: container.clone(),
                ns_pid: (ids.depth > 0).then_some(ids.inner),
                service: Some(service.name.clone()),
                ppid: *ppid,
                unit: service.unit.clone(),
                pod: service.pod.as_ref().map(|pod| pod.name.clone()),
                pod_namespace: service.pod.as_ref().map(|pod| pod.namespace.as_str().into()),
                time_ns: Some(time),
                from_start: None,
                cpu_ns: subject.cpu_time.read(&subject.process),
            };
            subject.announced.retain(|record| !is_same(record));
            subject.announced.push(record.clone());
            self.reader.records.push(Record::Process(record));
        }
    }

    /// Fails, once, if the probes have stopped firing now that the process's first thread is gone.
    pub fn check_headless(&mut self, pid: u32) -> Result<()> {
        let is_traced = self.subjects.get(&pid).is_some_and(Subject::is_traced);
        if is_traced && !self.workers.inspector.prober.outlives_first_thread() {
            self.forget(pid, None);
            bail!(process::first_thread_gone(pid));
        }
        Ok(())
    }

    /// Periodic work: starts looks in the place of stuck ones, and reaps finished detach tasks.
    pub fn maintain(&mut self) {
        self.workers.maintain();
        while self.detaching.try_join_next().is_some() {}
    }

    /// Finds what a scan of `/proc` does not: dead probes, runtimes that have finished starting,
    /// a refused program that has started anew, a look that must be tried again, erased breakpoints,
    /// an `exec` of the same runtime, and debuggers.
    pub fn review(&mut self) {
        self.select();
        let due = self.subjects.values().filter(|subject| subject.needs_look());
        for process in due.map(|subject| subject.process.clone()).collect::<Vec<_>>() {
            if self.subjects[&process.pid()].is_slow_to_start() {
                diagnostics::warn_once(format!(
                    "process {} has not finished starting: a probe could kill it now, so ugc \
                     traces it only once it has started",
                    process.pid()
                ));
            }
            self.look_at(&process, Occasion::Change);
        }
        let now = Instant::now();
        let due = self.subjects.iter().filter_map(|(&pid, it)| Some((it.overdue(now)?, pid)));
        let mut due = Vec::from_iter(due);
        due.sort_unstable_by(|(a, _), (b, _)| b.total_cmp(a));
        for (_, pid) in due.into_iter().take(ROUTINE_LOOKS) {
            self.start_look(pid, false);
        }

        let rest = self.subjects.range(self.debugger_cursor..).map(|(_, subject)| subject);
        let mut probed = rest.filter(|subject| !subject.attachments.is_empty());
        probed.by_ref().take(DEBUGGER_CHECKS).for_each(Subject::warn_of_debugger);
        self.debugger_cursor = probed.next().map_or(0, |subject| subject.process.pid());
    }

    /// Reads each traced process's CPU time and memory, which are gone once it has been reaped.
    pub fn sample(&mut self) {
        for subject in self.subjects.values_mut().filter(|subject| subject.was_traced()) {
            let Subject { process, attachments, cpu_time, resident, .. } = subject;
            cpu_time.read(process);
            let lacks_sizes =
                || attachments.iter().any(|(attachment, _)| self.reader.lacks_heap(attachment.id));
            let memory = resident.sample(process, clock::now(), lacks_sizes);
            self.reader.records.extend(memory.map(Record::Memory));
        }
    }

    pub fn read_usage(&mut self) -> Vec<Usage> {
        let traced = self.subjects.values_mut().filter(|subject| subject.was_traced());
        traced.map(|subject| subject.usage(clock::now())).collect()
    }

    /// Ends the trace of a process, after its last collection. `cpu_ns` is its final CPU time.
    pub fn forget(&mut self, pid: u32, cpu_ns: Option<u64>) {
        let mut subject = self.subjects.remove(&pid);
        subject.iter_mut().for_each(|subject| subject.cpu_time.note(cpu_ns));
        self.end(subject, false);
    }

    /// Ends every trace.
    pub fn stop(&mut self) {
        self.workers.cancel_waiting();
        self.pacer.hurry();
        let subjects = mem::take(&mut self.subjects);
        let probed = subjects.values().filter(|subject| !subject.attachments.is_empty());
        probed.for_each(Subject::warn_of_debugger);
        self.end(subjects.into_values(), true);
    }

    fn end(&mut self, subjects: impl IntoIterator<Item = Subject>, ends_trace: bool) {
        let mut traced = subjects.into_iter().filter(Subject::was_traced).peekable();
        let drained_until = clock::now();
        if traced.peek().is_some() {
            self.reader.drain_all(drained_until);
        }
        let time = clock::now();
        for mut subject in traced {
            for attached in mem::take(&mut subject.attachments) {
                subject.cpu_time.note(self.close(attached, ends_trace.then_some(drained_until)));
            }
            self.reader.records.push(Record::Exit(subject.usage(time)));
        }
    }

    /// Ends some attachments of a process, after their last collections.
    fn detach(&mut self, pid: u32, attachments: Vec<(Attachment, Box<dyn Probes>)>) {
        if !attachments.is_empty() {
            self.reader.drain_all(clock::now());
        }
        for attached in attachments {
            let cpu_ns = self.close(attached, None);
            self.subjects.entry(pid).and_modify(|subject| subject.cpu_time.note(cpu_ns));
        }
    }

    /// Returns the process's CPU time at its last pause.
    fn close(
        &mut self,
        (attachment, probes): (Attachment, Box<dyn Probes>),
        trace_end: Option<u64>,
    ) -> Option<u64> {
        let (source, cpu_ns) = self.reader.close(attachment.id, trace_end).unzip();
        // Closing the source's file may block too.
        self.remove(attachment, (probes, source));
        cpu_ns.flatten()
    }

    /// Removes the probes that a look has set in a process which is no longer traced.
    fn discard(&mut self, look: Look) {
        for started in look.started {
            self.remove(started.attachment.clone(), started);
        }
    }

    /// Drops `probes` on another thread, and then frees the slot of `attachment`.
    fn remove(&mut self, attachment: Attachment, probes: impl Send + 'static) {
        let (pacer, pools) = (self.pacer.clone(), self.workers.inspector.pools.clone());
        let (pool, with_tripwire) = (attachment.slot.pool, attachment.plan.sites.len() + 1);
        let cost = move || pools.cost_of_removal(pool, with_tripwire);
        self.detaching.spawn(async move { pacer.remove((probes, attachment), cost).await });
    }

    /// Waits until the kernel has removed all probes, after [`Self::stop`].
    pub async fn wait_until_detached(&mut self) {
        while let Ok(Some(look)) = time::timeout(PATIENCE, self.workers.next()).await {
            self.discard(look);
        }
        let all_removed = async { while self.detaching.join_next().await.is_some() {} };
        if time::timeout(PATIENCE, all_removed).await.is_err()
            && self.detaching.len() >= MANY_REMOVALS
        {
            log::warn!(
                "the trace is complete, but many processes still have probes. ugc removes them \
                 slowly, because the kernel holds up every fork on this machine meanwhile"
            );
        }
        while self.detaching.join_next().await.is_some() {}
    }
}
