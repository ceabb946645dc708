//! The records of time that an application lost outside the collections that its runtime logs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Bottleneck, Stack, Text};

/// Who stood still. Pauses and stalls of the whole process never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Process,
    Thread,
}

/// The stalls that ugc knows. A record holds only the name, so that a later ugc may add to them.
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

/// The `stall` record.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub pid: u32,
    pub tid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub name: Text,
    pub description: Text,
    pub scope: Scope,
    /// Whether the collector is the cause.
    pub gc: bool,
    /// The name of the thread that waited, or whose stack it has.
    pub thread: Option<String>,
    pub reason: Option<String>,
    /// This and the next four fields mean the same as in a `gc` record.
    pub explicit: Option<bool>,
    pub at: Option<String>,
    pub caller_tid: Option<u32>,
    pub stack: Option<Stack>,
    pub stack_truncated: Option<bool>,
    /// This and the remaining fields are the facts of `--why`, as in a `gc` record.
    pub cpu_ns: Option<u64>,
    pub runqueue_ns: Option<u64>,
    pub throttled_ns: Option<u64>,
    pub blocked_ns: Option<u64>,
    pub major_faults: Option<u64>,
    pub bottleneck: Option<Bottleneck>,
}

/// The `ongoing` record: a pause or stall that has not ended, and how long it has lasted so far.
/// The record of its end covers the same time again, so the two must not be added up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ongoing {
    pub pid: u32,
    pub tid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub description: Text,
    pub scope: Scope,
    pub gc: bool,
}

impl StallKind {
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

impl Stall {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

impl Ongoing {
    /// A record is first made at this age, and is repeated this often.
    pub const PERIOD_NS: u64 = 1_000_000_000;

    pub fn seen_at(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}
