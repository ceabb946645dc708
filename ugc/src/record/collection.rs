//! The `gc` record.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Text;

/// Which of a process's heaps a collection worked on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heap {
    /// The one heap that all threads share.
    #[default]
    Shared,
    OfThread(u32),
}

macro_rules! facts {
    ($($(#[doc = $doc:literal])* $(#[serde $serde:tt])? $name:ident: $outer:ident<$inner:ty>,)*) => {
        /// What a pairing has learnt about a span, beyond its times and its name.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Facts {
            $($(#[doc = $doc])* pub $name: $outer<$inner>,)*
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

            /// Not part of the schema: a replay asks the runtime for it.
            #[serde(skip)]
            pub heap: Heap,
            $($(#[doc = $doc])* $(#[serde $serde])? pub $name: $outer<$inner>,)*
        }

        impl Collection {
            pub fn with(self, facts: Facts) -> Self {
                Self { $($name: facts.$name,)* ..self }
            }
        }
    };
}

facts! {
    /// For a span from `--phase`, the one that follows it.
    next_phase: Option<String>,
    kind: Option<Kind>,
    generation: Option<u32>,
    reason: Option<String>,
    cycle: Option<u64>,
    collected_objects: Option<u64>,
    heap_before_bytes: Option<u64>,
    heap_after_bytes: Option<u64>,
    /// All the memory that the heap had taken from the system, before the collection.
    total_bytes: Option<u64>,
    total_after_bytes: Option<u64>,
    nursery_bytes: Option<u64>,
    nursery_used_bytes: Option<u64>,
    promoted_bytes: Option<u64>,
    promotion_rate: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pools: Vec<Pool>,

    cpu_ns: Option<u64>,
    runqueue_ns: Option<u64>,
    throttled_ns: Option<u64>,
    blocked_ns: Option<u64>,
    major_faults: Option<u64>,
    safepoint_ns: Option<u64>,
    bottleneck: Option<Bottleneck>,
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
}

impl Facts {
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
