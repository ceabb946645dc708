//! The time that one process has lost since the attach. Summaries, metrics and `--top` share it.
//!
//! A long pause is reported several times: by an `ongoing` record each second, and by the record of
//! its end. Here each moment of it counts once, and as soon as it is known.

use std::collections::BTreeMap;

use super::coverage::Coverage;
use crate::record::{Record, Scope, Span};

/// Bounds memory. No runtime has this many threads in a stall of over a second.
const MAX_ONGOING: usize = 1024;
/// A pause whose `ongoing` record is not repeated within this time is no longer known to go on.
const LAPSE_NS: u64 = Span::ONGOING_PERIOD_NS * 3 / 2;

/// A stretch of time in which a process, or one of its threads, stood still.
#[derive(Clone, Copy)]
pub struct Standstill {
    pub tid: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub scope: Scope,
    pub has_ended: bool,
}

#[derive(Default)]
pub struct LostTime {
    stopped: Coverage,
    thread_stalled_ns: u64,
    /// The pauses and stalls that have not ended, by thread id.
    ongoing: BTreeMap<u32, Standstill>,
}

impl Standstill {
    /// The standstill that `record` reports, if it is a pause, a stall or an `ongoing` record.
    pub fn of(record: &Record) -> Option<Self> {
        let Record::Span(span) = record else { return None };
        span.blocks_program().then(|| Self {
            tid: span.tid,
            start_ns: span.start_ns,
            end_ns: span.end_ns(),
            scope: span.scope(),
            has_ended: span.has_ended(),
        })
    }
}

impl LostTime {
    /// Takes a record of this process.
    pub fn add(&mut self, record: &Record) {
        if let Some(collection) = record.collection() {
            self.add_thread_stall(collection.facts.assist_ns.unwrap_or(0));
        }
        let Some(new) = Standstill::of(record) else { return };
        let earlier = self.ongoing.remove(&new.tid);
        match new.scope {
            Scope::Process => self.stopped.add(new.start_ns, new.end_ns, 0),
            Scope::Thread => {
                let counted_until = earlier.map_or(0, |earlier| earlier.end_ns).max(new.start_ns);
                self.add_thread_stall(new.end_ns.saturating_sub(counted_until));
            }
        }
        if !new.has_ended && self.ongoing.len() < MAX_ONGOING {
            self.ongoing.insert(new.tid, new);
        }
    }

    fn add_thread_stall(&mut self, duration_ns: u64) {
        self.thread_stalled_ns = self.thread_stalled_ns.saturating_add(duration_ns);
    }

    /// The time for which the whole process stood still.
    pub fn stopped_ns(&self) -> u64 {
        self.stopped.time()
    }

    /// The sum of the times for which single threads stood still.
    pub fn thread_stalled_ns(&self) -> u64 {
        self.thread_stalled_ns
    }

    /// How long the process has been in a pause that has not ended.
    pub fn current_pause_ns(&self, now: u64) -> Option<u64> {
        let is_current = |pause: &&Standstill| {
            pause.scope == Scope::Process && now.saturating_sub(pause.end_ns) < LAPSE_NS
        };
        let age = |pause: &Standstill| now.max(pause.end_ns) - pause.start_ns;
        self.ongoing.values().filter(is_current).map(age).max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        probe::{
            Mark,
            span::{Cut, Owner, Unended},
        },
        record::Heap,
    };

    const SECOND: u64 = 1_000_000_000;

    /// The records of a wait that begins at 1 s, and that the trace's end cuts at 4.5 s.
    fn long_wait(scope: Scope) -> Vec<Record> {
        let owner = || Owner { pid: 1, comm: "a".into(), language: "b".into() };
        let begin = Mark { time: SECOND, ..Mark::default() };
        let wait = || Unended { scope, ..begin.unended_pause("c") };
        let end = wait().cut_at(4 * SECOND + SECOND / 2, Cut::TraceEnded);
        let ongoing = (2..=4).map(|second| wait().into_record(owner(), second * SECOND));
        ongoing.chain([end.into_record(owner(), Heap::Shared)]).collect()
    }

    #[test]
    fn each_moment_of_a_long_wait_counts_once() {
        for (scope, total) in [
            (Scope::Process, LostTime::stopped_ns as fn(&LostTime) -> u64),
            (Scope::Thread, LostTime::thread_stalled_ns),
        ] {
            let mut lost = LostTime::default();
            let after = |record: &Record| {
                lost.add(record);
                total(&lost) / (SECOND / 10)
            };
            assert_eq!(long_wait(scope).iter().map(after).collect::<Vec<_>>(), [10, 20, 30, 35]);
        }
    }

    #[test]
    fn a_pause_is_current_until_it_ends_or_is_no_longer_confirmed() {
        let (mut lost, records) = (LostTime::default(), long_wait(Scope::Process));
        lost.add(&records[0]);
        assert_eq!(lost.current_pause_ns(3 * SECOND), Some(2 * SECOND));
        assert_eq!(lost.current_pause_ns(4 * SECOND), None);
        records.iter().for_each(|record| lost.add(record));
        assert_eq!(lost.current_pause_ns(5 * SECOND), None);
    }
}
