//! Keeps what a process did in its last minute, for when it runs out of memory.

use std::collections::VecDeque;

use crate::{
    analysis::{memory::ProcessMemory, sums::add},
    record::{Exhaustion, ExitCause, SharedMemory, Span},
};

const SECOND: u64 = 1_000_000_000;
/// How many seconds of evidence a finding has.
const LAST_SECONDS: u64 = 60;

/// Follows one process.
#[derive(Default)]
pub struct Witness {
    /// Each recent second that had a pause: its number, its pauses and their length.
    seconds: VecDeque<[u64; 3]>,
    /// When the last pause ended that is known only from totals of over a second.
    thinned_until_ns: u64,
    seen: OutOfMemory,
}

/// What has happened in one period.
#[derive(Default)]
pub struct OutOfMemory {
    /// The first error, and how many there were.
    pub exhausted: Option<(String, LastMinute, u64)>,
    pub died_of_it: bool,
    pub killed: Option<(LastMinute, Option<SharedMemory>)>,
}

pub struct LastMinute {
    pub end_ns: u64,
    pub length_ns: u64,
    /// The number of pauses and their time, unless a history has thinned them.
    pub pauses: Option<[u64; 2]>,
    /// Of each part: its name, its size at the start, and its highest since.
    pub parts: Vec<(&'static str, [u64; 2])>,
}

impl Witness {
    pub fn add_pause(&mut self, pause: &Span) {
        if pause.is_coarse() {
            self.thinned_until_ns = pause.end_ns();
        }
        let number = pause.end_ns() / SECOND;
        if self.seconds.back().is_none_or(|last| last[0] < number) {
            self.seconds.retain(|second| second[0] + LAST_SECONDS > number);
            self.seconds.push_back([number, 0, 0]);
        }
        if let Some([_, pauses, paused_ns]) = self.seconds.back_mut() {
            *pauses += pause.count();
            add(paused_ns, pause.duration_ns);
        }
    }

    /// `traced_since` is when ugc attached.
    pub fn add_exhaustion(&mut self, it: &Exhaustion, memory: &ProcessMemory, traced_since: u64) {
        match &mut self.seen.exhausted {
            Some((.., times)) => *times += 1,
            None => {
                let last = self.last_minute(traced_since, it.time_ns, memory);
                self.seen.exhausted = Some((it.error.clone(), last, 1));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.seen.exhausted.is_none()
    }

    /// Returns what has happened until `end_ns`, and starts the next period.
    pub fn close(
        &mut self,
        cause: Option<ExitCause>,
        memory: &ProcessMemory,
        [traced_since, end_ns]: [u64; 2],
    ) -> OutOfMemory {
        let killed = (cause == Some(ExitCause::OomKilled))
            .then(|| (self.last_minute(traced_since, end_ns, memory), memory.shared()));
        let died_of_it = cause == Some(ExitCause::HeapExhausted);
        OutOfMemory { killed, died_of_it, ..std::mem::take(&mut self.seen) }
    }

    fn last_minute(&self, traced_since: u64, end_ns: u64, memory: &ProcessMemory) -> LastMinute {
        let first_second = (end_ns / SECOND + 1).saturating_sub(LAST_SECONDS);
        let start_ns = traced_since.max(first_second * SECOND);
        let recent = self.seconds.iter().filter(|second| second[0] >= first_second);
        let sum =
            |n| recent.clone().map(|second: &[u64; 3]| second[n]).fold(0, u64::saturating_add);
        let pauses = (self.thinned_until_ns <= start_ns).then(|| [1, 2].map(sum));
        let outlook = memory.outlook(end_ns);
        let sizes = outlook
            .main_parts()
            .into_iter()
            .filter_map(|part| Some((part.name(), memory.since(part.source, start_ns)?)));
        let length_ns = end_ns.saturating_sub(start_ns);
        LastMinute { end_ns, length_ns, pauses, parts: sizes.collect() }
    }
}
