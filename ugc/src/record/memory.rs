//! The records of a process's memory, of its running out, and of how the process ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// What a process holds. It is read each second, and recorded only when it has changed.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub pid: u32,
    pub time_ns: u64,
    pub rss_bytes: u64,
    /// The part of that which is neither a mapped file nor shared memory.
    pub anonymous_bytes: Option<u64>,
    /// What is in use in the heap, where the runtime counts that all the time.
    pub heap_bytes: Option<u64>,
    #[serde(flatten)]
    pub shared: Option<SharedMemory>,
}

/// The cgroup above a process, or its host, whichever has the least free.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SharedMemory {
    pub limit: Limit,
    pub limit_bytes: u64,
    /// What all its processes hold that the kernel cannot take back.
    pub limit_used_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Heap,
    Metaspace,
    Cgroup,
    Host,
}

/// A runtime has said that it is out of memory. The program may live on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exhaustion {
    pub pid: u32,
    pub language: Arc<str>,
    pub time_ns: u64,
    /// In the runtime's own words.
    pub error: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExitCause {
    Exited,
    Signal,
    OomKilled,
    HeapExhausted,
    /// The process runs on.
    TraceEnded,
}

impl SharedMemory {
    pub fn free_bytes(&self) -> u64 {
        self.limit_bytes.saturating_sub(self.limit_used_bytes)
    }
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Metaspace => "metaspace",
            Self::Cgroup => "cgroup",
            Self::Host => "host",
        }
    }
}
