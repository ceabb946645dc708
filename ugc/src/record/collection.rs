//! The types inside a `gc` record, and what follows from its fields.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Collection;

/// Which of a process's heaps a collection worked on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heap {
    /// The one heap that all threads share.
    #[default]
    Shared,
    OfThread(u32),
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
    /// The work during a stall that the collector did not cause.
    OtherWork,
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
    pub const OF_PAUSES: [Self; 6] = [
        Self::GcWork,
        Self::CpuContention,
        Self::CpuThrottled,
        Self::Blocked,
        Self::PageFaults,
        Self::Safepoint,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::GcWork => "gc-work",
            Self::CpuContention => "cpu-contention",
            Self::CpuThrottled => "cpu-throttled",
            Self::Blocked => "blocked",
            Self::PageFaults => "page-faults",
            Self::Safepoint => "safepoint",
            Self::OtherWork => "other-work",
        }
    }
}

impl Collection {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    /// Whether the program asked for it, if that is known.
    pub fn was_asked_for(&self) -> Option<bool> {
        self.explicit.or(self.has_explicit_reason)
    }

    /// Whether it is a concurrent span, which only `--concurrent` shows. A span from `--phase` is
    /// not a pause either, but is always shown.
    pub fn is_concurrent(&self) -> bool {
        !self.pause && self.next_phase.is_none()
    }

    /// How long the program stood still: the pause, and the time to reach its safepoint if known.
    pub fn stall_ns(&self) -> u64 {
        self.duration_ns.saturating_add(self.safepoint_ns.unwrap_or(0))
    }
}
