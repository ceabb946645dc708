//! Tracks which processes have probes, and which await a look. Nothing here blocks: looks and the
//! removal of probes run on other threads.

use std::{
    collections::BTreeMap,
    mem,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Error, Result, bail};
use tokio::time;

use super::{
    look::{Attachment, Look, Request, Started, inspector::Inspector, queue::LookQueue},
    pacer::Pacer,
    pools::Slot,
    prober::Probes,
    removal::Removals,
    selection::Selection,
    target::Target,
};
use crate::{
    collect::{Reader, Sampler, Source},
    launch::{Stop, Verdict},
    process::{self, CpuTime, Process},
    record::{Gap, GapCause, Record},
    runtime::Declined,
    sys::{clock, diagnostics},
};

/// How many processes each [`Tracer::review`] checks for a debugger.
const DEBUGGER_CHECKS: usize = 4;
/// How many routine looks each [`Tracer::review`] starts, at most.
const ROUTINE_LOOKS: usize = 6;
/// How long the end of a trace waits for a look, which may be about to attach.
const LAST_LOOK_TIMEOUT: Duration = Duration::from_secs(1);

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
    /// The runtimes that it has newly loaded, and that ugc does not trace, each with its file.
    pub declined: Vec<(&'static Declined, PathBuf)>,
    /// Why ugc waits for a process that the user has named, and that has no runtime yet.
    pub awaited: Option<String>,
    /// The process stands still until these are resumed, with `verdict`.
    pub stops: Vec<Stop>,
    pub verdict: Verdict,
}

pub struct Tracer {
    inspector: Arc<Inspector>,
    looks: LookQueue,
    targets: BTreeMap<u32, Target>,
    selection: Selection,
    removals: Removals,
    reader: Reader,
    /// The finished records. Their times are those of [`clock::now`].
    records: Vec<Record>,
    has_begun: bool,
    /// The PID at which the next round of checks for debuggers starts.
    debugger_cursor: u32,
}

impl Tracer {
    pub fn new(inspector: Inspector, reader: Reader, pacer: Pacer) -> Self {
        let inspector = Arc::new(inspector);
        Self {
            looks: LookQueue::new(inspector.clone()),
            targets: BTreeMap::new(),
            selection: Selection::default(),
            removals: Removals::new(pacer, inspector.pools.clone()),
            reader,
            records: Vec::new(),
            has_begun: false,
            debugger_cursor: 0,
            inspector,
        }
    }

    /// Says that the trace began at `epoch`.
    pub fn begin(&mut self, epoch: u64) {
        self.has_begun = true;
        self.reader.set_epoch(epoch);
        // Looks finish in any order, so sort their `process` records by PID.
        self.records.sort_by_key(|record| match record {
            Record::Process(process) => process.pid,
            _ => u32::MAX,
        });
        self.report_untraced();
    }

    /// Turns hits from before `now` into at most `limit` records. Returns whether it got through
    /// all that can be read.
    pub fn read_hits(&mut self, now: u64, limit: usize) -> bool {
        let is_drained = self.reader.drain(now, limit, &mut self.records);
        if is_drained {
            self.reader.report_unended(now, false, &mut self.records);
        }
        if !self.has_begun {
            self.records.retain(|record| {
                !matches!(record, Record::Span(_) | Record::Cpu(_) | Record::Lost(_))
            });
        }
        is_drained
    }

    pub fn allow_loss_report(&mut self) {
        self.reader.allow_loss_report();
    }

    /// Whether a `process` record waits to be taken.
    pub fn has_announced_any(&self) -> bool {
        self.records.iter().any(|record| matches!(record, Record::Process(_)))
    }

    /// Whether records of process `pid` are still to come.
    pub fn has_traced(&self, pid: u32) -> bool {
        self.targets.get(&pid).is_some_and(Target::was_traced)
            || self.records.iter().any(|it| matches!(it, Record::Exit(usage) if usage.pid == pid))
    }

    /// They go ahead of any `exit` record that still waits, which would end a process's summary.
    pub fn report_gaps(&mut self, gaps: impl IntoIterator<Item = Gap>) {
        let first_exit = self.records.iter().position(|record| matches!(record, Record::Exit(_)));
        let position = first_exit.unwrap_or(self.records.len());
        let is_of_use = |gap: &Gap| gap.pid.is_none_or(|pid| self.has_traced(pid));
        let gaps = Vec::from_iter(gaps.into_iter().filter(is_of_use).map(Record::Gap));
        self.records.splice(position..position, gaps);
    }

    /// Gives each finished record to `take`, oldest first.
    pub fn take_records(&mut self, take: impl FnMut(&mut Record)) {
        self.records.iter_mut().for_each(take);
        self.records.clear();
    }

    /// Puts each process's CPU time, and its unended pauses, between the records of the interval
    /// that has ended at `end` and those of the next.
    pub fn end_interval(&mut self, end: u64) {
        let traced = self.targets.values_mut().filter(|target| target.was_traced());
        let usage = Vec::from_iter(traced.map(|target| Record::Usage(target.usage(end))));
        self.reader.drain_all(end, &mut self.records);
        let next = self.records.iter().position(|record| record.known_at() > Some(end));
        let later = self.records.split_off(next.unwrap_or(self.records.len()));
        self.reader.report_unended(end, true, &mut self.records);
        self.records.extend(usage.into_iter().chain(later));
    }

    /// Says in its new `process` records that `process` has had probes since its runtime started,
    /// unless it was forked with its parent's heap.
    pub fn mark_as_traced_from_start(&mut self, process: &Process) {
        let from_start = process.vitals().is_ok_and(|vitals| !vitals.is_copy).then_some(true);
        for record in &mut self.records {
            if let Record::Process(new) = record
                && new.pid == process.pid()
            {
                new.from_start = from_start;
            }
        }
    }

    /// Says that `languages` ran in process `pid` for a while before they got probes.
    pub fn report_late_attach(&mut self, pid: u32, languages: &str) {
        let what = format!("loaded {languages} late: collections before this moment were missed");
        self.records.push(interruption(pid, &what));
    }

    pub fn is_tracing_any(&self) -> bool {
        self.targets.values().any(Target::is_traced)
    }

    /// Whether any process is traced, or may be once its look is over or its pool has room.
    pub fn may_trace_any(&self) -> bool {
        self.targets.values().any(|it| it.is_traced() || it.is_undecided() || it.is_left_out)
    }

    /// Whether any process that the user has named may yet load a runtime.
    pub fn awaits_any(&self) -> bool {
        self.targets.values().any(|target| target.is_awaited)
    }

    /// Whether any process waits for ugc to have descriptors again.
    pub fn has_postponed_any(&self) -> bool {
        self.targets.values().any(|target| target.shortage().is_some())
    }

    /// Whether every process has had its look, but for those that were reported as slow.
    pub fn has_settled(&self) -> bool {
        let is_starting =
            |target: &Target| target.starting_since.is_some() && !target.is_slow_to_start();
        self.looks.have_settled() && !self.targets.values().any(is_starting)
    }

    /// Attaches to the runtimes that `process` has mapped since the last look. That happens on
    /// another thread, and [`Self::next_outcome`] tells what came of it.
    pub fn look_at(&mut self, process: &Arc<Process>, occasion: Occasion) {
        let pid = process.pid();
        if self.targets.get(&pid).is_some_and(|target| !Arc::ptr_eq(&target.process, process)) {
            self.forget(pid, None);
        }
        let target = self.targets.entry(pid).or_insert_with(|| Target::new(process));
        let needs_runtime = matches!(occasion, Occasion::Named);
        let stops = target.next_stops.get_or_insert_default();
        match occasion {
            Occasion::Held(stop) => {
                stops.push(stop);
                self.looks.hurry(pid);
            }
            Occasion::Admitted(slot) => target.slot = Some(slot),
            Occasion::Change | Occasion::Named => {}
        }
        self.start_look(pid, needs_runtime);
    }

    /// Starts a look, unless one is running. It is a routine one unless another has been asked for.
    fn start_look(&mut self, pid: u32, needs_runtime: bool) {
        let Some(target) = self.targets.get_mut(&pid) else { return };
        let Some(mut seen) = target.seen.take() else { return };
        let is_routine = target.next_stops.is_none();
        target.stops = target.next_stops.take().unwrap_or_default();

        let dead: Vec<_> =
            target.attachments.extract_if(.., |(_, probes)| !probes.are_live()).collect();
        target.has_lost_probes |= !dead.is_empty();
        for (attachment, _) in &dead {
            seen.files.remove(&attachment.file);
        }
        let request = Request {
            process: target.process.clone(),
            seen,
            attachments: target
                .attachments
                .iter()
                .map(|(attachment, _)| attachment.clone())
                .collect(),
            held: target.stops.last().map(Stop::held),
            needs_runtime,
            is_routine: is_routine && dead.is_empty(),
            slot: target.slot.take(),
        };
        self.detach(pid, dead);
        self.looks.submit(request);
    }

    /// Completes when a look does, and never while there is none.
    pub async fn next_outcome(&mut self) -> Outcome {
        loop {
            let Some(look) = self.looks.next().await else { return std::future::pending().await };
            let target = self.targets.get(&look.process.pid());
            if !target.is_some_and(|target| Arc::ptr_eq(&target.process, &look.process)) {
                self.discard(look);
                continue;
            }
            let (pid, is_unchanged) = (look.process.pid(), look.is_unchanged);
            let outcome = self.adopt(look);
            if self.targets[&pid].next_stops.is_some() {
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
        let target = self.targets.get_mut(&pid).expect("the caller has found it");
        (target.seen, target.looked_at) = (Some(seen), Instant::now());
        target.comm = comm.unwrap_or(target.comm.clone());
        target.starting_since =
            look.is_starting.then(|| target.starting_since.unwrap_or_else(Instant::now));
        let stale: Vec<_> =
            target.attachments.extract_if(.., |(old, _)| ended.contains(&old.id)).collect();
        for (attachment, _) in &target.attachments {
            self.reader.rename(attachment.id, &target.comm);
        }

        let was_held = target.stops.last().is_some_and(|stop| stop.held().is_still_stopped());
        let was_erased = stale.iter().any(|(old, it)| erased.contains(&old.id) && it.are_live());
        let main_files = started.iter().filter(|new| !new.attachment.plan.serves_main_file);
        let languages = main_files.map(|new| new.attachment.runtime.language());
        let (resumed, attached): (Vec<_>, Vec<_>) =
            languages.partition(|language| target.has_gap_in(language));
        target.has_lost_probes &=
            started.is_empty() && (failures.is_empty() || target.shortage().is_some());
        self.detach(pid, stale);

        let target = self.targets.get_mut(&pid).expect("the caller has found it");
        let live_since = started.into_iter().map(|new| Self::open(&mut self.reader, target, new));
        let live_since = live_since.last();
        if let Some(identity) = identity {
            let time = live_since.unwrap_or_else(clock::now);
            target.announce(&identity, &look.configs, time, &mut self.records);
        }
        target.note_configs(&look.configs, &mut self.records);
        for (attachment, counted) in look.counts {
            self.reader.add_count(attachment, counted);
        }
        target.is_awaited = (target.is_awaited || look.awaited.is_some())
            && !target.was_traced()
            && failures.is_empty()
            && look.declined.is_empty();
        // Warn only now that the new probes are live, so that "until now" is true.
        if was_erased {
            self.records.push(interruption(
                pid,
                "has lost its breakpoints, as it does when a debugger restores its code: its \
                 collections from then until now were missed",
            ));
        } else if !resumed.is_empty() && !was_held {
            self.records.push(interruption(
                pid,
                "has started a program, and is traced again: its collections until now were missed",
            ));
        }

        let verdict = if look.awaits_collector {
            Verdict::PartOfRuntime
        } else if target.runs_probed_code() || look.left_out.is_some() {
            Verdict::Runtime
        } else if look.has_no_runtime {
            Verdict::NoRuntime
        } else {
            Verdict::Unknown
        };
        let stops = mem::take(&mut target.stops);
        target.is_left_out = false;
        if let Some((pool, ids)) = look.left_out {
            target.pool = Some(pool);
            if target.was_traced() {
                self.evict(pid);
            } else {
                target.cpu_time = CpuTime::of(ids);
                self.selection.leave_out(target);
            }
        }
        let is_passed_over = look.is_passed_over || look.left_out.is_some();
        let Look { declined, awaited, .. } = look;
        Outcome {
            process,
            attached,
            was_held,
            is_passed_over,
            failures,
            declined,
            awaited,
            stops,
            verdict,
        }
    }

    /// Returns the time from which the hits of `started` are taken.
    fn open(reader: &mut Reader, target: &mut Target, started: Started) -> u64 {
        let Started { attachment, probes, source } = started;
        let live_since = reader.open(attachment.id, Source { comm: target.comm.clone(), ..source });
        (target.cpu_time, target.pool) = (CpuTime::of(attachment.ids), Some(attachment.slot.pool));
        target.attachments.push((attachment, probes));
        target.warn_of_debugger();
        live_since
    }

    /// Fails, once, if the probes have stopped firing now that the process's first thread is gone.
    pub fn check_headless(&mut self, pid: u32) -> Result<()> {
        let is_traced = self.targets.get(&pid).is_some_and(Target::is_traced);
        if is_traced && !self.inspector.prober.outlives_first_thread() {
            self.forget(pid, None);
            bail!(process::first_thread_gone(pid));
        }
        Ok(())
    }

    /// Ends the trace of a process, which then waits for a slot like any other.
    fn evict(&mut self, pid: u32) {
        let Some(mut traced) = self.targets.remove(&pid) else { return };
        let mut waiting = traced.successor();
        waiting.next_stops = traced.next_stops.take();
        self.selection.leave_out(&mut waiting);
        self.end([traced], false);
        waiting.process.unpin();
        self.targets.insert(pid, waiting);
    }

    fn report_untraced(&mut self) {
        if self.has_begun {
            self.records.extend(self.selection.report(&self.targets).map(Record::Untraced));
        }
    }

    /// Starts looks in the place of stuck ones.
    pub fn maintain(&mut self) {
        self.looks.maintain();
    }

    /// Finds what a scan of `/proc` does not: dead probes, runtimes that have finished starting,
    /// a refused program that has started anew, a look that must be tried again, erased breakpoints,
    /// an `exec` of the same runtime, and debuggers.
    pub fn review(&mut self) {
        // Each removal that is still due will free a slot anyway.
        let may_evict = self.removals.are_done();
        let changes = self.selection.review(&mut self.targets, &self.inspector.pools, may_evict);
        for (pid, slot) in changes.admitted {
            self.look_at(&self.targets[&pid].process.clone(), Occasion::Admitted(slot));
        }
        for pid in changes.evicted {
            self.evict(pid);
        }
        self.start_due_looks();
        self.check_for_debuggers();
        self.report_untraced();
        if self.has_begun && self.inspector.catalog.wants().facts {
            self.sample();
        }
    }

    fn start_due_looks(&mut self) {
        let due = self.targets.values().filter(|target| target.needs_look());
        for process in due.map(|target| target.process.clone()).collect::<Vec<_>>() {
            if self.targets[&process.pid()].is_slow_to_start() {
                diagnostics::warn_once(format!(
                    "process {} has not finished starting: a probe could kill it now, so ugc \
                     traces it only once it has started",
                    process.pid()
                ));
            }
            self.look_at(&process, Occasion::Change);
        }
        let now = Instant::now();
        let due = self.targets.iter().filter_map(|(&pid, it)| Some((it.overdue(now)?, pid)));
        let mut due = Vec::from_iter(due);
        due.sort_unstable_by(|(a, _), (b, _)| b.total_cmp(a));
        for (_, pid) in due.into_iter().take(ROUTINE_LOOKS) {
            self.start_look(pid, false);
        }
    }

    fn check_for_debuggers(&mut self) {
        let rest = self.targets.range(self.debugger_cursor..).map(|(_, target)| target);
        let mut probed = rest.filter(|target| !target.attachments.is_empty());
        probed.by_ref().take(DEBUGGER_CHECKS).for_each(Target::warn_of_debugger);
        self.debugger_cursor = probed.next().map_or(0, |target| target.process.pid());
    }

    /// Reads each traced process's CPU time and memory, which are gone once it has been reaped.
    fn sample(&mut self) {
        for target in self.targets.values_mut().filter(|target| target.was_traced()) {
            let Target { process, cpu_time, footprint, .. } = target;
            cpu_time.read(process);
            self.records.extend(footprint.sample(process, clock::now()).map(Record::Memory));
        }
    }

    /// Ends the trace of a process, after its last collection. `cpu_ns` is its final CPU time.
    pub fn forget(&mut self, pid: u32, cpu_ns: Option<u64>) {
        if let Some(mut target) = self.targets.remove(&pid) {
            target.cpu_time.note(cpu_ns);
            self.end([target], false);
        }
    }

    /// Ends every trace.
    pub fn stop(&mut self) {
        self.report_untraced();
        self.looks.cancel_waiting();
        self.removals.hurry();
        let targets = mem::take(&mut self.targets);
        let probed = targets.values().filter(|target| !target.attachments.is_empty());
        probed.for_each(Target::warn_of_debugger);
        self.end(targets.into_values(), true);
    }

    fn end(&mut self, targets: impl IntoIterator<Item = Target>, ends_trace: bool) {
        let mut traced = targets.into_iter().filter(Target::was_traced).peekable();
        let drained_until = clock::now();
        if traced.peek().is_some() {
            self.reader.drain_all(drained_until, &mut self.records);
        }
        let time = clock::now();
        for mut target in traced {
            for attached in mem::take(&mut target.attachments) {
                self.close(&mut target, attached, ends_trace.then_some(drained_until));
            }
            let usage = target.usage(time);
            self.records.push(Record::Exit(target.fate.describe(&target.process, usage)));
        }
    }

    /// Ends some attachments of a process, after their last collections.
    fn detach(&mut self, pid: u32, attachments: Vec<(Attachment, Box<dyn Probes>)>) {
        if attachments.is_empty() {
            return;
        }
        self.reader.drain_all(clock::now(), &mut self.records);
        let mut target = self.targets.remove(&pid).expect("the attachments were its own");
        for attached in attachments {
            self.close(&mut target, attached, None);
        }
        self.targets.insert(pid, target);
    }

    fn close(
        &mut self,
        target: &mut Target,
        (attachment, probes): (Attachment, Box<dyn Probes>),
        trace_end: Option<u64>,
    ) {
        target.fate.learn(&target.process, &*probes, self.reader.exhausted_at(attachment.id));
        let source = self.reader.close(attachment.id, trace_end, &mut self.records);
        let cpu_ns = source.as_ref().and_then(|it| it.sampler.as_ref()).and_then(Sampler::cpu_ns);
        target.cpu_time.note(cpu_ns);
        // Closing the source's file may block too.
        self.removals.add(attachment, (probes, source));
    }

    /// Removes the probes that a look has set in a process which is no longer traced.
    fn discard(&mut self, look: Look) {
        for started in look.started {
            self.removals.add(started.attachment.clone(), started);
        }
    }

    /// Waits until the kernel has removed all probes, after [`Self::stop`].
    pub async fn wait_until_detached(&mut self) {
        while let Ok(Some(look)) = time::timeout(LAST_LOOK_TIMEOUT, self.looks.next()).await {
            self.discard(look);
        }
        self.removals.wait_for_all().await;
    }
}

/// Warns that process `pid` was without probes for a while, and returns the record of that.
fn interruption(pid: u32, what: &str) -> Record {
    let warning = format!("process {pid} {what}");
    log::warn!("{warning}");
    let text = format!("{warning}. Trace it again");
    Record::Gap(Gap::new(GapCause::Interruption, Some(pid), text))
}
