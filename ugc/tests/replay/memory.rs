//! The live heap, and the resident memory that stands in for it.

use serde_json::{Value, json};

use crate::{
    recording::{MIB, MS, SECOND, a_minute_of},
    replay,
};

fn host() -> String {
    let minor =
        |_| json!({"kind": "minor", "heap_before_bytes": 999 * MIB, "heap_after_bytes": 900 * MIB});
    let with_sizes = a_minute_of("shop").live_heap(|t| 100 + 2 * t).pauses(SECOND / 4, MS, minor);
    with_sizes.process("script").resident(|t| 30 + t).lines()
}

#[test]
fn a_summary_has_the_heap_after_major_collections_or_else_resident_memory() {
    let summaries = replay("-S --format json", host()).of_type("summary");
    let fields = |at: usize, names: [&str; 3]| names.map(|name| summaries[at][name].as_u64());
    let live = ["live_first_bytes", "live_last_bytes", "live_bytes_per_second"];
    let resident = ["rss_first_bytes", "rss_bytes", "rss_bytes_per_second"];
    assert_eq!(fields(0, live), [100 * MIB, 218 * MIB, 2 * MIB].map(Some));
    assert_eq!(fields(1, resident), [30 * MIB, 89 * MIB, MIB].map(Some));
    assert_eq!([fields(0, resident), fields(1, live)], [[None; 3]; 2]);
    assert!(replay("--brief", host()).words().contains("rss 89.00 MiB +60.0"));
}

#[test]
fn trace_events_have_a_counter_track_whatever_rows_are_shown() {
    let trace: Value = replay("--format trace -M 500", host()).stdout.parse().unwrap();
    let track = |name: &str| {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let counts = events.filter(|event| event["ph"] == "C" && event["name"] == name);
        Vec::from_iter(counts.map(|event| event["args"]["bytes"].as_u64().unwrap() / MIB))
    };
    assert_eq!(track("live heap"), Vec::from_iter((100..220).step_by(2)));
    assert_eq!(track("resident memory"), Vec::from_iter(30..90));
}
