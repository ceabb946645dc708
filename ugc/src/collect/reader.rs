//! Takes the hits from the ring buffer, and gives each to the stream of its attachment.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{
    Counted, Hits,
    stream::{Output, Source, Stream},
};
use crate::{
    bpf::Delivery,
    probe::Plan,
    record::{Lost, Record},
    sys::clock,
};

/// How long to wait for a hit that is still being written to the ring buffer. That takes
/// microseconds, unless the writing thread is preempted.
const UNFINISHED_HIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the end of the last traced process waits for its literals, which then delays no other.
const LAST_LITERALS_TIMEOUT: Duration = Duration::from_millis(250);
/// CPU times are reported at each multiple of this from the epoch, so that a replay can divide them
/// among its intervals.
const CPU_PERIOD_NS: u64 = 1_000_000_000;

/// Its methods add to a list of records, whose times are those of [`clock::now`].
pub struct Reader {
    hits: Box<dyn Hits>,
    /// By the attachment that their hits carry.
    streams: BTreeMap<u32, Stream>,
    epoch: u64,
    /// Every hit from before this time has been taken.
    read_until: u64,
    /// When CPU times are next due. Never, until the trace has begun.
    cpu_due: u64,
    reported_losses: u64,
    /// Limits the rate of `lost` records while hits are being lost continuously.
    may_report_losses: bool,
}

impl Reader {
    pub fn new(hits: Box<dyn Hits>) -> Self {
        Self {
            hits,
            streams: BTreeMap::new(),
            epoch: 0,
            read_until: 0,
            cpu_due: u64::MAX,
            reported_losses: 0,
            may_report_losses: true,
        }
    }

    /// Says when the trace began.
    pub fn set_epoch(&mut self, epoch: u64) {
        (self.epoch, self.cpu_due) = (epoch, epoch + CPU_PERIOD_NS);
    }

    /// Starts to take the hits of `attachment`, whose probes are all in. Returns the time.
    pub fn open(&mut self, attachment: u32, source: Source) -> u64 {
        let (losses, live_since) = (self.hits.losses_of(attachment), clock::now());
        self.streams.insert(attachment, Stream::new(attachment, source, live_since, losses));
        live_since
    }

    pub fn rename(&mut self, attachment: u32, comm: &Arc<str>) {
        if let Some(stream) = self.streams.get_mut(&attachment) {
            stream.rename(comm);
        }
    }

    /// Takes a reading of the runtime's own count of collections.
    pub fn add_count(&mut self, attachment: u32, counted: Counted) {
        if let Some(stream) = self.streams.get_mut(&attachment) {
            stream.add_count(counted);
        }
    }

    /// When its runtime last said that it was out of memory.
    pub fn exhausted_at(&self, attachment: u32) -> Option<u64> {
        self.streams.get(&attachment)?.exhausted_at
    }

    /// Takes no more hits of `attachment`. `trace_end` is the time, if the whole trace ends.
    pub fn close(
        &mut self,
        attachment: u32,
        trace_end: Option<u64>,
        records: &mut Vec<Record>,
    ) -> Option<Source> {
        let stream = self.streams.remove(&attachment)?;
        let timeout = if self.streams.is_empty() { LAST_LITERALS_TIMEOUT } else { Duration::ZERO };
        let output = &mut Output { epoch: self.epoch, records };
        Some(stream.close(timeout, self.read_until, trace_end, &*self.hits, output))
    }

    /// Reports the pauses that have not ended. The ring buffer must have been drained up to `now`.
    pub fn report_unended(&mut self, now: u64, ends_interval: bool, records: &mut Vec<Record>) {
        // A thread that was preempted while it wrote a hit may be hiding the ends of others.
        let now = now.min(self.read_until);
        let output = &mut Output { epoch: self.epoch, records };
        for stream in self.streams.values_mut() {
            stream.report_unended(now, ends_interval, &*self.hits, output);
            if ends_interval {
                stream.report_cpu(now, false, output.records);
            }
        }
    }

    /// Turns hits from before `until` into records, until there are `limit` more of those.
    /// Returns whether it got through all that can be read now.
    pub fn drain(&mut self, until: u64, limit: usize, records: &mut Vec<Record>) -> bool {
        self.take_backlogs(records);
        let enough = records.len() + limit;
        while records.len() < enough {
            if self.next(records).is_none_or(|time| time > until) {
                self.end_drain(until, records);
                return true;
            }
        }
        false
    }

    /// Turns every hit from before `until` into records. A hit that another thread is still writing
    /// hides the later ones in the ring buffer, so this waits for it.
    pub fn drain_all(&mut self, until: u64, records: &mut Vec<Record>) {
        self.take_backlogs(records);
        let deadline = Instant::now() + UNFINISHED_HIT_TIMEOUT;
        loop {
            match self.next(records) {
                Some(time) if time <= until => {}
                None if !self.hits.is_empty() && Instant::now() < deadline => thread::yield_now(),
                _ => break,
            }
        }
        self.allow_loss_report();
        self.end_drain(until, records);
    }

    fn end_drain(&mut self, until: u64, records: &mut Vec<Record>) {
        if self.read_until < until && self.hits.is_empty() {
            self.read_until = until;
            report_cpu_before(until, &mut self.cpu_due, &mut self.streams, records);
        }
        self.report_losses(records);
    }

    fn take_backlogs(&mut self, records: &mut Vec<Record>) {
        let output = &mut Output { epoch: self.epoch, records };
        for stream in self.streams.values_mut() {
            stream.take_backlog(output);
        }
    }

    /// Takes one hit, and returns its time.
    fn next(&mut self, records: &mut Vec<Record>) -> Option<u64> {
        let Self { hits, streams, epoch, cpu_due, .. } = self;
        let (mut time, mut follows_gap) = (None, false);
        hits.next(&mut |delivery| {
            time = Some(delivery.time());
            report_cpu_before(delivery.time(), cpu_due, streams, records);
            let Some((stream, part)) = receiver(streams, delivery) else { return };
            follows_gap = stream.follows_loss(delivery);
            stream.accept(delivery, part.as_deref(), &mut Output { epoch: *epoch, records });
        });
        if follows_gap {
            self.report_losses(records);
        }
        self.read_until = self.read_until.max(time.unwrap_or(0));
        time
    }

    /// Lets losses be reported once more: at the next gap, or when all has been read.
    pub fn allow_loss_report(&mut self) {
        self.may_report_losses = true;
    }

    fn report_losses(&mut self, records: &mut Vec<Record>) {
        if !mem::take(&mut self.may_report_losses) {
            return;
        }
        let lost = self.hits.lost();
        if lost > self.reported_losses {
            records.push(Record::Lost(Lost { count: lost - self.reported_losses }));
            self.reported_losses = lost;
        }
    }
}

/// Reports every stream's CPU time, if that was `due` before `time`.
fn report_cpu_before(
    time: u64,
    due: &mut u64,
    streams: &mut BTreeMap<u32, Stream>,
    records: &mut Vec<Record>,
) {
    if time > *due {
        for stream in streams.values_mut() {
            stream.report_cpu(*due, false, records);
        }
        *due += (time - *due).div_ceil(CPU_PERIOD_NS) * CPU_PERIOD_NS;
    }
}

/// The stream that takes `delivery`. If its probe is in a second file of its runtime (see
/// [`Plan::serves_main_file`]), this returns the stream of the main file, together with the second
/// file's plan.
fn receiver<'a>(
    streams: &'a mut BTreeMap<u32, Stream>,
    delivery: &Delivery,
) -> Option<(&'a mut Stream, Option<Arc<Plan>>)> {
    let attachment = delivery.cookie().attachment;
    let own = streams.get(&attachment).filter(|own| delivery.time() >= own.live_since())?;
    let Source { process, runtime, plan, .. } = own.source();
    if !plan.serves_main_file {
        return Some((streams.get_mut(&attachment)?, None));
    }
    let (pid, language, plan) = (process.pid(), runtime.language(), plan.clone());
    let main = streams.values_mut().rfind(|stream| {
        let source = stream.source();
        (source.process.pid(), source.runtime.language()) == (pid, language)
            && !source.plan.serves_main_file
    })?;
    Some((main, Some(plan)))
}
