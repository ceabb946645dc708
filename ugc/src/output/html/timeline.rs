//! One service's charts as the page's data.

use serde_json::{Value, json};

use super::text::shown;
use crate::{
    analysis::report::{Course, Label, Stretch, Timeline},
    record::{Bottleneck, Heap},
};

/// The `Timeline` of page.d.ts.
pub fn describe(timeline: &Timeline) -> Value {
    let stops = &timeline.stops;
    let kept = stops.kept().map(|s| json!([s.class, s.start_ns, s.duration_ns, s.pid, s.label]));
    let packed = |(class, totals)| (class, stretch(&totals));
    let labels = stops.labels.iter().map(|Label { name, reason, bottleneck }| {
        let causes = [reason.as_deref(), bottleneck.map(Bottleneck::name)].into_iter().flatten();
        json!({"what": shown(name), "causes": Vec::from_iter(causes.map(shown))})
    });
    let heaps = timeline.heaps().map(|(&(pid, heap), sizes)| {
        json!({
            "owner": match heap {
                Some(Heap::OfThread(tid)) if tid != pid => format!("thread {tid} of PID {pid}"),
                _ => format!("PID {pid}"),
            },
            "in_use": Vec::from_iter(sizes.in_use.iter().map(course)),
            "live": Vec::from_iter(sizes.live.iter().map(|live| (live.time_ns, live.bytes))),
        })
    });
    let outside = timeline.outside().map(|(pid, readings)| {
        let sizes = Vec::from_iter(readings.map(|it| (it.time_ns, it.bytes)));
        json!({"owner": format!("PID {pid}"), "sizes": sizes})
    });
    json!({
        "stops": Vec::from_iter(kept),
        "thinned": Vec::from_iter(stops.thinned().map(packed)),
        "unrecorded": Vec::from_iter(stops.unrecorded().map(packed)),
        "labels": Vec::from_iter(labels),
        "heaps": Vec::from_iter(heaps),
        "outside": Vec::from_iter(outside),
        "is_resident": timeline.is_resident(),
        "has_left_heaps_out": timeline.has_left_heaps_out,
    })
}

/// The `PackedStretch` of page.d.ts. A length has fewer digits than an end.
pub fn stretch(it: &Stretch) -> [u64; 5] {
    [it.from_ns, it.to_ns.saturating_sub(it.from_ns), it.count, it.total_ns, it.longest_ns]
}

/// The `Course` of page.d.ts.
fn course(&Course { first: (from_ns, first), last: (to_ns, last), extremes }: &Course) -> Vec<u64> {
    let ends = [from_ns, to_ns.saturating_sub(from_ns), first, last];
    ends.into_iter().chain(extremes.into_iter().flatten()).collect()
}
