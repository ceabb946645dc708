//! The longest pauses and stalls of all, each with what is known of its cause.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::{shown, shown_frame};
use crate::{
    output::{
        directory::{Group, Service},
        lost_time::Standstill,
        rows::row_of,
        units::{count, size, time},
    },
    record::{Bottleneck, Collection, Record},
};

const COUNT: usize = 10;

/// Longest first.
#[derive(Default)]
pub struct Worst(Vec<Entry>);

struct Entry {
    group: Group,
    service: Service,
    row: Collection,
}

impl Worst {
    pub fn add(&mut self, record: &Record, group: &Group, service: impl FnOnce() -> Service) {
        let shortest = self.0.get(COUNT - 1).map(|entry| entry.row.duration_ns);
        if Standstill::of(record).map(|stop| stop.end_ns - stop.start_ns) <= shortest {
            return;
        }
        let row = match record {
            Record::Gc(collection) => collection.clone(),
            Record::Stall(stall) => row_of(stall),
            _ => return,
        };
        self.0.push(Entry { group: group.clone(), service: service(), row });
        self.0.sort_by_key(|entry| Reverse(entry.row.duration_ns));
        self.0.truncate(COUNT);
    }

    /// Each is a `Worst` of page.d.ts. `section_of` gives a group's place on the page.
    pub fn describe(&self, section_of: impl Fn(&Group) -> Option<usize>) -> Vec<Value> {
        let describe = |Entry { group, service, row }: &Entry| {
            // A JVM's description holds the sizes, which the cause gives in a readable form.
            let what = row.description.split(" used=").next().unwrap_or_default();
            json!({
                "section": section_of(group),
                "service": shown(&service.full_name()),
                "pid": row.pid,
                "start_ns": row.start_ns,
                "duration_ns": row.duration_ns,
                "what": shown(what),
                "causes": causes(row),
            })
        };
        self.0.iter().map(describe).collect()
    }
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
