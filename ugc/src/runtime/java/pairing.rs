//! Turns HotSpot's hits into pauses. It passes the hits that mark stalls on to [`Safepoints`] and
//! [`Waits`].
//!
//! Three kinds of span nest on the VM thread. A VM operation holds gc spans (`gc__begin` to
//! `gc__end`), which hold the spans of memory managers. No one kind covers every pause, so the rule
//! is: **in each operation, one pause for each manager's span; if it has none, one for each gc
//! span.** A manager's span outside any operation is a concurrent cycle.

use std::sync::Arc;

use super::{
    classes::Classes,
    manager::{ManagerSpan, PoolSize},
    operation::{Operation, push_bounded, with_description},
    pools::PoolNames,
    probes::*,
    requests::{NO_CAUSE, Requester, Requesters},
    safepoints::Safepoints,
    waits::Waits,
};
use crate::{
    hit::{Hit, Mark},
    locate::words::EnumNames,
    runtime::{Wants, pending::Pending, plan::Pairing},
    span::{Span, Unended},
};

/// What the plan learnt from libjvm, for the pairing to use.
#[derive(Default)]
pub struct Names {
    pub operations: Classes,
    pub causes: EnumNames,
    pub sees_humongous_frees: bool,
    pub sees_evacuation_failures: bool,
}

/// A manager, and the thread that began its span. A span that outlives its operation is a
/// concurrent cycle, and loses its thread, because any thread may end it. In CMS, that can happen
/// while the same manager has a second span open for a full collection.
type SpanKey = (u64, Option<u32>);

#[derive(Clone, Default)]
pub struct Pauses {
    names: Arc<Names>,
    vm_thread: Option<u32>,
    safepoints: Safepoints,
    waits: Waits,
    requesters: Requesters,
    operations: Vec<Operation>,
    spans: Pending<SpanKey, ManagerSpan>,
    /// The span for which a thread is reading pools.
    reading: Pending<u32, SpanKey>,
    pool_names: PoolNames,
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
            Role::StopBegin => self.safepoints.begin(hit.mark, self.operation_name(hit)),
            Role::Synchronized => {
                self.safepoints.synchronize(hit.mark, self.operation_name(hit), done)
            }
            Role::StopEnd => self.safepoints.end(&hit.mark, done),
            Role::WaitBegin(wait) => self.waits.begin(wait, hit),
            Role::WaitTimed => self.waits.stop_timer(hit),
            Role::WaitEnd(wait) => done.extend(self.waits.end(wait, hit)),
            Role::Request | Role::SystemGcBegin | Role::SystemGcEnd | Role::Driven => {
                self.requesters.add(role, hit, &self.names.causes)
            }
            Role::OperationBegin => self.begin_operation(hit),
            Role::OperationEnd => {
                match self.operations.pop() {
                    Some(operation) => self.end_operation(operation, hit, done),
                    None => self.safepoints.end_stray_operation(self.operation_name(hit)),
                }
                if self.operations.is_empty() {
                    self.spans
                        .rekey(|(manager, owner)| (manager, owner.filter(|&owner| owner != tid)));
                }
            }
            Role::GcBegin
            | Role::GcEnd
            | Role::HeapSummary
            | Role::RegionsReleased
            | Role::RegionRetired
                if self.vm_thread != Some(tid) => {}
            Role::GcBegin
            | Role::GcEnd
            | Role::HeapSummary
            | Role::RegionsReleased
            | Role::RegionRetired
            | Role::HumongousFreed
            | Role::EvacuationFailed => {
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
            Role::PoolNames { first } => self.pool_names.add(first, hit),
            Role::PoolUsages => self.pool_usages(hit, done).unwrap_or(()),
            Role::CycleBegin => self.cycle_begin = Some(hit.mark),
            Role::CycleEnd => done.extend(self.cycle_begin.take().map(|begin| {
                begin.concurrent_until(&hit.mark, "G1 Concurrent Cycle", "G1 Concurrent Cycle")
            })),
        }
        if matches!(role, Role::PoolBefore | Role::ManagerBegin) && self.vm_thread == Some(tid) {
            self.safepoints.begin_collection();
        }
    }

    fn unended(&self) -> Vec<Unended> {
        self.safepoints.unended().into_iter().chain(self.waits.unended()).collect()
    }
}

impl Pauses {
    pub fn new(names: Arc<Names>, wants: Wants) -> Self {
        Self { names, safepoints: Safepoints::new(wants), ..Self::default() }
    }

    /// The name of an operation's class, which is that in the JVM's log of safepoints. A USDT probe
    /// passes a name too, but for Shenandoah that is in other words.
    fn operation_name(&self, hit: &Hit) -> Option<String> {
        let by_class = || {
            let vtable = hit.get(VTABLE)?.wrapping_sub(hit.get(LOAD_ADDRESS)?);
            self.names.operations.get(&vtable).cloned()
        };
        by_class().or_else(|| hit.get(OPERATION_NAME).map(str::to_owned))
    }

    fn begin_operation(&mut self, hit: &Hit) {
        let class = self.operation_name(hit);
        // An operation within another is on behalf of the same thread.
        let outer = self.operations.last().map(|outer| outer.requester.clone());
        let requester = self.requesters.of_operation(hit).or(outer).unwrap_or_default();
        self.safepoints.begin_operation(hit.mark, class.as_deref(), requester.backtrace.clone());
        let name = hit.get(OPERATION_NAME).map(str::to_owned).or(class);
        self.vm_thread = Some(hit.tid());
        push_bounded(&mut self.operations, Operation::new(name, hit.mark, requester));
    }

    fn end_operation(&mut self, operation: Operation, hit: &Hit, done: &mut Vec<Span>) {
        let requester = operation.requester.clone();
        for pause in operation.finish(&hit.mark, &self.names) {
            let cause = self.requesters.cause_of(&pause, &requester);
            self.safepoints.add_pause(pause, cause, done);
        }
    }

    /// The USDT probe does not pass the manager's address, so the address of the manager's name
    /// stands in for it.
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

    /// Takes the pools' sizes at an exit of `gc_begin` or `gc_end`. The probe also fires for calls
    /// that record no pools, whose arrays are stale. Those have no entry in `reading`, and are
    /// ignored.
    fn pool_usages(&mut self, hit: &Hit, done: &mut Vec<Span>) -> Option<()> {
        let key = self.reading.end(hit.tid())?;
        self.spans.get(key)?.add_all_readings(self.pool_names.with_sizes(hit).unwrap_or_default());
        self.deliver(key, done)
    }

    fn span_ending(&mut self, manager: u64, tid: u32) -> SpanKey {
        (manager, self.spans.get((manager, Some(tid))).map(|_| tid))
    }

    fn end_span(&mut self, key: SpanKey, hit: &Hit, Ending { cause, is_mixed }: Ending) {
        let Some(span) = self.spans.get(key) else { return };
        let cause = self.names.causes.of(cause);
        span.end = Some(hit.mark);
        span.cause = cause.filter(|cause| cause != NO_CAUSE);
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
                let cause = self.requesters.cause_of(&cycle, &Requester::default());
                done.push(with_description(cycle).caused_by(&cause));
            }
        }
        Some(())
    }
}

/// The manager at `hit`, if it records its pools there. Any other call neither begins nor ends a
/// span.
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
