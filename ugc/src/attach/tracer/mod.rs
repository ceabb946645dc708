//! Tracks which processes have probes, and which await a look. Nothing here blocks: looks and the
//! removal of probes run on other threads.

pub mod outcome;
mod review;

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use tokio::time;

use super::{
    look::{Attachment, Look, Request, inspector::Inspector, queue::LookQueue},
    pacer::Pacer,
    pools::Slot,
    prober::Probes,
    removal::Removals,
    selection::Selection,
    target::Target,
};
use crate::{
    collect::{Reader, Sampler},
    launch::Stop,
    process::{self, Process},
    record::{Gap, Record},
    sys::clock,
};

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
