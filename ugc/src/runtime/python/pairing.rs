//! Turns CPython's hits into pauses.

use std::mem;

use super::probes::*;
use crate::{
    probe::{Begun, Cause, Hit, Label, Open, OpenSpans, Pairing, Requests, Span},
    record::{Facts, Kind},
};

const MANUAL: &str = "manual";
const REASONS: [&str; 3] = ["heap", "shutdown", MANUAL];
const NAMES: [&str; 3] = ["gen 0", "gen 1", "gen 2"];

#[derive(Clone, Default)]
pub(super) struct Collections {
    /// Such a build counts generations, but every collection covers the whole heap.
    is_free_threaded: bool,
    requests: Requests,
    /// Whether the last manual collection was during the shutdown.
    was_finalizing: bool,
}

/// A call of the collector, or the part of it between the two USDT probes.
struct Call {
    cause: Cause,
    generation: Option<u64>,
    reason: Option<u64>,
    was_collecting: Option<bool>,
    counts: [Option<u64>; 3],
}

impl Call {
    fn new(hit: &Hit, explicit: Option<bool>) -> Self {
        Self {
            cause: Cause { backtrace: hit.backtrace.clone(), explicit },
            generation: hit.get(GENERATION),
            reason: hit.get(REASON),
            was_collecting: hit.get(IS_COLLECTING),
            counts: COUNTS.map(|count| hit.get(count)),
        }
    }
}

impl Begun for Call {
    /// A call that finds the collector busy returns without collecting, so it is no pause. Only a
    /// rare race in a build without the GIL lets it collect all the same.
    fn label(&self) -> Option<Label> {
        let name = self.generation.and_then(|generation| NAMES.get(generation as usize));
        let description = name.map_or("GC".into(), |name| format!("{name} GC"));
        (self.was_collecting != Some(true)).then(|| description.into())
    }
}

impl Pairing for Collections {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let key = if matches!(role, Role::Start | Role::Done) { hit.thread() } else { hit.call() };
        match role {
            Role::Asked => self.requests.begin(hit.thread(), hit, spans),
            Role::Answered => _ = self.requests.answer(hit.thread(), spans),
            Role::Start | Role::Enter | Role::EnterCounted => {
                let explicit = self.requests.answer(hit.thread(), spans);
                spans.begin_anchored(key, hit, Call::new(hit, explicit));
            }
            Role::Done | Role::Return | Role::ReturnCounted => {
                let Some(open) = spans.end::<Call>(key, hit, "GC") else { return };
                let collection = match role {
                    Role::ReturnCounted => self.end_counted(&open, hit, spans),
                    _ => Some(self.collection(&open, open.generation, hit)),
                };
                spans.report_all(collection);
            }
        }
    }
}

impl Collections {
    pub(super) fn new(is_free_threaded: bool, requests: Requests) -> Self {
        Self { is_free_threaded, requests, was_finalizing: false }
    }

    /// From 3.13: the collection that the call `open` did, or `None` if it was refused. The
    /// generation is the oldest whose count has changed.
    fn end_counted(&mut self, open: &Open<Call>, hit: &Hit, spans: &mut OpenSpans) -> Option<Span> {
        let (was_busy, is_busy) =
            (open.was_collecting != Some(false), hit.get(IS_COLLECTING) != Some(false));
        // Another thread was collecting throughout, so this call was refused. Without the GIL, that
        // thread may have raised the counts meanwhile.
        if was_busy && is_busy && hit.get(COLLECTED) == Some(0) {
            return None;
        }
        let counts = COUNTS.map(|count| hit.get(count));
        let counted =
            (0..counts.len()).rfind(|&g| counts[g].is_some() && counts[g] != open.counts[g]);
        // The incremental collector of 3.14.0 does not count all that it does.
        let asked =
            open.generation.filter(|&generation| generation <= OLDEST_GENERATION && !was_busy);
        let generation = counted.map(|generation| generation as u64).or(asked)?;
        // Other calls that began with the same counts must not claim this collection too. They have
        // collected only if the counts rise again.
        for other in spans.all::<Call>().filter(|other| other.counts == open.counts) {
            other.counts = counts;
        }
        let reason = open.reason.and_then(|reason| REASONS.get(reason as usize));
        let mut span = self.collection(open, Some(generation), hit);
        span.facts.reason = reason.map(|&reason| reason.to_owned());
        span.facts.explicit =
            span.facts.explicit.or(reason.and_then(|it| self.is_explicit(it, hit)));
        Some(span)
    }

    /// Python begins its shutdown with a manual collection of its own. Later ones are the program's
    /// again, from finalizers.
    fn is_explicit(&mut self, reason: &str, end: &Hit) -> Option<bool> {
        if reason != MANUAL {
            return Some(false);
        }
        let is_finalizing = end.get(IS_FINALIZING)?;
        Some(mem::replace(&mut self.was_finalizing, is_finalizing) || !is_finalizing)
    }

    fn collection(&self, open: &Open<Call>, generation: Option<u64>, end: &Hit) -> Span {
        let generation = generation.filter(|&generation| generation <= OLDEST_GENERATION);
        let name = generation.map_or("gen ?", |generation| NAMES[generation as usize]);
        let mut digits = itoa::Buffer::new();
        let objects = end.get(COLLECTED).map_or("?", |objects| digits.format(objects));
        let description = [name, " GC collected ", objects, " objects"].concat();
        let covered = if self.is_free_threaded { Some(OLDEST_GENERATION) } else { generation };
        let facts = Facts {
            kind: covered.map(|g| if g == OLDEST_GENERATION { Kind::Major } else { Kind::Minor }),
            generation: generation.map(|generation| generation as u32),
            collected_objects: end.get(COLLECTED),
            ..Facts::default()
        };
        open.begin.pause_until(&end.mark, name, description).with(facts).caused_by(&open.cause)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{hit, loose_ends, pair, seeded};

    fn state(time: u64, tid: u32, is_collecting: u64, counts: [u64; 3]) -> Hit<'static> {
        let hit = hit(time, tid).with(IS_COLLECTING, is_collecting);
        COUNTS.into_iter().zip(counts).fold(hit, |hit, (field, count)| hit.with(field, count))
    }

    #[test]
    fn a_pause_may_outlast_32_bits_of_nanoseconds() {
        let done = pair(
            Collections::default(),
            [
                (Role::Start, hit(1, 1).with(GENERATION, 2)),
                (Role::Done, hit(5_000_000_001, 1).with(COLLECTED, 7)),
            ],
        );
        assert_eq!(
            (done[0].duration_ns, &*done[0].description),
            (5_000_000_000, "gen 2 GC collected 7 objects")
        );
    }

    #[test]
    fn refused_calls_are_no_collections() {
        let done = pair(
            Collections::default(),
            [
                (Role::EnterCounted, state(10, 1, 0, [5, 1, 0]).with(REASON, 0)),
                (Role::EnterCounted, state(11, 2, 0, [5, 1, 0]).with(REASON, 0)),
                (Role::EnterCounted, state(12, 3, 1, [5, 1, 0]).with(REASON, 0)),
                (Role::ReturnCounted, state(20, 1, 0, [5, 2, 0]).with(COLLECTED, 9)),
                (Role::ReturnCounted, state(21, 2, 0, [5, 2, 0]).with(COLLECTED, 0)),
                (Role::ReturnCounted, state(22, 3, 0, [5, 2, 0]).with(COLLECTED, 0)),
                (Role::EnterCounted, state(30, 1, 0, [5, 2, 0]).with(REASON, 0)),
                (Role::ReturnCounted, state(31, 1, 0, [5, 2, 0]).with(COLLECTED, 0)),
            ],
        );
        let [only] = &done[..] else { panic!("{done:?}") };
        assert_eq!(
            (only.facts.generation, only.duration_ns, only.facts.reason.as_deref()),
            (Some(1), 10, Some("heap"))
        );
    }

    #[test]
    fn a_call_that_begins_as_another_collection_ends_may_yet_collect() {
        let done = pair(
            Collections::default(),
            [
                (Role::EnterCounted, state(10, 1, 0, [5, 1, 0]).with(REASON, 0)),
                (Role::EnterCounted, state(19, 2, 1, [5, 1, 0]).with(REASON, 2)),
                (Role::ReturnCounted, state(20, 1, 0, [5, 2, 0]).with(COLLECTED, 9)),
                (Role::ReturnCounted, state(40, 2, 0, [6, 2, 0]).with(COLLECTED, 0)),
            ],
        );
        assert_eq!(
            done.iter().map(|c| (c.tid, c.facts.generation)).collect::<Vec<_>>(),
            [(1, Some(1)), (2, Some(0))]
        );
    }

    #[test]
    fn a_collection_is_unended_but_a_call_that_it_refuses_is_not() {
        let hits = [
            (Role::ReturnCounted, state(5, 3, 0, [5, 1, 0])),
            (Role::EnterCounted, state(10, 1, 0, [5, 1, 0]).with(GENERATION, 2)),
            (Role::EnterCounted, state(11, 2, 1, [5, 1, 0]).with(GENERATION, 0)),
        ];
        assert_eq!(loose_ends(Collections::default(), hits), ["..5 GC", "10.. gen 2 GC"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Threads take turns at random, and the trace starts and stops anywhere.
        #[test]
        fn every_whole_collection_in_a_window_is_found_and_no_other(
            turns in prop::collection::vec(0..4u32, 0..100),
            skipped in 0..50usize,
        ) {
            let (mut begun, mut hits, mut expected) = ([None; 4], Vec::new(), Vec::new());
            for (time, &tid) in turns.iter().enumerate() {
                let begin = begun[tid as usize].take();
                match begin {
                    None => begun[tid as usize] = Some(time),
                    Some(begin) if begin >= skipped => expected.push((tid, begin as u64, time as u64)),
                    Some(_) => {}
                }
                hits.push((if begin.is_none() { Role::Start } else { Role::Done }, hit(time as u64, tid).with(GENERATION, 0)));
            }
            let done = pair(Collections::default(), hits.into_iter().skip(skipped));
            let whole = done.iter().filter(|span| span.is_collection());
            prop_assert_eq!(whole.map(|c| (c.tid, c.start_ns, c.end_ns())).collect::<Vec<_>>(), expected);
        }
    }
}
