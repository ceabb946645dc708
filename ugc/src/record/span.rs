//! The record of a stretch of time in one process: a collection, a stall, or either of those that
//! has not ended. A pairing makes it, the trace adds its process, and the outputs read it.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use ugc_common::Sample;

use super::{
    facts::Facts,
    totals::{Sequel, Totals},
    values::{Heap, Text},
};
use crate::sys::text::word;

/// What a span is. In JSON this is the record's `type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    /// A pause, or collector work during which the program ran on.
    #[default]
    Collection,
    /// Time that the program lost outside the collections that its runtime logs.
    Stall,
    /// A pause or stall that has not ended, and how long it has lasted so far. The span that is
    /// recorded at its end covers the same time again, so the two must not be added up.
    Ongoing,
    /// Collector work during which the program ran on, where that was not asked for. It is kept
    /// only for the heap's sizes, and is no row and counts as no collection.
    Cycle,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Span {
    pub class: Class,
    pub pid: u32,
    pub tid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// Whether all threads that use its heap stood still. See [`Self::stops_process`].
    pub pause: bool,
    /// Whether the collector is the cause. This is true for every collection.
    pub gc: bool,
    /// The runtime's word for a collection, or the name of a [`StallKind`]. Empty while ongoing.
    pub name: Text,
    pub description: Text,
    pub facts: Facts,
    /// Only in a [`Record::Totals`](super::Record::Totals), whose duration and facts are sums.
    pub totals: Option<Box<Totals>>,
    /// Only in a thinned recording, where the span before it may have no record.
    pub sequel: Option<Sequel>,
    /// This is not in JSON. A replay asks the runtime for it.
    pub heap: Heap,
    /// This is not in JSON. The trace works out CPU time and the facts of `--why` from it.
    pub samples: Option<Box<Samples>>,
}

/// The scheduler's counters at both ends of a span.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Samples {
    pub begin: Sample,
    pub end: Sample,
    pub same_thread: bool,
    pub timed: Option<TimedWork>,
}

/// What a runtime has counted of a cycle's concurrent work, which lies between two samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimedWork {
    /// The sum over the threads that did it. It includes their waits for a CPU.
    pub elapsed_ns: u64,
    /// The bytes that the program allocated meanwhile, and since the cycle before.
    pub allocated: u64,
    pub allocated_before: u64,
}

/// Who stood still. Pauses and stalls of the whole process never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Process,
    Thread,
}

/// The stalls that ugc knows. A span holds only the name, so that a later ugc may add to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallKind {
    /// The time taken to stop the threads for a pause.
    Safepoint,
    /// The rest of a stop that holds a pause, or a collector's stop that collected nothing.
    Operation,
    /// A thread's wait for memory.
    Allocation,
    /// A thread's wait for JNI critical sections.
    GcLocker,
    /// A pause or stall of which only a part was seen.
    Partial,
    /// A stop of the world that is not the collector's.
    Stop,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Collection, Self::Stall, Self::Ongoing, Self::Cycle];

    pub fn name(self) -> &'static str {
        match self {
            Self::Collection => "gc",
            Self::Stall => "stall",
            Self::Ongoing => "ongoing",
            Self::Cycle => "cycle",
        }
    }

    /// The `type` of the totals of several.
    pub fn name_of_totals(self) -> Option<&'static str> {
        match self {
            Self::Collection => Some("gc-totals"),
            Self::Stall => Some("stall-totals"),
            Self::Ongoing => None,
            Self::Cycle => Some("cycle-totals"),
        }
    }
}

impl StallKind {
    const ALL: [Self; 6] = [
        Self::Safepoint,
        Self::Operation,
        Self::Allocation,
        Self::GcLocker,
        Self::Partial,
        Self::Stop,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Safepoint => "safepoint",
            Self::Operation => "operation",
            Self::Allocation => "allocation",
            Self::GcLocker => "gc-locker",
            Self::Partial => "partial",
            Self::Stop => "stop",
        }
    }
}

impl Span {
    /// An ongoing span is first recorded at this age, and then again this often.
    pub const ONGOING_PERIOD_NS: u64 = 1_000_000_000;

    pub fn with(self, facts: Facts) -> Self {
        Self { facts, ..self }
    }

    /// For an ongoing span, this is when it was last seen.
    pub fn end_ns(&self) -> u64 {
        match &self.totals {
            Some(totals) => totals.end_ns.max(self.start_ns),
            None => self.start_ns.saturating_add(self.duration_ns),
        }
    }

    /// How many spans it stands for.
    pub fn count(&self) -> u64 {
        self.totals.as_ref().map_or(1, |totals| totals.count.max(1).into())
    }

    pub fn longest_ns(&self) -> u64 {
        self.totals.as_ref().map_or(self.duration_ns, |totals| totals.max_ns)
    }

    /// Whether it is totals of a stretch that is too long to be taken for one moment.
    pub fn is_coarse(&self) -> bool {
        self.totals.is_some() && self.end_ns() - self.start_ns > 1_000_000_000
    }

    /// Each length among the spans that it stands for, and how many had it.
    pub fn durations(&self) -> impl Iterator<Item = (u64, u64)> {
        let own = self.totals.is_none().then_some((self.duration_ns, 1));
        own.into_iter().chain(self.totals.iter().flat_map(|totals| totals.durations()))
    }

    /// Its duration, and the time to reach its safepoint if that is known.
    pub fn stall_ns(&self) -> u64 {
        self.duration_ns.saturating_add(self.facts.safepoint_ns.unwrap_or(0))
    }

    pub fn is_collection(&self) -> bool {
        self.class == Class::Collection
    }

    pub fn is_stall(&self) -> bool {
        self.class == Class::Stall
    }

    pub fn has_ended(&self) -> bool {
        self.class != Class::Ongoing
    }

    /// Whether the whole process stood still. Where each thread has a heap of its own, a pause stops
    /// only that thread, and the first one stands for the process.
    pub fn stops_process(&self) -> bool {
        self.pause && !self.is_in_side_heap()
    }

    /// Whether its heap belongs to one thread, which is not the first of its process.
    pub fn is_in_side_heap(&self) -> bool {
        matches!(self.heap, Heap::OfThread(tid) if tid != self.pid)
    }

    /// Whether it is a collection that stopped the program, or the thread that owns its heap.
    pub fn is_pause(&self) -> bool {
        self.is_collection() && self.pause
    }

    /// Whether it is a stall in which the other threads ran on.
    pub fn is_thread_stall(&self) -> bool {
        self.is_stall() && !self.pause
    }

    /// Whether the process, or one of its threads, stood still.
    pub fn blocks_program(&self) -> bool {
        self.pause || matches!(self.class, Class::Stall | Class::Ongoing)
    }

    /// Whether it is work that only `--concurrent` shows. A span from `--phase` does not block the
    /// program either, but is always shown.
    pub fn is_concurrent_work(&self) -> bool {
        !self.blocks_program() && self.facts.next_phase.is_none()
    }

    /// Whether it is a collection that the program asked for, or a stall that belongs to one.
    pub fn is_explicit(&self) -> bool {
        self.facts.explicit == Some(true)
    }

    /// Who stood still, in a span that blocks the program.
    pub fn scope(&self) -> Scope {
        if self.stops_process() { Scope::Process } else { Scope::Thread }
    }

    /// `None` unless it is a stall, and of a kind that this ugc knows.
    pub fn stall_kind(&self) -> Option<StallKind> {
        StallKind::ALL.into_iter().find(|kind| self.is_stall() && self.name == kind.name())
    }

    /// Its description, followed for a stall of one thread by that thread's name.
    pub fn full_description(&self) -> Cow<'_, str> {
        match &self.facts.thread {
            Some(thread) if self.is_thread_stall() => {
                format!("{} thread={}", self.description, word(thread)).into()
            }
            _ => Cow::Borrowed(&self.description),
        }
    }
}
