//! The hits of one attachment, from their pairing to finished records.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    task::{Poll, ready},
    time::{Duration, Instant},
};

use ugc_common::RawHit;

use super::{
    Hits, Literals, Sampler,
    dumps::Dumps,
    shortfall::{Counted, Shortfall},
    unended::{ThreadsAtAttach, UnendedPauses},
};
use crate::{
    bpf::Delivery,
    probe::{ActivePairing, OpenSpans, Plan, span::Owner},
    process::Process,
    record::{Cpu, Exhaustion, Gap, GapCause, Lost, Record, Span, StallKind, units},
    runtime::Runtime,
    sys::{diagnostics, threads::SLOW},
};

/// The most hits that wait for a literal. Beyond that they go on without their literals.
const MAX_BACKLOG: usize = 1024;

/// The process, the runtime and the plan that an attachment's hits come from.
pub struct Source {
    pub process: Arc<Process>,
    pub comm: Arc<str>,
    pub runtime: &'static dyn Runtime,
    pub plan: Arc<Plan>,
    /// For the strings that the kernel could not read.
    pub literals: Option<Literals>,
    /// `None` if its hits carry no samples.
    pub sampler: Option<Sampler>,
}

pub struct Stream {
    source: Source,
    language: Arc<str>,
    /// Probes are attached one by one, so only from this time on are all of them sure to fire.
    live_since: u64,
    /// The count of lost hits when the pairing last started, for each attachment that feeds it.
    losses: BTreeMap<u32, u32>,
    /// The hit that waits for a literal, and those after it, each with its contents.
    backlog: VecDeque<(RawHit, Vec<u8>)>,
    pairing: Box<dyn ActivePairing>,
    spans: OpenSpans,
    dumps: Dumps,
    unended: UnendedPauses,
    at_attach: ThreadsAtAttach,
    shortfall: Shortfall,
    pub exhausted_at: Option<u64>,
    has_reported_cpu: bool,
}

/// Where a stream puts its records.
pub struct Output<'a> {
    /// When the trace began. A pause from before then is seen only in part.
    pub epoch: u64,
    pub records: &'a mut Vec<Record>,
}

impl Stream {
    pub fn new(attachment: u32, source: Source, live_since: u64, losses: u32) -> Self {
        let Source { process, plan, .. } = &source;
        Self {
            language: source.runtime.language().into(),
            live_since,
            losses: [(attachment, losses)].into(),
            backlog: VecDeque::new(),
            pairing: plan.start_pairing(),
            spans: OpenSpans::default(),
            dumps: Dumps::default(),
            unended: UnendedPauses::new(process.clone(), plan.pause_flag.clone(), live_since),
            at_attach: ThreadsAtAttach::new(process.threads().unwrap_or_default()),
            shortfall: Shortfall::since(live_since),
            exhausted_at: None,
            has_reported_cpu: false,
            source,
        }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn live_since(&self) -> u64 {
        self.live_since
    }

    /// Whether `delivery` follows a loss that this stream has not yet met.
    pub fn follows_loss(&self, delivery: &Delivery) -> bool {
        let known = self.losses.get(&delivery.cookie().attachment);
        known.is_some_and(|&known| delivery.losses().wrapping_sub(known) as i32 > 0)
    }

    pub fn add_count(&mut self, counted: Counted) {
        self.shortfall.add_reading(counted);
    }

    pub fn rename(&mut self, comm: &Arc<str>) {
        self.source.comm = comm.clone();
    }

    /// Reports the pauses that are going on at `now` and are due for a record, and those that have
    /// turned out to be over.
    pub fn report_unended(
        &mut self,
        now: u64,
        ends_interval: bool,
        hits: &dyn Hits,
        output: &mut Output,
    ) {
        if let Some(sampler) = &self.source.sampler {
            sampler.request_reading(now);
        }
        // A pause that seems open may have its end in the backlog.
        if !self.backlog.is_empty() {
            return;
        }
        self.report_shortfall(now, false, hits, output.records);
        let lost = self.update_unended(hits, output.epoch);
        let (left, due) = self.unended.review(now, ends_interval);
        output.records.extend(lost.into_iter().chain(left).map(|stall| self.complete(stall)));
        for pause in due {
            let heap = self.source.runtime.heap_of(pause.tid);
            output.records.push(pause.into_record(self.owner(), heap, now));
        }
    }

    /// Reports the collections that the runtime has counted until `now`, and that fired no probe.
    fn report_shortfall(
        &mut self,
        now: u64,
        is_last: bool,
        hits: &dyn Hits,
        records: &mut Vec<Record>,
    ) {
        let is_in_doubt = || self.spans.unended().next().is_some() || has_lost(&self.losses, hits);
        self.shortfall.settle(now, is_in_doubt);
        let Some(missed) = self.shortfall.take_news(is_last) else { return };
        let (pid, language) = (self.source.process.pid(), &self.language);
        let text = format!(
            "ugc has missed at least {} of process {pid}, by {language}'s own count. This build \
             collects where ugc has no probe: use its own GC log, or a build that \
             docs/runtimes.md lists",
            units::count(missed, "collection"),
        );
        log::warn!("{text}");
        records.push(Record::Gap(Gap::new(GapCause::Shortfall, Some(pid), text)));
    }

    /// Reports the CPU time since the last such record, as that up to `time`. A process that has
    /// not run gets only a first record and a last.
    pub fn report_cpu(&mut self, time: u64, is_last: bool, records: &mut Vec<Record>) {
        let Source { sampler, plan, process, .. } = &mut self.source;
        let Some(sampler) = sampler.as_mut().filter(|_| !plan.serves_main_file) else { return };
        if is_last {
            sampler.take_reading();
        }
        let (cpu_ns, collector_cpu_ns) = sampler.take_cpu_times();
        let is_first = !mem::replace(&mut self.has_reported_cpu, true);
        if is_first || is_last || cpu_ns > 0 || collector_cpu_ns > Some(0) {
            let (pid, language) = (process.pid(), self.language.clone());
            records.push(Record::Cpu(Cpu {
                pid,
                language,
                time_ns: time,
                cpu_ns,
                collector_cpu_ns,
            }));
        }
    }

    /// Makes the last records, after waiting up to `timeout` for literals. A pause that has not
    /// ended becomes a partial stall, which lasts until `trace_end` if that is given. Every hit
    /// from before `read_until` has been taken.
    pub fn close(
        mut self,
        timeout: Duration,
        read_until: u64,
        trace_end: Option<u64>,
        hits: &dyn Hits,
        output: &mut Output,
    ) -> Source {
        self.flush_backlog(timeout, output);
        self.report_shortfall(read_until, true, hits, output.records);
        let mut stalls = self.update_unended(hits, output.epoch);
        stalls.extend(self.unended.close(trace_end));
        output.records.extend(stalls.into_iter().map(|stall| self.complete(stall)));
        self.report_cpu(trace_end.unwrap_or(read_until), true, output.records);
        self.dumps.log_cost(self.source.process.pid());
        self.source
    }

    /// Takes a hit as [`Self::take`] does, or has it wait its turn.
    pub fn accept(&mut self, delivery: &Delivery, part: Option<&Plan>, output: &mut Output) {
        if self.backlog.is_empty() && self.take(delivery, part, output).is_ready() {
            return;
        }
        debug_assert!(part.is_none(), "no runtime in two files reads literals");
        self.backlog.push_back((delivery.raw, delivery.contents.to_vec()));
        if self.backlog.len() > MAX_BACKLOG {
            self.flush_backlog(Duration::ZERO, output);
        }
    }

    /// Takes the hits whose literals have come.
    pub fn take_backlog(&mut self, output: &mut Output) {
        while let Some((raw, contents)) = self.backlog.pop_front() {
            if self.take(&Delivery { raw, contents: &contents }, None, output).is_pending() {
                self.backlog.push_front((raw, contents));
                if self.source.literals.as_ref().and_then(Literals::age_of_read) >= Some(SLOW) {
                    self.warn_of_slow_file("its rows wait until ugc has read a name in it");
                }
                return;
            }
        }
    }

    /// Takes all hits that wait, without the literals that have not come within `timeout`.
    fn flush_backlog(&mut self, timeout: Duration, output: &mut Output) {
        let deadline = Instant::now() + timeout;
        while let Some(literals) =
            self.source.literals.as_mut().filter(|_| !self.backlog.is_empty())
        {
            if !literals.wait(deadline.saturating_duration_since(Instant::now())) {
                literals.give_up();
                self.warn_of_slow_file(
                    "some of its rows lack the names and reasons that are in it",
                );
            }
            self.take_backlog(output);
        }
    }

    fn warn_of_slow_file(&self, consequence: &str) {
        let pid = self.source.process.pid();
        diagnostics::warn_once(format!("a file of process {pid} is slow to read: {consequence}"));
    }

    /// Makes the records that follow from a hit. If that lacks a literal, it must be given again.
    /// `part` is the plan of the hit's probe, if that is in another file of the runtime.
    fn take(&mut self, delivery: &Delivery, part: Option<&Plan>, output: &mut Output) -> Poll<()> {
        let attachment = delivery.cookie().attachment;
        if self.follows_loss(delivery) && delivery.dump().is_none() {
            self.losses.insert(attachment, delivery.losses());
            self.restart(delivery.time(), output);
        } else if part.is_some() {
            self.losses.entry(attachment).or_insert(delivery.losses());
        }
        ready!(self.receive(delivery, part, output));
        while let Some(span) = self.spans.next_finished() {
            self.unended.account_for(&span);
            let own_count = self.source.plan.own_count.as_ref();
            if span.is_pause() && own_count.is_some_and(|it| (it.is_counted)(&span)) {
                self.shortfall.add_pause(delivery.time());
            }
            let seen = self.part_seen(span, output.epoch);
            output.records.extend(seen.map(|span| self.complete(span)));
        }
        if let Some(count) = self.spans.overflow() {
            diagnostics::warn_once(format!(
                "process {} had more spans open at once than ugc can follow: they count as lost \
                 events",
                self.source.process.pid(),
            ));
            self.restart(delivery.time(), output);
            output.records.push(Record::Lost(Lost { count: count as u64 }));
        }
        Poll::Ready(())
    }

    /// Restarts the pairing after a loss. An open pause may have ended in the gap, and the next end
    /// would then be paired with the wrong begin. What was seen of it becomes a partial stall.
    fn restart(&mut self, time: u64, output: &mut Output) {
        let stalls = self.unended.update(&self.spans, output.epoch, || true);
        output.records.extend(stalls.into_iter().map(|stall| self.complete(stall)));
        (self.pairing, self.spans) = (self.source.plan.start_pairing(), OpenSpans::default());
        self.dumps.forget();
        self.at_attach.clear();
        self.shortfall.restart(time);
    }

    fn receive(
        &mut self,
        delivery: &Delivery,
        part: Option<&Plan>,
        output: &mut Output,
    ) -> Poll<()> {
        let plan = part.unwrap_or(&self.source.plan);
        let mut literals = self.source.literals.as_mut().filter(|_| part.is_none());
        let index = usize::from(delivery.cookie().site);
        let Some(site) = plan.sites.get(index).filter(|_| delivery.time() >= self.live_since)
        else {
            return Poll::Ready(());
        };
        if let Some(dump) = delivery.dump() {
            self.dumps.add(delivery.raw.stack_pointer, delivery.time(), dump);
            return Poll::Ready(());
        }
        let mut is_complete = true;
        let mut hit = delivery.decode(site, |address| match literals.as_mut()?.at(address) {
            Poll::Ready(literal) => literal,
            Poll::Pending => {
                is_complete = false;
                None
            }
        });
        if !is_complete {
            return Poll::Pending;
        }
        if let Some(error) = site.exhaustion(&hit) {
            let (pid, language) = (self.source.process.pid(), self.language.clone());
            let time_ns = *self.exhausted_at.insert(delivery.time());
            output.records.push(Record::Exhaustion(Exhaustion { pid, language, time_ns, error }));
            return Poll::Ready(());
        }
        if let Some(walker) = plan.walker.as_ref().filter(|_| site.reads.stack) {
            hit.backtrace = self.dumps.backtrace_of(&hit, walker);
        }
        self.pairing.hit(site, &hit, &mut self.spans);
        Poll::Ready(())
    }

    /// Notes which pauses are open.
    fn update_unended(&mut self, hits: &dyn Hits, epoch: u64) -> Vec<Span> {
        self.unended.update(&self.spans, epoch, || has_lost(&self.losses, hits))
    }

    /// The part of `span` that lies in a trace which began at `epoch`.
    fn part_seen(&mut self, span: Span, epoch: u64) -> Option<Span> {
        let is_from_before_attach = span.blocks_program() && self.at_attach.began_before(&span);
        if span.stall_kind() == Some(StallKind::Partial) {
            let start = self.live_since.max(epoch);
            return (is_from_before_attach && span.end_ns() > start).then(|| span.seen_from(start));
        }
        if span.start_ns >= epoch {
            return Some(span);
        }
        // It began while ugc was still attaching to other processes.
        (span.end_ns() > epoch && span.blocks_program()).then(|| span.seen_from(epoch))
    }

    fn owner(&self) -> Owner {
        let Source { process, comm, .. } = &self.source;
        Owner { pid: process.pid(), comm: comm.clone(), language: self.language.clone() }
    }

    /// Makes a record of `span`, and adds what a pairing does not know, such as its process.
    fn complete(&mut self, mut span: Span) -> Record {
        if let Some(sampler) = &mut self.source.sampler {
            sampler.add_times(&mut span);
        }
        let runtime = self.source.runtime;
        if span.is_collection() {
            let facts = &mut span.facts;
            facts.explicit =
                facts.explicit.or(runtime.meanings().is_explicit(facts.reason.as_deref()));
        }
        if span.is_thread_stall() && span.facts.thread.is_none() {
            span.facts.thread = self.source.process.name_of_live_thread(span.tid);
        }
        let heap = runtime.heap_of(span.tid);
        span.into_record(self.owner(), heap)
    }
}

/// Whether more hits have been lost than `losses` knows of. This takes system calls.
fn has_lost(losses: &BTreeMap<u32, u32>, hits: &dyn Hits) -> bool {
    losses.iter().any(|(&attachment, &known)| hits.losses_of(attachment) != known)
}
