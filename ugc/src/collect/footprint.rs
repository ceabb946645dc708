//! Watches how much memory a process holds, and how full the cgroup or host is that it shares.

use crate::{
    process::Process,
    record::{Memory, SharedMemory},
};

const PERIOD_NS: u64 = 1_000_000_000;
/// A neighbour never stands still. For an idle process to get a record, the others must have taken
/// or given back this part of the limit.
const NOTABLE_PART: u64 = 100;

#[derive(Default)]
pub struct Footprint {
    /// The latest reading. The kernel has none once the process has exited.
    rss_bytes: Option<u64>,
    /// These two may block to read, so they come from the process's looks.
    pub heap_bytes: Option<u64>,
    pub shared: Option<SharedMemory>,
    next_sample_ns: u64,
    reported: Option<Memory>,
}

impl Footprint {
    pub fn rss_bytes(&mut self, process: &Process) -> Option<u64> {
        self.rss_bytes = process.resident().map(|it| it.bytes).or(self.rss_bytes);
        self.rss_bytes
    }

    /// Returns a record if one is due, and the sizes have changed since the last.
    pub fn sample(&mut self, process: &Process, now: u64) -> Option<Memory> {
        if now < self.next_sample_ns {
            return None;
        }
        self.next_sample_ns = now + PERIOD_NS;
        let resident = process.resident()?;
        self.rss_bytes = Some(resident.bytes);
        let memory = Memory {
            pid: process.pid(),
            time_ns: now,
            rss_bytes: resident.bytes,
            anonymous_bytes: Some(resident.anonymous_bytes),
            heap_bytes: self.heap_bytes,
            shared: self.shared,
        };
        let is_news = self.reported.is_none_or(|reported| differ(&reported, &memory));
        is_news.then(|| *self.reported.insert(memory))
    }
}

fn differ(old: &Memory, new: &Memory) -> bool {
    let exact = |it: &Memory| {
        (it.rss_bytes, it.anonymous_bytes, it.heap_bytes, it.shared.map(|it| it.limit_bytes))
    };
    let has_moved = |(old, new): (SharedMemory, SharedMemory)| {
        old.limit_used_bytes.abs_diff(new.limit_used_bytes) > new.limit_bytes / NOTABLE_PART
    };
    exact(old) != exact(new) || old.shared.zip(new.shared).is_some_and(has_moved)
}
