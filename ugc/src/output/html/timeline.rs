//! One service's charts as the page's data.

use serde_json::{Value, json};

use super::text::shown;
use crate::{
    analysis::report::{Label, Timeline},
    record::{Bottleneck, Heap},
};

/// The `Timeline` of page.d.ts.
pub fn describe(timeline: &Timeline) -> Value {
    let stops = timeline.stops.iter().map(|(class, stops)| {
        let points =
            stops.iter().map(|s| json!([s.start_ns, s.duration_ns, s.count, s.pid, s.label]));
        json!({"class": class, "points": Vec::from_iter(points)})
    });
    let labels = timeline.labels.iter().map(|Label { name, reason, bottleneck }| {
        let parts = [Some(&**name), reason.as_deref(), bottleneck.map(Bottleneck::name)];
        shown(&Vec::from_iter(parts.into_iter().flatten()).join(" · "))
    });
    let heaps = timeline.heaps().map(|(&(pid, heap), sizes)| {
        json!({
            "owner": match heap {
                Some(Heap::OfThread(tid)) if tid != pid => format!("thread {tid} of PID {pid}"),
                _ => format!("PID {pid}"),
            },
            "in_use": Vec::from_iter(sizes.in_use()),
            "live": Vec::from_iter(sizes.live().map(|live| (live.time_ns, live.bytes))),
        })
    });
    let outside = timeline.outside().map(|(pid, readings)| {
        let sizes = Vec::from_iter(readings.map(|it| (it.time_ns, it.bytes)));
        json!({"owner": format!("PID {pid}"), "sizes": sizes})
    });
    json!({
        "stops": Vec::from_iter(stops),
        "labels": Vec::from_iter(labels),
        "heaps": Vec::from_iter(heaps),
        "outside": Vec::from_iter(outside),
        "is_resident": timeline.is_resident(),
        "has_left_heaps_out": timeline.has_left_heaps_out,
    })
}
