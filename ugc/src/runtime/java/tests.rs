//! The pairing, on hits in the order in which HotSpot fires them.

use proptest::prelude::*;
use ugc_common::Sample;

use super::{
    pairing::Pauses,
    probes::{Role::*, *},
};
use crate::{
    probe::{Hit, Mark, Span, Wants},
    testing::{hit, pair, seeded, unended_after_each},
};

const VM: u32 = 1;
type Hits = Vec<(Role, Hit<'static>)>;

/// A manager's span from `begin` to `end`, in which eden empties and the old pool grows by 25.
fn span(tid: u32, manager: &'static str, begin: u64, end: u64) -> Hits {
    let pool = |role, time, name, used| {
        (
            role,
            hit(time, tid)
                .with_text(MANAGER_NAME, manager)
                .with_text(POOL_NAME, name)
                .with(POOL_USED, used)
                .with(POOL_COMMITTED, 400)
                .with(POOL_MAX, u64::MAX),
        )
    };
    vec![
        pool(PoolBefore, begin, "Metaspace", 7),
        pool(PoolBefore, begin, "Eden Space", 100),
        pool(PoolBefore, begin, "Tenured Gen", 50),
        pool(PoolAfter, end, "Metaspace", 7),
        pool(PoolAfter, end, "Eden Space", 0),
        pool(PoolAfter, end, "Tenured Gen", 75),
    ]
}

/// An operation whose gc span runs from `begin` to `end`.
fn operation(begin: u64, end: u64, inside: Hits) -> Hits {
    named_operation("Op", begin, end, inside)
}

fn named_operation(name: &'static str, begin: u64, end: u64, inside: Hits) -> Hits {
    let opening = vec![
        (OperationBegin, hit(begin - 1, VM).with_text(OPERATION_NAME, name)),
        (GcBegin, hit(begin, VM)),
    ];
    [opening, inside, vec![(GcEnd, hit(end, VM)), (OperationEnd, hit(end + 1, VM))]].concat()
}

fn workload() -> Hits {
    let young_then_full = [span(VM, "Copy", 31, 33), span(VM, "MarkSweepCompact", 34, 39)].concat();
    let cycle = span(2, "ZGC Cycles", 45, 70);
    let parts = [
        operation(10, 20, span(VM, "Copy", 12, 18)),
        operation(30, 40, young_then_full),
        cycle[..3].to_vec(),
        operation(50, 60, Vec::new()),
        cycle[3..].to_vec(),
    ];
    parts.concat()
}

#[test]
fn each_manager_span_is_a_pause_and_else_each_gc_span() {
    let done = pair(Pauses::default(), workload());
    let found: Vec<_> =
        done.iter().map(|c| (&*c.description, c.start_ns, c.end_ns(), c.pause)).collect();
    let expected = [
        ("Copy used=150->75", 10, 20, true),
        ("Copy used=150->75", 30, 34, true),
        ("MarkSweepCompact used=150->75", 34, 40, true),
        ("Op", 50, 60, true),
        ("ZGC Cycles used=150->75", 45, 70, false),
    ];
    assert_eq!(found, expected);
    assert_eq!(
        (done[0].facts.nursery_bytes, done[0].facts.promoted_bytes, done[0].facts.promotion_rate),
        (Some(400), Some(25), Some(0.25))
    );
    assert_eq!((done[2].facts.promoted_bytes, done[2].facts.pools[2].max_bytes), (None, None));
}

#[test]
fn a_cycle_may_end_during_a_full_collection_by_the_same_manager() {
    let (cycle, full) = (span(VM, "CMS", 11, 0), span(VM, "CMS", 31, 39));
    let overlapping = [&full[..3], &span(2, "CMS", 0, 35)[3..], &full[3..]].concat();
    let done = pair(
        Pauses::default(),
        [operation(10, 20, cycle[..3].to_vec()), operation(30, 40, overlapping)].concat(),
    );
    let found: Vec<_> = done.iter().map(|c| (&*c.name, c.start_ns, c.end_ns(), c.pause)).collect();
    assert_eq!(found, [("Op", 10, 20, true), ("CMS", 11, 35, false), ("CMS", 30, 40, true)]);
}

#[test]
fn the_heap_before_a_pause_includes_what_a_sweep_frees_during_it() {
    let full = span(VM, "ConcurrentMarkSweep", 11, 19);
    let reports = [(15, 0, 120), (18, 1, 75)].map(|(time, when, used)| {
        (HeapSummary, hit(time, VM).with(IS_AFTER, when).with(HEAP_USED, used).with(TRACER, 1))
    });
    let done =
        pair(Pauses::default(), operation(10, 20, [&full[..3], &reports, &full[3..]].concat()));
    assert_eq!(done[0].description, "ConcurrentMarkSweep used=150->75");
}

/// A stop that begins at `begin`, has stopped all threads 3 later, and ends at `end`.
fn stop(name: &'static str, begin: u64, end: u64, inside: Hits) -> Hits {
    let at = |role, time| (role, hit(time, VM).with_text(OPERATION_NAME, name));
    let mut hits = [vec![at(StopBegin, begin), at(Synchronized, begin + 3)], inside].concat();
    for end in hits.iter_mut().filter(|(role, _)| matches!(role, OperationEnd)) {
        *end = at(OperationEnd, end.1.mark.time);
    }
    hits.push((StopEnd, hit(end, VM)));
    hits
}

/// A collection, one that GCLocker cancels, a thread's wait for that, and a thread dump.
fn stops() -> Hits {
    let (name, locker) = ("GenCollectForAllocation", Wait::CriticalSections);
    let dump = [OperationBegin, OperationEnd]
        .map(|role| (role, hit(85, VM).with_text(OPERATION_NAME, "ThreadDump")));
    let parts = [
        stop(name, 5, 25, named_operation(name, 10, 20, span(VM, "Copy", 12, 18))),
        stop(name, 45, 55, named_operation(name, 50, 51, Vec::new())),
        vec![(WaitBegin(locker), hit(60, 9)), (WaitEnd(locker), hit(70, 9))],
        stop("ThreadDump", 80, 90, dump.into()),
    ];
    parts.concat()
}

fn with_all_stops() -> Pauses {
    Pauses::new(Default::default(), Wants { all_stops: true, ..Wants::default() })
}

#[test]
fn stalls_and_pauses_tile_each_stop() {
    let done = pair(with_all_stops(), stops());
    let found: Vec<_> =
        done.iter().map(|s| (&*s.name, s.start_ns, s.end_ns(), s.pause, s.gc)).collect();
    let expected = [
        ("safepoint", 5, 8, true, true),
        ("operation", 8, 10, true, true),
        ("Copy", 10, 20, true, true),
        ("operation", 20, 25, true, true),
        ("safepoint", 45, 48, true, true),
        ("operation", 48, 55, true, true),
        ("gc-locker", 60, 70, false, true),
        ("stop", 80, 90, true, false),
    ];
    assert_eq!(found, expected);
    assert_eq!(pair(Pauses::default(), stops()), done[..done.len() - 1]);
}

#[test]
fn the_samples_of_why_leave_no_gap_in_a_stop() {
    let sample = Some(Sample { cost: 1, ..Sample::default() });
    let hits = stops()
        .into_iter()
        .map(|(role, hit)| (role, Hit { mark: Mark { sample, ..hit.mark }, ..hit }));
    let done = pair(Pauses::new(Default::default(), Wants { why: true, ..Wants::default() }), hits);
    let first_stop: Vec<_> = done[..4].iter().map(|s| (s.start_ns, s.end_ns())).collect();
    assert_eq!(first_stop, [(6, 8), (8, 11), (11, 20), (20, 25)]);
}

#[test]
fn an_allocation_stall_ends_with_its_own_timer_and_not_a_relocation_stalls() {
    let (own, deeper, wait) = (900, 100, Wait::ZgcAllocation);
    let hits = [
        (WaitBegin(wait), 10, 1000),
        (WaitTimed, 15, deeper),
        (WaitTimed, 20, own),
        (WaitTimed, 80, deeper),
        (WaitEnd(wait), 90, 1000),
    ];
    let hits =
        hits.map(|(role, time, stack_pointer)| (role, Hit { stack_pointer, ..hit(time, 9) }));
    let [stall] = &pair(Pauses::default(), hits)[..] else { panic!() };
    assert_eq!((stall.start_ns, stall.end_ns()), (10, 20));
}

#[test]
fn what_is_unended_begins_where_the_last_record_ended() {
    let unended = unended_after_each(&Pauses::default(), &stops());
    let mut starts = Vec::from_iter(unended.into_iter().map(|open| Some(open?.start_ns)));
    starts.dedup();
    assert_eq!(starts, [Some(5), Some(20), None, Some(45), None, Some(60), None]);
}

#[test]
fn the_last_stop_of_a_jvm_is_no_pause() {
    let begins = [hit(1, VM), hit(1, VM).with_text(OPERATION_NAME, "Halt")];
    let unended = unended_after_each(&with_all_stops(), &begins.map(|hit| (StopBegin, hit)));
    assert_eq!(unended, [None, None]);
}

#[test]
fn a_heap_is_no_sum_of_only_some_pools() {
    let mut hits = span(VM, "Copy", 12, 18);
    for (_, eden) in hits.iter_mut().skip(1).step_by(3) {
        eden.texts[1] = None;
    }
    let [pause] = &pair(Pauses::default(), operation(10, 20, hits))[..] else { panic!() };
    assert_eq!((&*pause.description, pause.duration_ns), ("Copy", 10));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_trace_that_starts_anywhere_invents_no_pause(skipped in 0..workload().len()) {
        let all = pair(Pauses::default(), workload());
        for found in pair(Pauses::default(), workload().into_iter().skip(skipped)) {
            let is_same = |c: &Span| (c.start_ns, c.duration_ns, c.pause) == (found.start_ns, found.duration_ns, found.pause);
            prop_assert!(all.iter().any(is_same), "{found:?}");
            prop_assert!(!found.pause || all.contains(&found));
        }
    }

    #[test]
    fn a_trace_that_starts_in_a_stop_has_at_most_one_partial_stall(skipped in 0..stops().len()) {
        let done = pair(with_all_stops(), stops().into_iter().skip(skipped));
        let all = pair(with_all_stops(), stops());
        let rest = done.iter().skip(done.first().is_some_and(|first| first.name == "partial").into());
        for found in rest {
            prop_assert!(all.iter().any(|span| (&span.name, span.end_ns()) == (&found.name, found.end_ns())), "{done:?}");
        }
    }

    #[test]
    fn stops_in_any_order_cause_no_panic(order in Just(stops()).prop_shuffle()) {
        prop_assert!(pair(with_all_stops(), order).len() <= stops().len());
    }

    #[test]
    fn hits_in_any_order_cause_no_panic(order in Just(workload()).prop_shuffle()) {
        prop_assert!(pair(Pauses::default(), order).len() <= workload().len());
    }
}
