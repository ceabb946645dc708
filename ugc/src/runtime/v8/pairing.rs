//! Turns V8's hits into pauses.

use std::sync::Arc;

use super::probes::*;
use crate::{
    code::locate::strings::EnumNames,
    probe::{Begun, Hit, Label, Mark, OpenSpans, Pairing, Span},
    record::{Kind, StallKind},
};

const STEP: &str = "GC marking step";
/// A collection whose collector is not known.
const PAUSE: &str = "GC pause";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum GcType {
    Scavenge,
    MinorMarkSweep,
    MarkSweepCompact,
    IncrementalMark,
    WeakCallbacks,
}

impl GcType {
    /// In the order of their bits in `v8::GCType`, in `include/v8-callbacks.h`.
    fn in_v8(major: Option<u32>) -> &'static [Self] {
        use GcType::*;
        match major {
            Some(10..) => {
                &[Scavenge, MinorMarkSweep, MarkSweepCompact, IncrementalMark, WeakCallbacks]
            }
            _ => &[Scavenge, MarkSweepCompact, IncrementalMark, WeakCallbacks],
        }
    }

    fn of_collector(collector: u64) -> Option<Self> {
        [Self::Scavenge, Self::MarkSweepCompact, Self::MinorMarkSweep]
            .get(collector as usize)
            .copied()
    }

    fn description(self) -> &'static str {
        match self {
            Self::Scavenge => "GC scavenge",
            Self::MinorMarkSweep => "GC minor mark-sweep",
            Self::MarkSweepCompact => "GC mark-sweep-compact",
            Self::IncrementalMark => "GC incremental mark",
            Self::WeakCallbacks => "GC weak callbacks",
        }
    }

    /// `None` for a pause that is no collection.
    fn kind(self) -> Option<Kind> {
        match self {
            Self::Scavenge | Self::MinorMarkSweep => Some(Kind::Minor),
            Self::MarkSweepCompact => Some(Kind::Major),
            Self::IncrementalMark | Self::WeakCallbacks => None,
        }
    }

    fn pause(self, begin: &Mark, end: &Mark) -> Span {
        let mut span = begin.gc_pause_until(end, self.description());
        span.facts.set_kind(self.kind());
        span
    }
}

/// The `v8::GCType` of incremental marking, which is the last but one.
pub fn incremental_marking_type(v8_major: Option<u32>) -> u64 {
    weak_callbacks_type(v8_major) >> 1
}

/// The `v8::GCType` of weak callbacks, which is the last.
pub fn weak_callbacks_type(v8_major: Option<u32>) -> u64 {
    1 << (GcType::in_v8(v8_major).len() - 1)
}

#[derive(Clone, Default)]
pub struct Pauses {
    types: &'static [GcType],
    /// Whether the tracer's probes time the collections. If so, the callbacks count only for the
    /// pauses that the tracer does not see.
    has_tracer: bool,
    /// Whether each step of marking is also a span, for `--concurrent`.
    wants_step_spans: bool,
    reasons: Arc<EnumNames>,
}

/// The facts gathered for a thread's current collection. Its reason may arrive before its begin.
#[derive(Default)]
struct Collection {
    has_begun: bool,
    collector: Option<GcType>,
    reason: Option<String>,
    heap_before: Option<u64>,
    heap_after: Option<u64>,
    external: Option<u64>,
    nursery: Option<u64>,
    nursery_used: Option<u64>,
    promoted: Option<u64>,
}

impl Begun for Collection {
    fn label(&self) -> Option<Label> {
        self.has_begun.then(|| self.description().into())
    }
}

/// The time between the callbacks before and after a pause of this type.
impl Begun for GcType {
    fn label(&self) -> Option<Label> {
        Some(self.description().into())
    }
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let thread = hit.thread();
        match (role, self.callback_type(hit)) {
            (Role::Prologue, Some(gc_type)) => {
                spans.begin((hit.tid(), gc_type as u64), hit.mark, gc_type);
            }
            (Role::Epilogue, Some(gc_type)) => {
                let open =
                    spans.end::<GcType>((hit.tid(), gc_type as u64), hit, gc_type.description());
                spans.report_all(open.map(|open| gc_type.pause(&open.begin, &hit.mark)));
            }
            (Role::Prologue | Role::Epilogue, None) => {}
            (Role::StepBegin, _) => spans.begin(hit.call(), hit.mark, Label::from(STEP)),
            (Role::StepEnd, _) => self.end_step(hit, spans),
            (Role::Begin, _) => {
                let reason = spans.take::<Collection>(thread).and_then(|early| early.state.reason);
                let collector = hit.get(COLLECTOR).and_then(GcType::of_collector);
                let begun = Collection { has_begun: true, collector, reason, ..Default::default() };
                spans.begin(thread, hit.mark, begun);
            }
            (Role::End, _) => match spans.take::<Collection>(thread) {
                Some(open) if open.has_begun => spans.report(open.state.finish(&open.begin, hit)),
                open => spans.end_unseen(&hit.mark, open.map_or(PAUSE, |open| open.description())),
            },
            _ => {
                if matches!(role, Role::Reason | Role::Collector)
                    && spans.get::<Collection>(thread).is_none()
                {
                    spans.begin(thread, hit.mark, Collection::default());
                }
                if let Some(open) = spans.get::<Collection>(thread) {
                    open.add(role, hit, &self.reasons);
                }
            }
        }
    }
}

impl Pauses {
    pub fn new(v8_major: Option<u32>, has_tracer: bool, wants_step_spans: bool) -> Self {
        Self { types: GcType::in_v8(v8_major), has_tracer, wants_step_spans, ..Self::default() }
    }

    /// For a plan that reads reasons as numbers.
    pub fn naming(self, reasons: EnumNames) -> Self {
        Self { reasons: Arc::new(reasons), ..self }
    }

    /// A step stops its thread, but V8 does not log it as a collection. So it is a stall, unless it
    /// lies within a pause, which already counts its time.
    fn end_step(&self, end: &Hit, spans: &mut OpenSpans) {
        let Some(step) = spans.end::<Label>(end.call(), end, STEP) else { return };
        if self.wants_step_spans {
            spans.report(step.begin.concurrent_until(&end.mark, "marking step", STEP));
        }
        if spans.unended().all(|(pause, _)| pause.tid != end.tid()) {
            spans.report(step.begin.stall_until(&end.mark, StallKind::Operation, STEP));
        }
    }

    fn callback_type(&self, hit: &Hit) -> Option<GcType> {
        let bit = hit.get(GC_TYPE).filter(|value| value.is_power_of_two())?.trailing_zeros();
        self.types
            .get(bit as usize)
            .copied()
            .filter(|gc_type| !self.has_tracer || gc_type.kind().is_none())
    }
}

impl Collection {
    fn add(&mut self, role: Role, hit: &Hit, reasons: &EnumNames) {
        match role {
            Role::Collector => {
                self.collector = hit.get(COLLECTOR).and_then(GcType::of_collector);
                self.external = hit.get(EXTERNAL);
            }
            // The trace scopes that open once the collector is chosen name its phases, not its
            // reason.
            Role::Reason if self.collector.is_none() => {
                self.reason = hit.get(REASON).map(str::to_owned)
            }
            Role::Survival => {
                (self.promoted, self.nursery_used) = (hit.get(PROMOTED), young_size(hit));
            }
            Role::Capacity => self.nursery = hit.get(NURSERY_CAPACITY),
            Role::Report => {
                self.reason = reasons.of(hit.get(REASON_NUMBER));
                (self.heap_before, self.heap_after) = (hit.get(HEAP_BEFORE), hit.get(HEAP_AFTER));
            }
            _ => {}
        }
    }

    fn description(&self) -> &'static str {
        self.collector.map_or(PAUSE, GcType::description)
    }

    fn finish(self, begin: &Mark, hit: &Hit) -> Span {
        let end = &hit.mark;
        let mut span = match self.collector {
            Some(collector) => collector.pause(begin, end),
            None => begin.gc_pause_until(end, PAUSE),
        };
        let facts = &mut span.facts;
        facts.reason = self.reason;
        facts.heap_before_bytes = self.heap_before.or(hit.get(HEAP_BEFORE));
        facts.heap_after_bytes = self.heap_after.or(hit.get(HEAP_AFTER));
        facts.external_bytes = self.external;
        if facts.kind == Some(Kind::Minor) {
            (facts.nursery_bytes, facts.nursery_used_bytes) = (self.nursery, self.nursery_used);
            facts.set_promoted(self.promoted);
        }
        span
    }
}

/// The bytes that were in the young generation. V8 does not keep that number, but it keeps two
/// parts of it and their percentages, which are precise enough to recover it.
fn young_size(hit: &Hit) -> Option<u64> {
    let bytes = hit.get(PROMOTED)? as f64 + hit.get(SURVIVED)? as f64;
    let percent = hit.get(PROMOTED_PERCENT)? + hit.get(SURVIVED_PERCENT)?;
    (bytes > 0.0 && percent > 0.0).then(|| (bytes * 100.0 / percent).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, pair};

    #[test]
    fn each_kind_of_pause_may_lack_its_begin_or_its_end() {
        let hits = [
            (Collector, hit(1, 1).with(COLLECTOR, 0)),
            (End, hit(2, 1)),
            (Epilogue, hit(3, 1).with(GC_TYPE, 1)),
            (Epilogue, hit(4, 2).with(GC_TYPE, 16)),
            (StepEnd, hit(5, 3)),
            (Begin, hit(6, 1)),
            (Collector, hit(7, 1).with(COLLECTOR, 1)),
            (Prologue, hit(8, 2).with(GC_TYPE, 16)),
            (StepBegin, hit(9, 3)),
            (Capacity, hit(10, 4)),
        ];
        let expected = [
            "..2 GC scavenge",
            "..4 GC weak callbacks",
            "..5 GC marking step",
            "6.. GC mark-sweep-compact",
            "8.. GC weak callbacks",
            "9.. GC marking step",
        ];
        assert_eq!(loose_ends(Pauses::new(Some(11), true, false), hits), expected);
    }

    #[test]
    fn without_the_tracer_a_collection_is_unended_by_its_callbacks() {
        let hits = [(Epilogue, hit(1, 1).with(GC_TYPE, 1)), (Prologue, hit(2, 1).with(GC_TYPE, 2))];
        let expected = ["..1 GC scavenge", "2.. GC mark-sweep-compact"];
        assert_eq!(loose_ends(Pauses::new(None, false, false), hits), expected);
    }

    #[test]
    fn a_step_of_marking_is_a_stall_outside_a_pause_and_never_a_pause() {
        let roles = [StepBegin, StepEnd, Begin, StepBegin, StepEnd];
        let hits = roles.into_iter().zip(0..).map(|(role, time)| (role, hit(time, 1)));
        let done = pair(Pauses::new(Some(11), true, true), hits);
        let found: Vec<_> =
            done.iter().map(|s| (s.start_ns, !s.blocks_program(), s.stall_kind())).collect();
        assert_eq!(
            found,
            [(0, true, None), (0, false, Some(StallKind::Operation)), (3, true, None)]
        );
    }

    #[test]
    fn workers_keep_their_own_facts() {
        let pauses = Pauses::new(Some(11), true, false);
        let done = pair(
            pauses,
            [
                (End, hit(0, 1)),
                (Prologue, hit(1, 1).with(GC_TYPE, 1)),
                (Begin, hit(2, 1)),
                (Begin, hit(3, 2)),
                (Reason, hit(4, 1).with_text(REASON, "task")),
                (Collector, hit(5, 1).with(COLLECTOR, 0)),
                (Collector, hit(6, 2).with(COLLECTOR, 1)),
                (
                    Survival,
                    hit(11, 1)
                        .with(PROMOTED, 100)
                        .with(PROMOTED_PERCENT, 25f64.to_bits())
                        .with(SURVIVED, 40)
                        .with(SURVIVED_PERCENT, 10f64.to_bits()),
                ),
                (End, hit(12, 1).with(HEAP_BEFORE, 500)),
                (Epilogue, hit(13, 1).with(GC_TYPE, 1)),
                (End, hit(14, 2)),
            ],
        );
        let [_unseen, minor, major] = &done[..] else { panic!("{done:?}") };
        assert_eq!(
            (&*minor.description, minor.duration_ns, minor.facts.reason.as_deref()),
            ("GC scavenge", 10, Some("task"))
        );
        assert_eq!(
            (
                minor.facts.heap_before_bytes,
                minor.facts.heap_after_bytes,
                minor.facts.promotion_rate
            ),
            (Some(500), None, Some(0.25))
        );
        assert_eq!(
            (&*major.description, major.duration_ns, &major.facts.reason),
            ("GC mark-sweep-compact", 11, &None)
        );
    }
}
