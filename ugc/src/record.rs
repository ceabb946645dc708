//! What ugc reports. Every output is a function of these records, and as JSON Lines they are also
//! the recording that `--replay` reads, so their fields are a contract: see docs/output.md.

use std::{borrow::Cow, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use ugc_common::Sample;

/// Raised only by a change that an older ugc would misread.
pub const SCHEMA: u64 = 1;

pub type Text = Cow<'static, str>;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "nearly every record is the large one")]
pub enum Record {
    Start(Start),
    Process(Process),
    Gc(Collection),
    Lost(Lost),
    Usage(Usage),
    Exit(Usage),
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub schema: u64,
    pub ugc_version: Option<String>,
    /// The moment from which all other times count.
    pub time: Option<Timestamp>,
    /// Whether the trace was of several processes, or could become so.
    pub wide: Option<bool>,
}

/// One runtime in one process.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub route: Option<Text>,
    pub version: Option<String>,
    pub container: Option<String>,
    pub ns_pid: Option<u32>,
    /// When it was attached, and the CPU time that it had used by then.
    pub time_ns: Option<u64>,
    pub cpu_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lost {
    pub count: u64,
}

/// The CPU time that a process had used at some moment.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub pid: u32,
    pub time_ns: Option<u64>,
    pub cpu_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Minor,
    Major,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bottleneck {
    GcWork,
    CpuContention,
    CpuThrottled,
    Blocked,
    PageFaults,
    Safepoint,
}

/// A pause, or a concurrent span. A fact that is not known is `None`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collection {
    pub pid: u32,
    pub tid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub pause: bool,
    pub name: Text,
    pub description: Text,

    /// For a span from `--phase`, the one that follows it.
    pub next_phase: Option<String>,
    pub kind: Option<Kind>,
    pub generation: Option<u32>,
    pub reason: Option<String>,
    pub cycle: Option<u64>,
    pub collected_objects: Option<u64>,
    pub heap_before_bytes: Option<u64>,
    pub heap_after_bytes: Option<u64>,
    /// All the memory that the heap had taken from the system, before the collection.
    pub total_bytes: Option<u64>,
    pub total_after_bytes: Option<u64>,
    pub nursery_bytes: Option<u64>,
    pub nursery_used_bytes: Option<u64>,
    pub promoted_bytes: Option<u64>,
    pub promotion_rate: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Pool>,

    pub cpu_ns: Option<u64>,
    pub runqueue_ns: Option<u64>,
    pub throttled_ns: Option<u64>,
    pub blocked_ns: Option<u64>,
    pub major_faults: Option<u64>,
    pub safepoint_ns: Option<u64>,
    pub bottleneck: Option<Bottleneck>,

    /// The scheduler's totals at both ends, from which the fields above are worked out.
    #[serde(skip)]
    pub samples: Option<Box<Samples>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Samples {
    pub begin: Sample,
    pub end: Sample,
    pub same_thread: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub name: String,
    pub used_before_bytes: u64,
    pub used_after_bytes: u64,
    pub committed_before_bytes: Option<u64>,
    pub committed_bytes: Option<u64>,
    pub max_before_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub pid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub start_ns: u64,
    pub elapsed_ns: u64,
    pub cpu_ns: Option<u64>,
    pub init_cpu_ns: Option<u64>,
    pub gc_ns: u64,
    pub gc_cpu_ns: Option<u64>,
    pub gc_fraction: Option<f64>,
    pub gc_cpu_fraction: Option<f64>,
    /// Hits lost in this time, from any process.
    pub lost_hits: u64,

    pub allocated_bytes: Option<u64>,
    pub collected_bytes: Option<u64>,
    pub promoted_bytes: Option<u64>,
    pub max_heap_bytes: Option<u64>,
    pub max_slop_bytes: Option<u64>,
    pub peak_total_bytes: Option<u64>,
    pub allocated_bytes_per_second: Option<u64>,

    pub kinds: Vec<KindSummary>,
    pub transitions: Vec<Transition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bottlenecks: Vec<BottleneckSummary>,
    pub histogram: Option<Vec<Bucket>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct KindSummary {
    pub name: String,
    pub pause: bool,
    pub count: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub mean_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    pub cpu_ns: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Transition {
    pub from: String,
    pub to: String,
    pub count: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct PoolSummary {
    pub name: String,
    pub peak_used_bytes: u64,
    pub last_used_bytes: u64,
    pub committed_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    /// Used after the last collection, over the maximum, or over the committed size without one.
    pub utilisation: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BottleneckSummary {
    pub name: Bottleneck,
    pub count: u64,
    pub total_ns: u64,
}

/// The pauses of at least `from_ns` and less than `to_ns`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bucket {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

impl Record {
    /// Its time: for a collection, that of its begin.
    pub fn time_mut(&mut self) -> Option<&mut u64> {
        match self {
            Self::Gc(collection) => Some(&mut collection.start_ns),
            Self::Process(Process { time_ns, .. }) => time_ns.as_mut(),
            Self::Usage(usage) | Self::Exit(usage) => usage.time_ns.as_mut(),
            Self::Start(_) | Self::Lost(_) => None,
        }
    }

    /// When it became known: for a collection, at its end.
    pub fn known_at(&self) -> Option<u64> {
        match self {
            Self::Gc(collection) => Some(collection.end_ns()),
            Self::Process(process) => process.time_ns,
            Self::Usage(usage) | Self::Exit(usage) => usage.time_ns,
            Self::Start(_) | Self::Lost(_) => None,
        }
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Minor => "minor",
            Self::Major => "major",
        }
    }
}

impl Bottleneck {
    pub fn name(self) -> &'static str {
        match self {
            Self::GcWork => "gc-work",
            Self::CpuContention => "cpu-contention",
            Self::CpuThrottled => "cpu-throttled",
            Self::Blocked => "blocked",
            Self::PageFaults => "page-faults",
            Self::Safepoint => "safepoint",
        }
    }
}

impl Collection {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    /// Whether only `--concurrent` shows it.
    pub fn is_concurrent(&self) -> bool {
        !self.pause && self.next_phase.is_none()
    }

    /// How long the program stood still, as far as that is known.
    pub fn stall_ns(&self) -> u64 {
        self.duration_ns.saturating_add(self.safepoint_ns.unwrap_or(0))
    }

    /// For a heap of two generations.
    pub fn set_kind(&mut self, kind: Option<Kind>) {
        self.kind = kind;
        self.generation = kind.map(|kind| u32::from(kind == Kind::Major));
    }

    /// Sets what was promoted out of `nursery_used_bytes`, and the rate where it is a share of that.
    pub fn set_promoted(&mut self, bytes: Option<u64>) {
        self.promoted_bytes = bytes;
        let rate =
            bytes.zip(self.nursery_used_bytes).map(|(bytes, used)| bytes as f64 / used as f64);
        self.promotion_rate = rate.filter(|rate| (0.0..=1.0).contains(rate));
    }
}
