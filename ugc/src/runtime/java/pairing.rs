//! Turns HotSpot's hits into pauses.
//!
//! Three kinds of span nest on the VM thread. A VM operation holds gc spans (`gc__begin` to
//! `gc__end`), which hold the spans of memory managers. No one kind covers every pause, so the rule
//! is: **in each operation, one pause for each manager's span; if it has none, one for each gc
//! span.** A manager's span outside any operation is a concurrent cycle.

use std::{collections::HashMap, sync::Arc};

use super::{
    manager::{ManagerSpan, PoolSize},
    operation::{Operation, push_bounded, with_description},
    probes::*,
};
use crate::{
    hit::{Hit, Mark},
    locate::words::EnumNames,
    runtime::{pending::Pending, plan::Pairing},
    span::Span,
};

/// What the plan learnt from libjvm, for the pairing to use.
#[derive(Default)]
pub struct Names {
    pub operations: HashMap<u64, String>,
    pub causes: EnumNames,
    pub sees_humongous_frees: bool,
}

/// A manager, and the thread that began its span. A span that outlives its operation is a
/// concurrent cycle, and loses its thread, because any thread may end it. In CMS, that can happen
/// while the same manager has a second span open for a full collection.
type SpanKey = (u64, Option<u32>);

#[derive(Clone, Default)]
pub struct Pauses {
    names: Arc<Names>,
    vm_thread: Option<u32>,
    safepoint_begin: Option<u64>,
    operations: Vec<Operation>,
    spans: Pending<SpanKey, ManagerSpan>,
    /// The span for which a thread is reading pools.
    reading: Pending<u32, SpanKey>,
    /// What [`Role::Cause`] said on a thread.
    causes: Pending<u32, Ending>,
    cycle_begin: Option<Mark>,
}

/// What a manager is told about its collection when its span ends.
#[derive(Clone, Copy, Default)]
struct Ending {
    cause: Option<u64>,
    is_mixed: Option<bool>,
}

impl Ending {
    fn at(hit: &Hit) -> Self {
        Self { cause: hit.get(CAUSE), is_mixed: hit.get(ALL_POOLS_AFFECTED) }
    }
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        let tid = hit.tid();
        match role {
            Role::Safepoint => self.safepoint_begin = Some(hit.mark.time),
            Role::OperationBegin => self.begin_operation(hit),
            Role::OperationEnd => {
                if let Some(operation) = self.operations.pop() {
                    operation.finish(&hit.mark, self.names.sees_humongous_frees, done);
                }
                if self.operations.is_empty() {
                    self.spans
                        .rekey(|(manager, owner)| (manager, owner.filter(|&owner| owner != tid)));
                }
            }
            Role::GcBegin | Role::GcEnd | Role::HeapSummary | Role::RegionRetired
                if self.vm_thread != Some(tid) => {}
            Role::GcBegin
            | Role::GcEnd
            | Role::HeapSummary
            | Role::RegionRetired
            | Role::HumongousFreed => {
                if let Some(operation) = self.operations.last_mut() {
                    operation.add(role, hit);
                }
            }
            Role::PoolBefore => self.pool_before(hit).unwrap_or(()),
            Role::PoolAfter => self.pool_after(hit, done).unwrap_or(()),
            Role::ManagerBegin => {
                if let Some(manager) = recording_manager(hit) {
                    self.spans.begin(
                        (manager, Some(tid)),
                        ManagerSpan::new(hit.get(MANAGER_NAME), hit.mark),
                    );
                    self.reading.begin(tid, (manager, Some(tid)));
                }
            }
            Role::ManagerEnd => {
                if let Some(manager) = recording_manager(hit) {
                    let key = self.span_ending(manager, tid);
                    self.end_span(key, hit, Ending::at(hit));
                    self.reading.begin(tid, key);
                    self.deliver(key, done);
                }
            }
            Role::Cause => self.causes.begin(tid, Ending::at(hit)),
            Role::PoolAsked => {}
            Role::PoolUsage => self.pool_usage(hit, done).unwrap_or(()),
            Role::CycleBegin => self.cycle_begin = Some(hit.mark),
            Role::CycleEnd => done.extend(self.cycle_begin.take().map(|begin| {
                begin.concurrent_until(&hit.mark, "G1 Concurrent Cycle", "G1 Concurrent Cycle")
            })),
        }
    }
}

impl Pauses {
    pub fn new(names: Arc<Names>) -> Self {
        Self { names, ..Self::default() }
    }

    fn begin_operation(&mut self, hit: &Hit) {
        let by_class = || {
            self.names
                .operations
                .get(&hit.get(VTABLE)?.wrapping_sub(hit.get(LOAD_ADDRESS)?))
                .cloned()
        };
        let name = hit.get(OPERATION_NAME).map(str::to_owned).or_else(by_class);
        let safepoint_ns =
            self.safepoint_begin.take().map(|begin| hit.mark.time.saturating_sub(begin));
        let operation = Operation::new(name, hit.mark, safepoint_ns);
        self.vm_thread = Some(hit.tid());
        push_bounded(&mut self.operations, operation);
    }

    /// The USDT probe does not pass the manager's address, so the address of its name identifies
    /// it.
    fn pool_before(&mut self, hit: &Hit) -> Option<()> {
        let (key, pool) = ((hit.address(MANAGER_NAME)?, Some(hit.tid())), hit.get(POOL_NAME)?);
        if self.spans.get(key).is_none_or(|span| span.end.is_some() || span.has_pool(pool)) {
            self.spans.begin(key, ManagerSpan::new(hit.get(MANAGER_NAME), hit.mark));
        }
        self.spans.get(key)?.add_reading(pool, pool_size(hit)?);
        Some(())
    }

    fn pool_after(&mut self, hit: &Hit, done: &mut Vec<Span>) -> Option<()> {
        let key = self.span_ending(hit.address(MANAGER_NAME)?, hit.tid());
        if self.spans.get(key)?.end.is_none() {
            let ending = self.causes.end(hit.tid()).unwrap_or_default();
            self.end_span(key, hit, ending);
        }
        self.spans.get(key)?.add_reading(hit.get(POOL_NAME)?, pool_size(hit)?);
        self.deliver(key, done)
    }

    fn pool_usage(&mut self, hit: &Hit, done: &mut Vec<Span>) -> Option<()> {
        let key = *self.reading.get(hit.tid())?;
        self.spans.get(key)?.add_reading(hit.get(POOL_NAME)?, pool_size(hit)?);
        self.deliver(key, done)
    }

    fn span_ending(&mut self, manager: u64, tid: u32) -> SpanKey {
        (manager, self.spans.get((manager, Some(tid))).map(|_| tid))
    }

    fn end_span(&mut self, key: SpanKey, hit: &Hit, Ending { cause, is_mixed }: Ending) {
        let Some(span) = self.spans.get(key) else { return };
        let cause = self.names.causes.of(cause);
        span.end = Some(hit.mark);
        span.cause = cause.filter(|cause| cause != "No GC");
        span.is_mixed = is_mixed;
    }

    /// Hands a manager's span to its operation, or reports it as concurrent, once it is complete.
    fn deliver(&mut self, key: SpanKey, done: &mut Vec<Span>) -> Option<()> {
        let span = self.spans.get(key)?.is_complete().then(|| self.spans.end(key))??;
        let end = span.end?;
        // Until the VM thread is known, this may be a pause whose operation began unseen.
        let operation =
            if self.vm_thread? == end.tid { Some(self.operations.last_mut()?) } else { None };
        let ends_in_operation = operation.is_some();
        match operation.filter(|operation| operation.begin.time <= span.begin.time) {
            Some(operation) => push_bounded(&mut operation.spans, span),
            None => {
                let name = span.manager.clone().unwrap_or_else(|| "concurrent cycle".into());
                let mut cycle = span.begin.concurrent_until(&end, name, "");
                span.describe(&mut cycle, true);
                // The sizes at this point are not the cycle's result. In Java 11, ZGC has yet to
                // relocate, and a full collection that cuts a CMS cycle short has its own row.
                if ends_in_operation {
                    (cycle.facts.heap_before_bytes, cycle.facts.heap_after_bytes) = (None, None);
                }
                done.push(with_description(cycle));
            }
        }
        Some(())
    }
}

/// The manager at `hit`, if it records its pools there. Other calls are no end of a span.
fn recording_manager(hit: &Hit) -> Option<u64> {
    hit.get(MANAGER).filter(|_| hit.get(RECORDS_POOLS) == Some(true))
}

fn pool_size(hit: &Hit) -> Option<PoolSize> {
    Some(PoolSize {
        used: hit.get(POOL_USED)?,
        committed: hit.get(POOL_COMMITTED),
        max: hit.get(POOL_MAX),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Role::*, *};
    use crate::testing::{hit, pair, seeded};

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
        let opening = vec![
            (OperationBegin, hit(begin - 1, VM).with_text(OPERATION_NAME, "Op")),
            (GcBegin, hit(begin, VM)),
        ];
        [opening, inside, vec![(GcEnd, hit(end, VM)), (OperationEnd, hit(end + 1, VM))]].concat()
    }

    fn workload() -> Hits {
        let young_then_full =
            [span(VM, "Copy", 31, 33), span(VM, "MarkSweepCompact", 34, 39)].concat();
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
            ("Copy used=150->75", 31, 33, true),
            ("MarkSweepCompact used=150->75", 34, 39, true),
            ("Op", 50, 60, true),
            ("ZGC Cycles used=150->75", 45, 70, false),
        ];
        assert_eq!(found, expected);
        assert_eq!(
            (
                done[0].facts.nursery_bytes,
                done[0].facts.promoted_bytes,
                done[0].facts.promotion_rate
            ),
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
        let found: Vec<_> =
            done.iter().map(|c| (&*c.name, c.start_ns, c.end_ns(), c.pause)).collect();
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
        fn hits_in_any_order_cause_no_panic(order in Just(workload()).prop_shuffle()) {
            prop_assert!(pair(Pauses::default(), order).len() <= workload().len());
        }
    }
}
