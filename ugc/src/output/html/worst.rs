//! The longest pauses and stalls as the page's data, each with what is known of its cause.

use serde_json::{Value, json};

use super::text::{shown, shown_frame};
use crate::{
    analysis::{
        report::{LongStop, Report},
        units::{count, size, time},
    },
    record::{Bottleneck, Span},
};

/// Each is a `Worst` of page.d.ts.
pub fn describe(report: &Report) -> Vec<Value> {
    let describe = |(stop, section): (&LongStop, Option<usize>)| {
        json!({
            "section": section,
            "service": shown(&stop.owner.service.full_name()),
            "pid": stop.span.pid,
            "start_ns": stop.span.start_ns,
            "duration_ns": stop.span.duration_ns,
            "what": shown(&stop.what()),
            "causes": causes(&stop.span),
        })
    };
    report.worst().map(describe).collect()
}

/// Phrases that say why a pause or stall began, and where its time went.
fn causes(Span { duration_ns, facts, .. }: &Span) -> Vec<String> {
    let lasting = |what: &str, ns: Option<u64>| format!("{} {what}", time(ns.unwrap_or(0)));
    let bottleneck = facts.bottleneck.map(|bottleneck| {
        let evidence = match bottleneck {
            Bottleneck::GcWork => "the collector was at work".into(),
            Bottleneck::OtherWork => "the CPU was busy with other work".into(),
            Bottleneck::CpuThrottled => lasting("out of CPU quota", facts.throttled_ns),
            Bottleneck::CpuContention => lasting("waiting for a CPU", facts.runqueue_ns),
            Bottleneck::Blocked => lasting("asleep", facts.blocked_ns),
            Bottleneck::PageFaults => count(facts.major_faults.unwrap_or(0), "major fault"),
            Bottleneck::Safepoint => {
                lasting("to stop the threads", facts.safepoint_ns.or(Some(*duration_ns)))
            }
        };
        format!("{}: {evidence}", bottleneck.name())
    });
    let heap = facts.heap_before_bytes.zip(facts.heap_after_bytes);
    let all = [
        facts.reason.as_deref().map(shown),
        facts.at.as_deref().map(|at| format!("at {}", shown_frame(at))),
        bottleneck,
        (facts.evacuation_failed == Some(true)).then(|| "evacuation failed".into()),
        heap.map(|(before, after)| format!("heap {} → {}", size(before), size(after))),
    ];
    all.into_iter().flatten().collect()
}
