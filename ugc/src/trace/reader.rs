//! Turns the hits in the ring buffer into records.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{kernel::Hits, literals::Literals};
use crate::{
    bpf::{self, Counters, Delivery},
    diagnostics,
    record::{Collection, Lost, Record},
    runtime::{ActivePairing, Plan, Runtime},
    span::Span,
    why,
};

/// Writing a hit takes microseconds, unless its thread loses its CPU meanwhile.
const PATIENCE: Duration = Duration::from_secs(1);

/// What to do with a collection, beyond what its pairing does.
#[derive(Clone, Copy)]
pub struct Extras {
    pub why: bool,
    /// `None` if hits carry no samples.
    pub counters: Option<Counters>,
}

pub struct Reader {
    hits: Box<dyn Hits>,
    extras: Extras,
    /// By the attachment that their hits carry.
    streams: BTreeMap<u32, Stream>,
    done: Vec<Span>,
    reported_losses: u64,
    /// While hits are being lost all the time, this keeps the reports of it few.
    may_report_losses: bool,
    /// Times in these are still those of [`crate::bpf::now`].
    pub records: Vec<Record>,
}

/// Whose hits an attachment sends.
pub struct Source {
    pub pid: u32,
    pub comm: Arc<str>,
    pub runtime: &'static dyn Runtime,
    pub plan: Arc<Plan>,
    /// For the strings that the kernel could not read.
    pub literals: Option<Literals>,
}

struct Stream {
    source: Source,
    language: Arc<str>,
    /// Probes go in one by one. Only from this time on are all sure to fire.
    live_since: u64,
    losses: u32,
    pairing: ActivePairing,
    /// The process's CPU time at its latest pause.
    cpu_ns: Option<u64>,
}

impl Reader {
    pub fn new(hits: Box<dyn Hits>, extras: Extras) -> Self {
        Self {
            hits,
            extras,
            streams: BTreeMap::new(),
            done: Vec::new(),
            reported_losses: 0,
            may_report_losses: true,
            records: Vec::new(),
        }
    }

    /// Starts to take the hits of `attachment`, whose probes are all in. Returns the time.
    pub fn open(&mut self, attachment: u32, source: Source) -> u64 {
        let (losses, live_since) = (self.hits.losses_of(attachment), bpf::now());
        let stream = Stream {
            live_since,
            language: source.runtime.language().into(),
            losses,
            pairing: source.plan.start_pairing(),
            cpu_ns: None,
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

    /// Takes no more hits of `attachment`. Also returns its process's CPU time at its last pause.
    pub fn close(&mut self, attachment: u32) -> Option<(Source, Option<u64>)> {
        self.streams.remove(&attachment).map(|stream| (stream.source, stream.cpu_ns))
    }

    /// Turns hits from before `until` into records, until there are `limit` more of those.
    /// Returns whether it got through all that can be read now.
    pub fn drain(&mut self, until: u64, limit: usize) -> bool {
        let enough = self.records.len() + limit;
        while self.records.len() < enough {
            if self.next().is_none_or(|time| time > until) {
                self.report_losses();
                return true;
            }
        }
        false
    }

    /// Turns every hit from before `until` into records. One that another thread is still writing
    /// hides those behind it, so this waits for that.
    pub fn drain_all(&mut self, until: u64) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.next() {
                Some(time) if time <= until => {}
                None if !self.hits.is_empty() && Instant::now() < deadline => thread::yield_now(),
                _ => break,
            }
        }
        self.allow_loss_report();
        self.report_losses();
    }

    /// Takes one hit, and returns its time.
    fn next(&mut self) -> Option<u64> {
        let Self { hits, extras, streams, done, records, .. } = self;
        let (mut time, mut follows_gap) = (None, false);
        hits.next(&mut |delivery| {
            time = Some(delivery.time());
            let Some(stream) = streams.get_mut(&delivery.cookie().attachment) else { return };
            follows_gap = stream.restart_after_gap(delivery);
            stream.receive(delivery, done);
            records.extend(done.drain(..).map(|span| Record::Gc(stream.complete(span, extras))));
        });
        if follows_gap {
            self.report_losses();
        }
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

impl Stream {
    /// What was open may have ended in the gap, and the next end be another's.
    fn restart_after_gap(&mut self, delivery: &Delivery) -> bool {
        let follows_gap = delivery.losses().wrapping_sub(self.losses) as i32 > 0;
        if follows_gap {
            (self.losses, self.pairing) = (delivery.losses(), self.source.plan.start_pairing());
        }
        follows_gap
    }

    fn receive(&mut self, delivery: &Delivery, done: &mut Vec<Span>) {
        let Source { plan, literals, .. } = &mut self.source;
        let index = usize::from(delivery.cookie().site);
        let Some(site) = plan.sites.get(index).filter(|_| delivery.time() >= self.live_since)
        else {
            return;
        };
        let hit = delivery.decode(site, |address| literals.as_mut()?.at(address));
        self.pairing.hit(index, &hit, done);
    }

    /// Adds what a pairing does not know.
    fn complete(&mut self, span: Span, extras: &Extras) -> Collection {
        let Source { pid, ref comm, runtime, .. } = self.source;
        let (samples, heap) = (span.samples, runtime.heap_of(span.tid));
        let mut collection = span.into_record(pid, comm.clone(), self.language.clone(), heap);

        let Some((samples, counters)) = samples.zip(extras.counters) else {
            return collection;
        };
        if samples.begin.complete == 0 || samples.end.complete == 0 {
            let limit = ugc_common::MAX_THREADS;
            diagnostics::warn_once(format!(
                "no CPU time for the pauses of process {pid}: it has over {limit} threads"
            ));
            return collection;
        }
        self.cpu_ns = self.cpu_ns.max(Some(samples.end.cpu));
        collection.cpu_ns = Some(samples.end.cpu.saturating_sub(samples.begin.cpu));
        if extras.why && collection.pause {
            why::explain(&mut collection, &samples, counters, runtime.has_workers());
        }
        collection
    }
}
