//! Which limit a process is nearest to, and when a leak will reach it.

use super::{
    outlook::{Forecast, Outlook, RateSince},
    reading::Source,
    shape::{Rise, SECOND},
    trend::Growth,
};
use crate::{
    record::{Heap, Limit, Record, SharedMemory},
    tuning::MemoryMeanings,
};

/// No leak is quite steady, so each end of a range allows for this factor in its rate.
const MARGIN: f64 = 1.15;
/// The kernel cannot take back quite all of the cache, since programs run from it.
const UNRECLAIMABLE_SHARE: f64 = 0.02;
const FULL_SHARE: f64 = 0.95;
/// How old a reading of a cgroup may be.
const STALE_SECONDS: f64 = 2.0;

#[derive(Default)]
pub struct Limits {
    pid: u32,
    /// The heap's limit, and the least and the most live bytes with which it may be reached.
    heap: Option<(u64, [u64; 2])>,
    metaspace_bytes: Option<u64>,
    pub shared: Option<SharedMemory>,
    /// Above this size, garbage in its heap can hide a leak.
    pub hiding_bytes: Option<u64>,
}

impl Limits {
    pub fn note(&mut self, record: &Record, meanings: &MemoryMeanings) {
        match record {
            Record::Process(process) | Record::Reconfigured(process) => {
                let config = &process.config;
                self.pid = process.pid;
                self.heap =
                    config.heap_limit_bytes.map(|it| (it, (meanings.full_heap)(config, it)));
                self.hiding_bytes =
                    config.heap_limit_bytes.filter(|_| meanings.is_untidy(config)).map(|it| it / 2);
                self.metaspace_bytes = meanings.metaspace_setting.and_then(|it| config.number(it));
            }
            Record::Memory(memory) => self.shared = memory.shared,
            _ => {}
        }
    }

    /// Whether a part of this size has next to no room left.
    pub fn is_full(&self, source: Source, bytes: u64) -> bool {
        let of_heap = self.heap.filter(|_| source.is_heap()).map(|(_, [_, most])| (bytes, most));
        let shared = self.shared.map(|it| (it.limit_used_bytes, it.limit_bytes));
        of_heap
            .into_iter()
            .chain(shared)
            .any(|(used, limit)| used as f64 >= limit as f64 * FULL_SHARE)
    }

    pub fn forecast(&self, outlook: &Outlook, now_ns: u64, rates: RateSince) -> Option<Forecast> {
        let Some(leak) = outlook.suspect else { return self.nearest(outlook) };
        let own = outlook.parts.iter().filter(|part| part.leak().is_some()).chain([&leak]);
        let own = own.filter_map(|part| self.own(part, now_ns));
        let all = Vec::from_iter(own.chain(self.shared(outlook, &leak, rates)));
        let end = |n: usize| all.iter().map(|(.., seconds)| seconds[n]).reduce(f64::min);
        let middle = |it: &&(_, _, [f64; 2])| it.2[0] * it.2[1];
        let &(limit, limit_bytes, _) = all.iter().min_by(|a, b| middle(a).total_cmp(&middle(b)))?;
        Some(Forecast { limit, limit_bytes, seconds: Some([end(0)?, end(1)?]) })
    }

    /// The one that leaves the least room.
    fn nearest(&self, outlook: &Outlook) -> Option<Forecast> {
        let live = outlook.heap().map_or(0, |heap| heap.last.bytes);
        let heap = self.heap.map(|(bytes, _)| (bytes.saturating_sub(live), Limit::Heap, bytes));
        let shared = self.shared.map(|it| (it.free_bytes(), it.limit, it.limit_bytes));
        let (_, limit, limit_bytes) = heap.into_iter().chain(shared).min_by_key(|it| it.0)?;
        Some(Forecast { limit, limit_bytes, seconds: None })
    }

    /// When a leaking `part` reaches the runtime's own limit for it.
    fn own(&self, part: &Growth, now_ns: u64) -> Option<(Limit, u64, [f64; 2])> {
        let rise = part.rise()?;
        let (limit, (limit_bytes, full)) = match part.source {
            // The limit that is known is that of the first thread's heap.
            Source::LiveHeap(Heap::OfThread(tid)) if tid != self.pid => return None,
            Source::LiveHeap(_) | Source::HeapInUse => (Limit::Heap, self.heap?),
            Source::Metaspace => {
                (Limit::Metaspace, self.metaspace_bytes.map(|it| (it, [it / 10 * 8, it]))?)
            }
            _ => return None,
        };
        let age = now_ns.saturating_sub(rise.to.time_ns) as f64 / SECOND as f64;
        let seconds = |full: u64, rate: f64| {
            (full.saturating_sub(rise.to.bytes) as f64 / rate - age).max(0.0)
        };
        let [slow, fast] = rates(part)?;
        Some((limit, limit_bytes, [seconds(full[0], fast), seconds(full[1], slow)]))
    }

    /// A cgroup fills at the rate of all its processes. That is faster than a leak where the heap
    /// keeps room in proportion, and slower while the leak fills room that the heap already has.
    fn shared(
        &self,
        outlook: &Outlook,
        leak: &Growth,
        rate_since: RateSince,
    ) -> Option<(Limit, u64, [f64; 2])> {
        let (shared, [slow, fast]) = (self.shared?, rates(leak)?);
        let Rise { from, to, .. } = leak.rise()?;
        let [of_all, lately] = [from.time_ns, from.time_ns.midpoint(to.time_ns)]
            .map(|time_ns| rate_since(Source::Shared, time_ns).unwrap_or(0.0));
        let free = shared.free_bytes() as f64;
        let outside = outlook.part(Source::Outside).map_or(0, |it| it.last.bytes);
        let room = match outlook.whole().filter(|_| leak.source.is_heap()) {
            Some(whole) => whole.last.bytes.saturating_sub(outside).saturating_sub(leak.last.bytes),
            None => 0,
        };
        let usable = free - shared.limit_bytes as f64 * UNRECLAIMABLE_SHARE;
        let earliest = (usable / fast.max(of_all.max(lately) * MARGIN) - STALE_SECONDS).max(0.0);
        let latest = (free + room as f64) / slow.max(of_all.min(lately) / MARGIN / MARGIN);
        Some((shared.limit, shared.limit_bytes, [earliest, latest]))
    }
}

/// The least and the most bytes a second at which a leak may go on.
fn rates(part: &Growth) -> Option<[f64; 2]> {
    let rise = part.rise()?;
    let (whole, lately) = (rise.bytes_per_second, rise.lately_bytes_per_second);
    Some([whole.min(lately) / MARGIN, whole.max(lately) * MARGIN])
}
