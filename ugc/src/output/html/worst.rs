//! The longest pauses and stalls as the page's data, each with what is known of its cause.

use serde_json::{Value, json};

use super::text::{shown, shown_frame};
use crate::{
    analysis::{
        report::{LongStop, Report},
        units::{count, size, time},
    },
    output::rows::row_of,
    record::{Bottleneck, Collection, Record},
};

/// Each is a `Worst` of page.d.ts.
pub fn describe(report: &Report) -> Vec<Value> {
    let describe = |(LongStop { service, record, .. }, section): (&LongStop, Option<usize>)| {
        let row = match record {
            Record::Gc(collection) => collection.clone(),
            Record::Stall(stall) => row_of(stall),
            _ => return None,
        };
        // A JVM's description holds the sizes, which the cause gives in a readable form.
        let what = row.description.split(" used=").next().unwrap_or_default();
        Some(json!({
            "section": section,
            "service": shown(&service.full_name()),
            "pid": row.pid,
            "start_ns": row.start_ns,
            "duration_ns": row.duration_ns,
            "what": shown(what),
            "causes": causes(&row),
        }))
    };
    report.worst().filter_map(describe).collect()
}

/// Phrases that say why a pause or stall began, and where its time went.
fn causes(row: &Collection) -> Vec<String> {
    let lasting = |what: &str, ns: Option<u64>| format!("{} {what}", time(ns.unwrap_or(0)));
    let bottleneck = row.bottleneck.map(|bottleneck| {
        let evidence = match bottleneck {
            Bottleneck::GcWork => "the collector was at work".into(),
            Bottleneck::OtherWork => "the CPU was busy with other work".into(),
            Bottleneck::CpuThrottled => lasting("out of CPU quota", row.throttled_ns),
            Bottleneck::CpuContention => lasting("waiting for a CPU", row.runqueue_ns),
            Bottleneck::Blocked => lasting("asleep", row.blocked_ns),
            Bottleneck::PageFaults => count(row.major_faults.unwrap_or(0), "major fault"),
            Bottleneck::Safepoint => {
                lasting("to stop the threads", row.safepoint_ns.or(Some(row.duration_ns)))
            }
        };
        format!("{}: {evidence}", bottleneck.name())
    });
    let heap = row.heap_before_bytes.zip(row.heap_after_bytes);
    let all = [
        row.reason.as_deref().map(shown),
        row.at.as_deref().map(|at| format!("at {}", shown_frame(at))),
        bottleneck,
        (row.evacuation_failed == Some(true)).then(|| "evacuation failed".into()),
        heap.map(|(before, after)| format!("heap {} → {}", size(before), size(after))),
    ];
    all.into_iter().flatten().collect()
}
