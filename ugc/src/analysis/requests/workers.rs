//! Who could have served a request, and when each of them stood still.
//!
//! A worker is a process, or a thread that has a heap of its own: the pauses of such a thread stop
//! no other.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use super::union::Union;
use crate::{
    analysis::directory::Directory,
    record::{Heap, Record, Span},
};

/// The most services that a warning names.
const MAX_SERVICES: usize = 5;
/// How far a logged time may be from the true one, through rounding or a proxy.
const LOG_ERROR_NS: u64 = 5_000_000;

pub struct Request {
    /// Counts from the recording's start.
    pub time: Range<u64>,
    /// It may have been up to this much later than `time`, as where a log has whole seconds.
    pub slack_ns: u64,
    /// The process that served it, as that process knows itself or as ugc does.
    pub pid: Option<u32>,
}

/// Gathers the times at which a recording's workers stood still.
#[derive(Default)]
pub struct Standstills {
    workers: BTreeMap<(u32, Heap), Worker<Vec<Range<u64>>>>,
    /// The PID of each process, and the one that it has in its own namespace.
    processes: BTreeMap<u32, Option<u32>>,
    parents: BTreeSet<u32>,
    services: BTreeSet<Arc<str>>,
    is_incomplete: bool,
}

#[derive(Default)]
struct Worker<Spans> {
    spans: Spans,
    /// If so, a request may have run on while one of `spans` lasted.
    has_thread_stalls: bool,
}

pub struct Workers {
    workers: Vec<Worker<Union>>,
    /// For each PID that a log may give, the indices of its workers. `None` has them all.
    by_pid: HashMap<Option<u32>, Vec<usize>>,
    are_one_process: bool,
    /// When any of them stood still.
    any: Union,
}

/// Why it is not known which pauses and stalls held up a request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Its worker is known, but not quite its time.
    Time,
    /// Its PID is that of several workers, or of one whose threads stall singly.
    Thread,
    /// The log gives no PID, and the recording has several.
    Process,
    /// Its worker is not in the recording.
    Untraced,
}

/// The workers that could have served a request.
pub struct Candidates<'a> {
    among: &'a Workers,
    indices: &'a [usize],
    pub doubt: Option<Doubt>,
}

impl Request {
    pub fn length(&self) -> u64 {
        self.time.end - self.time.start
    }

    /// From its earliest start to its latest end.
    pub fn reach(&self) -> Range<u64> {
        self.time.start..self.time.end + self.slack_ns
    }

    /// The share of its time that `part_ns` is.
    pub fn share(&self, part_ns: u64) -> f64 {
        part_ns as f64 / self.length().max(1) as f64
    }
}

impl Standstills {
    /// Takes every record, to learn the workers, and whether the recording lacks some collections.
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Start(start) => self.is_incomplete |= start.is_filtered(),
            Record::Untraced(untraced) => self.is_incomplete |= untraced.total > 0,
            Record::Lost(_) | Record::Gap(_) => self.is_incomplete = true,
            Record::Totals(totals) => self.is_incomplete |= totals.blocks_program(),
            Record::Process(process) => {
                self.processes.insert(process.pid, process.ns_pid);
                self.parents.extend(process.ppid);
            }
            // It is a worker even if none of its pauses is added.
            Record::Span(span) if span.blocks_program() => {
                self.workers.entry((span.pid, span.heap)).or_default();
            }
            _ => {}
        }
    }

    /// Takes a pause or stall that may be blamed for a request.
    pub fn add(&mut self, span: &Span, directory: &Directory) {
        let worker = self.workers.entry((span.pid, span.heap)).or_default();
        worker.spans.push(span.start_ns..span.end_ns());
        worker.has_thread_stalls |= !span.pause;
        if self.services.len() < MAX_SERVICES {
            self.services.insert(directory.service(span.pid, &span.comm).name);
        }
    }

    /// The first few of the services that stood still.
    pub fn services(&self) -> &BTreeSet<Arc<str>> {
        &self.services
    }

    pub fn is_incomplete(&self) -> bool {
        self.is_incomplete
    }

    pub fn into_workers(mut self) -> Workers {
        // A process that never paused may still have served requests, unless it is the master.
        let mut pids = BTreeSet::from_iter(self.workers.keys().map(|&(pid, _)| pid));
        for &pid in self.processes.keys() {
            if !self.parents.contains(&pid) && pids.insert(pid) {
                self.workers.insert((pid, Heap::Shared), Worker::default());
            }
        }
        let (mut workers, mut by_pid) = (Vec::new(), HashMap::from([(None, Vec::new())]));
        for ((pid, _), Worker { spans, has_thread_stalls }) in self.workers {
            let ns_pid = self.processes.get(&pid).copied().flatten();
            for logged in BTreeSet::from([None, Some(pid), ns_pid]) {
                by_pid.entry(logged).or_default().push(workers.len());
            }
            workers.push(Worker { spans: Union::of(spans), has_thread_stalls });
        }
        let any = Union::of(workers.iter().flat_map(|worker| worker.spans.spans()).collect());
        Workers { workers, by_pid, are_one_process: pids.len() == 1, any }
    }
}

impl Workers {
    pub fn candidates(&self, request: &Request) -> Candidates<'_> {
        let (indices, doubt) = match self.by_pid.get(&request.pid).map(Vec::as_slice) {
            // The PID may be a proxy's, so any worker may yet explain the request.
            None | Some([]) => (&*self.by_pid[&None], Some(Doubt::Untraced)),
            Some(one @ &[index]) if !self.workers[index].has_thread_stalls => {
                (one, (request.slack_ns > 0).then_some(Doubt::Time))
            }
            Some(its) if request.pid.is_some() || self.are_one_process => {
                (its, Some(Doubt::Thread))
            }
            Some(all) => (all, Some(Doubt::Process)),
        };
        Candidates { among: self, indices, doubt }
    }
}

impl Candidates<'_> {
    /// Whether any of them stood still during `time`.
    pub fn meet(&self, time: &Range<u64>) -> bool {
        self.among.any.overlap(time).is_some()
            && (self.indices.len() == self.among.workers.len()
                || self.workers().any(|worker| worker.spans.overlap(time).is_some()))
    }

    /// The longest that one of them can have stood still, if it served `request`.
    pub fn longest_standstill(&self, request: &Request) -> u64 {
        // A worker cannot finish a request in the middle of a pause.
        let (earliest, latest) = (request.time.end, request.reach().end);
        let end = earliest.saturating_sub(LOG_ERROR_NS)..latest.saturating_add(LOG_ERROR_NS);
        let is_possible = |worker: &Worker<Union>| {
            self.doubt.is_none() || worker.has_thread_stalls || !worker.spans.lasts_through(&end)
        };
        let standstill = |worker: &Worker<Union>| {
            worker
                .spans
                .most_overlap(&request.time, request.slack_ns)
                .filter(|_| is_possible(worker))
        };
        self.workers().filter_map(standstill).max().unwrap_or(0)
    }

    fn workers(&self) -> impl Iterator<Item = &Worker<Union>> {
        self.indices.iter().map(|&index| &self.among.workers[index])
    }
}
