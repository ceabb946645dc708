//! The longest pauses and stalls as the page's data, each with what is known of its cause.

use serde_json::{Value, json};

use super::text::{shown, shown_frame};
use crate::{
    analysis::{
        report::{LongStop, Report},
        units::{count, size, time},
    },
    record::{Bottleneck, Record, Span},
};

/// Each is a `Worst` of page.d.ts.
pub fn describe(report: &Report) -> Vec<Value> {
    let describe = |(LongStop { service, record, .. }, section): (&LongStop, Option<usize>)| {
        let Record::Span(row) = record else { return None };
        // A JVM's description holds the sizes, which the cause gives in a readable form.
        let description = row.full_description();
        let what = description.split(" used=").next().unwrap_or_default();
        Some(json!({
            "section": section,
            "service": shown(&service.full_name()),
            "pid": row.pid,
            "start_ns": row.start_ns,
            "duration_ns": row.duration_ns,
            "what": shown(what),
            "causes": causes(row),
        }))
    };
    report.worst().filter_map(describe).collect()
}

/// Phrases that say why a pause or stall began, and where its time went.
fn causes(row: &Span) -> Vec<String> {
    let lasting = |what: &str, ns: Option<u64>| format!("{} {what}", time(ns.unwrap_or(0)));
    let bottleneck = row.facts.bottleneck.map(|bottleneck| {
        let evidence = match bottleneck {
            Bottleneck::GcWork => "the collector was at work".into(),
            Bottleneck::OtherWork => "the CPU was busy with other work".into(),
            Bottleneck::CpuThrottled => lasting("out of CPU quota", row.facts.throttled_ns),
            Bottleneck::CpuContention => lasting("waiting for a CPU", row.facts.runqueue_ns),
            Bottleneck::Blocked => lasting("asleep", row.facts.blocked_ns),
            Bottleneck::PageFaults => count(row.facts.major_faults.unwrap_or(0), "major fault"),
            Bottleneck::Safepoint => {
                lasting("to stop the threads", row.facts.safepoint_ns.or(Some(row.duration_ns)))
            }
        };
        format!("{}: {evidence}", bottleneck.name())
    });
    let heap = row.facts.heap_before_bytes.zip(row.facts.heap_after_bytes);
    let all = [
        row.facts.reason.as_deref().map(shown),
        row.facts.at.as_deref().map(|at| format!("at {}", shown_frame(at))),
        bottleneck,
        (row.facts.evacuation_failed == Some(true)).then(|| "evacuation failed".into()),
        heap.map(|(before, after)| format!("heap {} → {}", size(before), size(after))),
    ];
    all.into_iter().flatten().collect()
}
