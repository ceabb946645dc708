//! The longest pauses and stalls as the page's data, each with what is known of its cause.

use serde_json::{Value, json};

use super::text::{shown, shown_frame};
use crate::{
    analysis::{
        report::{LongStop, Report},
        units::{count, size, time},
    },
    record::{Bottleneck, Span, StallKind},
    tuning::Reason,
};

/// Each is a `Worst` of page.d.ts.
pub fn describe(report: &Report) -> Vec<Value> {
    let describe = |(stop, section): (&LongStop, Option<usize>)| {
        let facts = &stop.span.facts;
        let heap = facts.heap_before_bytes.zip(facts.heap_after_bytes);
        json!({
            "section": section,
            "service": shown(&stop.owner.service.full_name()),
            "pid": stop.span.pid,
            "from": stop.span.start_ns,
            "to": stop.span.end_ns(),
            "what": shown(&stop.what()),
            "heap": heap.map(|(before, after)| format!("{} → {}", size(before), size(after))),
            "causes": causes(stop),
        })
    };
    report.worst().map(describe).collect()
}

/// Phrases that say why a pause or stall began, and where its time went.
fn causes(LongStop { span, owner, .. }: &LongStop) -> Vec<String> {
    let all = [
        reason(span, owner.meanings.reasons),
        span.facts.at.as_deref().map(|at| format!("at\u{a0}{}", shown_frame(at))),
        bottleneck(span),
        (span.facts.evacuation_failed == Some(true)).then(|| "evacuation failed".into()),
    ];
    all.into_iter().flatten().collect()
}

fn reason(span: &Span, known: &'static [Reason]) -> Option<String> {
    let Some(name) = span.facts.root_reason() else {
        return match span.stall_kind() {
            Some(StallKind::Allocation) => Some("the thread had to wait for memory".into()),
            _ => span.is_explicit().then(|| "the program asked for a collection".into()),
        };
    };
    Some(match Reason::named(known, name) {
        Some(Reason { meaning, .. }) if meaning.contains(name) => (*meaning).into(),
        Some(Reason { meaning, .. }) => format!("{name}: {meaning}"),
        None => shown(name),
    })
}

fn bottleneck(Span { duration_ns, facts, .. }: &Span) -> Option<String> {
    let lasting = |what: &str, ns: Option<u64>| Some(format!("{} {what}", time(ns?)));
    let evidence = match facts.bottleneck? {
        Bottleneck::GcWork => lasting("of CPU time", facts.cpu_ns),
        Bottleneck::OtherWork => lasting("of CPU time on other work", facts.cpu_ns),
        Bottleneck::CpuThrottled => lasting("out of CPU quota", facts.throttled_ns),
        Bottleneck::CpuContention => lasting("waiting for a CPU", facts.runqueue_ns),
        Bottleneck::Blocked => lasting("asleep", facts.blocked_ns),
        Bottleneck::PageFaults => facts.major_faults.map(|faults| count(faults, "major fault")),
        Bottleneck::Safepoint => {
            lasting("to stop the threads", facts.safepoint_ns.or(Some(*duration_ns)))
        }
    };
    let name = facts.bottleneck?.name();
    Some(evidence.map_or(name.into(), |evidence| format!("{name}: {evidence}")))
}
