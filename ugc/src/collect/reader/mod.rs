//! Turns the hits in the ring buffer into records.

mod backlog;

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    task::{Poll, ready},
    thread,
    time::{Duration, Instant},
};

use ugc_common::RawHit;

use super::{
    dumps::Dumps,
    literals::Literals,
    sampling::{Sampler, Sampling},
    unended::{Newcomers, Vigil},
};
use crate::{
    attach::kernel::Hits,
    bpf::Delivery,
    probe::{ActivePairing, OpenSpans, Plan, span::Owner},
    process::Process,
    record::{Fact, Lost, Record, Span, StallKind},
    runtime::Runtime,
    sys::{clock, diagnostics},
};

/// How long to wait for a hit that is still being written to the ring buffer. That takes
/// microseconds, unless the writing thread is preempted.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long the end of the last traced process waits for its literals, which then delays no other.
const LAST_LITERALS_TIMEOUT: Duration = Duration::from_millis(250);

/// What to do with a collection, beyond what its pairing does.
pub struct Extras {
    /// Whether the outputs take spans that are not pauses, and so see their heap sizes.
    pub concurrent: bool,
    /// `None` if hits carry no samples.
    pub sampling: Option<Sampling>,
}

pub struct Reader {
    hits: Box<dyn Hits>,
    extras: Extras,
    /// By the attachment that their hits carry.
    streams: BTreeMap<u32, Stream>,
    /// When the trace began. A pause from before then is seen only in part.
    pub epoch: u64,
    /// Every hit from before this time has been taken.
    read_until: u64,
    reported_losses: u64,
    /// Limits the rate of `lost` records while hits are being lost continuously.
    may_report_losses: bool,
    /// The finished records. Their times are still those of [`clock::now`].
    pub records: Vec<Record>,
}

/// The process, the runtime and the plan that an attachment's hits come from.
pub struct Source {
    pub process: Arc<Process>,
    pub comm: Arc<str>,
    pub runtime: &'static dyn Runtime,
    pub plan: Arc<Plan>,
    /// For the strings that the kernel could not read.
    pub literals: Option<Literals>,
}

struct Stream {
    source: Source,
    language: Arc<str>,
    /// Probes are attached one by one, so only from this time on are all of them sure to fire.
    live_since: u64,
    losses: u32,
    /// The hit that waits for a literal, and those after it, each with its contents.
    backlog: VecDeque<(RawHit, Vec<u8>)>,
    pairing: Box<dyn ActivePairing>,
    spans: OpenSpans,
    dumps: Dumps,
    vigil: Vigil,
    newcomers: Newcomers,
    sampler: Option<Sampler>,
    /// Whether any collection has had a heap size. `None` before the first.
    has_heap: Option<bool>,
}

/// Where a stream puts its records, and what it needs to make them.
struct Output<'a> {
    extras: &'a Extras,
    epoch: u64,
    records: &'a mut Vec<Record>,
}

impl Reader {
    pub fn new(hits: Box<dyn Hits>, extras: Extras) -> Self {
        Self {
            hits,
            extras,
            streams: BTreeMap::new(),
            epoch: 0,
            read_until: 0,
            reported_losses: 0,
            may_report_losses: true,
            records: Vec::new(),
        }
    }

    /// Starts to take the hits of `attachment`, whose probes are all in. Returns the time.
    pub fn open(&mut self, attachment: u32, source: Source) -> u64 {
        let (losses, live_since) = (self.hits.losses_of(attachment), clock::now());
        let stream = Stream {
            live_since,
            language: source.runtime.language().into(),
            losses,
            backlog: VecDeque::new(),
            pairing: source.plan.start_pairing(),
            spans: OpenSpans::default(),
            dumps: Dumps::default(),
            vigil: Vigil::new(source.process.clone(), source.plan.pause_flag.clone(), live_since),
            newcomers: Newcomers::among(source.process.threads().unwrap_or_default()),
            sampler: self
                .extras
                .sampling
                .as_ref()
                .map(|it| it.start(&source.process, source.runtime)),
            has_heap: None,
            source,
        };
        self.streams.insert(attachment, stream);
        live_since
    }

    pub fn rename(&mut self, attachment: u32, comm: &Arc<str>) {
        if let Some(stream) = self.streams.get_mut(&attachment) {
            stream.source.comm = comm.clone();
        }
    }

    /// Whether the collections of `attachment` come without the heap's size. The plan answers only
    /// until the first collection, because a JVM's plan lists that size even for a collector that
    /// never reports it.
    pub fn lacks_heap(&self, attachment: u32) -> bool {
        self.streams.get(&attachment).is_some_and(|stream| {
            let is_promised =
                || stream.source.plan.notes.facts.contains(&Fact::HeapAfter.listed_as());
            !stream.has_heap.unwrap_or_else(is_promised)
        })
    }

    /// Takes no more hits of `attachment`. Also returns its process's CPU time at its last pause.
    /// A pause that has not ended becomes a partial stall, which lasts until `trace_end` if given.
    pub fn close(
        &mut self,
        attachment: u32,
        trace_end: Option<u64>,
    ) -> Option<(Source, Option<u64>)> {
        let mut stream = self.streams.remove(&attachment)?;
        let timeout = if self.streams.is_empty() { LAST_LITERALS_TIMEOUT } else { Duration::ZERO };
        let Self { extras, epoch, records, .. } = self;
        stream.flush_backlog(timeout, &mut Output { extras, epoch: *epoch, records });
        let mut stalls = stream.update_vigil(|| self.hits.losses_of(attachment), self.epoch);
        stalls.extend(stream.vigil.close(trace_end));
        self.records.extend(stalls.into_iter().map(|stall| stream.complete(stall, &self.extras)));
        stream.dumps.log_cost(stream.source.process.pid());
        Some((stream.source, stream.sampler.and_then(|sampler| sampler.cpu_ns())))
    }

    /// The records of the pauses that are going on at `now` and are due for one, and of those that
    /// have turned out to be over. The ring buffer must have been drained up to `now`.
    pub fn ongoing(&mut self, now: u64, ends_interval: bool) -> Vec<Record> {
        // A thread that was preempted while it wrote a hit may be hiding the ends of others.
        let now = now.min(self.read_until);
        let mut records = Vec::new();
        // A pause that seems open may have its end in the backlog.
        for (&attachment, stream) in self.streams.iter_mut().filter(|(_, it)| it.backlog.is_empty())
        {
            let lost = stream.update_vigil(|| self.hits.losses_of(attachment), self.epoch);
            let (left, due) = stream.vigil.look(now, ends_interval);
            let stalls = lost.into_iter().chain(left);
            records.extend(stalls.map(|stall| stream.complete(stall, &self.extras)));
            records.extend(due.into_iter().map(|pause| pause.into_record(stream.owner(), now)));
        }
        records
    }

    /// Turns hits from before `until` into records, until there are `limit` more of those.
    /// Returns whether it got through all that can be read now.
    pub fn drain(&mut self, until: u64, limit: usize) -> bool {
        self.take_backlogs();
        let enough = self.records.len() + limit;
        while self.records.len() < enough {
            if self.next().is_none_or(|time| time > until) {
                self.end_drain(until);
                return true;
            }
        }
        false
    }

    /// Turns every hit from before `until` into records. A hit that another thread is still writing
    /// hides the later ones in the ring buffer, so this waits for it.
    pub fn drain_all(&mut self, until: u64) {
        self.take_backlogs();
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.next() {
                Some(time) if time <= until => {}
                None if !self.hits.is_empty() && Instant::now() < deadline => thread::yield_now(),
                _ => break,
            }
        }
        self.allow_loss_report();
        self.end_drain(until);
    }

    fn end_drain(&mut self, until: u64) {
        if self.read_until < until && self.hits.is_empty() {
            self.read_until = until;
        }
        self.report_losses();
    }

    fn take_backlogs(&mut self) {
        let Self { streams, extras, epoch, records, .. } = self;
        let mut output = Output { extras, epoch: *epoch, records };
        streams.values_mut().for_each(|stream| stream.take_backlog(&mut output));
    }

    /// Takes one hit, and returns its time.
    fn next(&mut self) -> Option<u64> {
        let Self { hits, extras, streams, records, epoch, .. } = self;
        let (mut time, mut follows_gap) = (None, false);
        hits.next(&mut |delivery| {
            time = Some(delivery.time());
            let attachment = delivery.cookie().attachment;
            let Some((stream, part)) = receiver(streams, attachment) else { return };
            let losses = stream.losses;
            stream.accept(
                delivery,
                part.as_deref(),
                &mut Output { extras, epoch: *epoch, records },
            );
            follows_gap = stream.losses != losses;
        });
        if follows_gap {
            self.report_losses();
        }
        self.read_until = self.read_until.max(time.unwrap_or(0));
        time
    }

    /// Lets losses be reported once more: at the next gap, or when all has been read.
    pub fn allow_loss_report(&mut self) {
        self.may_report_losses = true;
    }

    fn report_losses(&mut self) {
        if !mem::take(&mut self.may_report_losses) {
            return;
        }
        let lost = self.hits.lost();
        if lost > self.reported_losses {
            self.records.push(Record::Lost(Lost { count: lost - self.reported_losses }));
            self.reported_losses = lost;
        }
    }
}

/// The stream that takes the hits of `attachment`. If the attachment is in a second file of its
/// runtime (see [`Plan::serves_main_file`]), this returns the stream of the main file, together
/// with the second file's plan.
fn receiver(
    streams: &mut BTreeMap<u32, Stream>,
    attachment: u32,
) -> Option<(&mut Stream, Option<Arc<Plan>>)> {
    let Source { process, runtime, plan, .. } = &streams.get(&attachment)?.source;
    if !plan.serves_main_file {
        return Some((streams.get_mut(&attachment)?, None));
    }
    let (pid, language, plan) = (process.pid(), runtime.language(), plan.clone());
    let main = streams.values_mut().rfind(|Stream { source, .. }| {
        (source.process.pid(), source.runtime.language()) == (pid, language)
            && !source.plan.serves_main_file
    })?;
    Some((main, Some(plan)))
}

impl Stream {
    /// Makes the records that follow from a hit. If that lacks a literal, it must be given again.
    /// `part` is the plan of the hit's probe, if that is in another file of the runtime.
    fn take(&mut self, delivery: &Delivery, part: Option<&Plan>, output: &mut Output) -> Poll<()> {
        let has_lost_more = delivery.losses().wrapping_sub(self.losses) as i32 > 0;
        if has_lost_more && part.is_none() && delivery.dump().is_none() {
            self.losses = delivery.losses();
            self.restart(output);
        }
        ready!(self.receive(delivery, part));
        while let Some(span) = self.spans.next_finished() {
            self.vigil.account_for(&span);
            let seen = self.part_seen(span, output.epoch);
            output.records.extend(seen.map(|span| self.complete(span, output.extras)));
        }
        if let Some(count) = self.spans.overflow() {
            diagnostics::warn_once(format!(
                "process {} had over {} spans open at once, which is more than ugc can follow: \
                 they count as lost events",
                self.source.process.pid(),
                OpenSpans::CAPACITY
            ));
            self.restart(output);
            output.records.push(Record::Lost(Lost { count: count as u64 }));
        }
        Poll::Ready(())
    }

    /// Restarts the pairing after a loss. An open pause may have ended in the gap, and the next end
    /// would then be paired with the wrong begin. What was seen of it becomes a partial stall.
    fn restart(&mut self, output: &mut Output) {
        let stalls = self.vigil.update(&self.spans, output.epoch, || true);
        output.records.extend(stalls.into_iter().map(|stall| self.complete(stall, output.extras)));
        (self.pairing, self.spans) = (self.source.plan.start_pairing(), OpenSpans::default());
        self.dumps.forget();
        self.newcomers.close();
    }

    fn receive(&mut self, delivery: &Delivery, part: Option<&Plan>) -> Poll<()> {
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
        if let Some(walker) = plan.walker.as_ref().filter(|_| site.reads.stack) {
            hit.backtrace = self.dumps.backtrace_of(&hit, walker);
        }
        self.pairing.hit(site, &hit, &mut self.spans);
        Poll::Ready(())
    }

    /// Tells the vigil which pauses are open. `losses` gives the attachment's count of lost hits,
    /// which takes a system call.
    fn update_vigil(&mut self, losses: impl FnOnce() -> u32, epoch: u64) -> Vec<Span> {
        self.vigil.update(&self.spans, epoch, || losses() != self.losses)
    }

    /// The part of `span` that lies in a trace which began at `epoch`.
    fn part_seen(&mut self, span: Span, epoch: u64) -> Option<Span> {
        let is_from_before_attach = span.blocks_program() && self.newcomers.admit(&span);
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
    fn complete(&mut self, mut span: Span, extras: &Extras) -> Record {
        if let Some(sampler) = &mut self.sampler {
            sampler.add_times(&mut span);
        }
        let runtime = self.source.runtime;
        if span.is_collection() {
            let facts = &mut span.facts;
            facts.explicit = facts.explicit.or(runtime.is_explicit(facts.reason.as_deref()));
            if extras.concurrent || !span.is_concurrent_work() {
                self.has_heap = self.has_heap.max(Some(span.facts.heap_after_bytes.is_some()));
            }
        }
        if span.is_thread_stall() && span.facts.thread.is_none() {
            span.facts.thread = self.source.process.name_of_live_thread(span.tid);
        }
        let heap = runtime.heap_of(span.tid);
        span.into_record(self.owner(), heap)
    }
}
