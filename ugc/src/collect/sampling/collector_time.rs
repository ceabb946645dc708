//! All the CPU time of one collector: that of its pauses and stalls, and of its work beside the
//! program, which each kind of [`Concurrency`] shows in its own way.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::{running_total::RunningTotal, shared::SharedWorkers, timed::TimedCycles, usage::Usage};
use crate::{
    probe::{Concurrency, Workers},
    process::Process,
    record::{Samples, Span},
};

/// A thread beyond these starts afresh, which loses what workers did before its next pause.
const MAX_HEAPS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

pub struct CollectorTime {
    workers: Workers,
    /// What is known only from samples.
    sampled_ns: u64,
    /// What dedicated workers have used. Listings of the threads correct this.
    of_workers: RunningTotal,
    by_thread: LruCache<u32, SharedWorkers>,
    cycles: TimedCycles,
    latest: Option<ProbedThread>,
    is_whole: bool,
}

/// The thread of the latest span.
#[derive(Clone, Copy)]
struct ProbedThread {
    tid: u32,
    is_dedicated: bool,
    /// The end of that span. An outer span must not count the same time again.
    counted_until: u64,
}

impl CollectorTime {
    pub fn new(workers: Option<Workers>) -> Self {
        Self {
            workers: workers.unwrap_or(Workers::ANY),
            sampled_ns: 0,
            of_workers: RunningTotal::default(),
            by_thread: LruCache::sparse(MAX_HEAPS),
            cycles: TimedCycles::default(),
            latest: None,
            is_whole: true,
        }
    }

    /// `None` if some of it could not be measured.
    pub fn total_ns(&self) -> Option<u64> {
        self.is_whole.then_some(self.sampled_ns + self.of_workers.sum_ns)
    }

    pub fn note_unmeasured(&mut self) {
        self.is_whole = false;
    }

    /// Takes what the dedicated workers had used at `time`.
    pub fn correct(&mut self, used_ns: u64, time: u64) {
        self.of_workers.correct(used_ns, time);
    }

    /// Takes a cycle whose work the runtime should have timed.
    pub fn add_cycle(&mut self, samples: &Samples) {
        match samples.timed {
            Some(work) => self.sampled_ns += self.cycles.add(samples, work),
            None => self.note_unmeasured(),
        }
    }

    /// Takes a pause or stall of the collector's.
    pub fn add(&mut self, span: &Span, samples: &Samples, usage: &Usage, process: &Process) {
        let earlier = self.latest.filter(|thread| thread.tid == span.tid);
        let is_dedicated =
            earlier.map_or_else(|| self.is_dedicated(span, process), |it| it.is_dedicated);
        let since = span.start_ns.max(earlier.map_or(0, |it| it.counted_until));
        let own_ns = usage.own.map_or(0, |own| own.cpu).min(span.end_ns().saturating_sub(since));
        self.latest =
            Some(ProbedThread { tid: span.tid, is_dedicated, counted_until: span.end_ns() });
        match self.workers.concurrency {
            // The other threads run on, for the program too.
            _ if !span.pause => self.sampled_ns += own_ns,
            // What workers do in a pause is timed with the rest. Other threads only come to a stop.
            Concurrency::Timed => self.sampled_ns += own_ns,
            Concurrency::Shared => {
                let shared = self.by_thread.get_or_insert_mut(span.tid, SharedWorkers::default);
                self.sampled_ns += own_ns + shared.add(span, samples);
            }
            _ if is_dedicated => self.of_workers.add(span, own_ns + usage.workers.cpu),
            _ => {
                self.sampled_ns += own_ns;
                self.of_workers.add(span, usage.workers.cpu);
            }
        }
    }

    fn is_dedicated(&self, pause: &Span, process: &Process) -> bool {
        let name = || process.name_of_live_thread(pause.tid);
        pause.pause
            && self.workers.has_dedicated()
            && name().is_some_and(|name| self.workers.is_dedicated(name.as_bytes()))
    }
}
