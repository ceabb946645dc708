//! Leaks and deaths in recordings whose right answers can be worked out by hand.

use serde_json::{Value, json};

use crate::{
    recording::{MIB, MS, Recording, SECOND, a_minute_of},
    replay,
};

fn summaries(options: &str, recording: &str) -> Vec<Value> {
    replay(&format!("-S --format json {options}"), recording).of_type("summary")
}

/// Each second it holds `own` MiB, and its cgroup of 1,000 MiB holds `all`.
fn in_cgroup(recording: Recording, own: fn(u64) -> u64, all: fn(u64) -> u64) -> Recording {
    (0..60).fold(recording, |this, second| {
        let (time, bytes) = (second * SECOND, own(second) * MIB);
        let memory = json!({
            "type": "memory", "time_ns": time, "rss_bytes": bytes, "anonymous_bytes": bytes,
            "limit": "cgroup", "limit_bytes": 1000 * MIB, "limit_used_bytes": all(second) * MIB,
        });
        this.with(time, memory)
    })
}

#[test]
fn the_time_left_counts_the_neighbours_in_a_cgroup() {
    let left = |all| {
        let recording = in_cgroup(a_minute_of("shop"), |t| 100 + t, all).lines();
        let summary = &summaries("", &recording.replace("java", "python"))[0];
        assert_eq!(
            json!([summary["limit"], summary["limit_bytes"]]),
            json!(["cgroup", 1000 * MIB])
        );
        assert_eq!(summary["seconds_to_limit"], summary["seconds_to_limit_range"][0]);
        let [low, high] =
            [0, 1].map(|end| summary["seconds_to_limit_range"][end].as_u64().unwrap());
        assert!(high < low * 2, "{summary}");
        low..high
    };
    assert!(left(|t| 100 + t).contains(&840));
    assert!(left(|t| 4 * (100 + t)).contains(&90));
}

#[test]
fn on_a_host_the_neighbours_count_only_if_they_grow_steadily() {
    let left = |all| {
        let recording = in_cgroup(a_minute_of("shop"), |t| 100 + t, all).lines();
        let recording = recording.replace("java", "python").replace("cgroup", "host");
        summaries("", &recording)[0]["seconds_to_limit"].as_u64().unwrap()
    };
    assert!(left(|t| 200 + 5 * t) < 100);
    assert!(left(|t| 200 + t + if t < 40 { 0 } else { 240 }) > 400);
}

#[test]
fn in_a_run_of_days_a_leak_of_the_last_hour_is_found() {
    const MINUTES: u64 = 3 * 24 * 60;
    let recording = Recording::lasting(MINUTES * 60).process("shop").pauses(60 * SECOND, MS, |minute| {
        let after = (1024 + minute % 7 + 4 * minute.saturating_sub(MINUTES - 60)) * MIB;
        json!({"kind": "major", "heap_before_bytes": after + 100 * MIB, "heap_after_bytes": after})
    });
    let finding = &summaries("", &recording.lines())[0]["findings"][0];
    assert_eq!(
        json!([finding["name"], finding["next_step"]]),
        json!(["heap-growth", "jcmd 1 GC.class_histogram"])
    );
}

#[test]
fn a_death_leads_its_service_and_the_overview_and_the_last_interval() {
    let host = a_minute_of("slow").plain_pauses(SECOND, 900 * MS);
    let host = host.process("shop").plain_pauses(SECOND, 300 * MS).process("shop").lines();
    let alive = r#""pid":3,"tid":3,"time_ns":60000000000,"type":"exit""#;
    let host =
        host.replace(alive, r#""pid":3,"time_ns":60000000001,"type":"exit","cause":"oom-killed""#);

    let first = &summaries("--by service", &host)[0];
    let text = first["findings"][0]["text"].as_str().unwrap();
    assert!(text.starts_with("In process 3, one of its 2: It was OOM-killed 60 s into"), "{text}");
    let by_interval = summaries("-i 10", &host);
    let killed = by_interval.iter().filter(|it| it["findings"][0]["name"] == "oom-killed");
    assert_eq!(killed.count(), 1);
}

#[test]
fn a_cause_of_a_later_release_is_no_error() {
    let recording = a_minute_of("shop").lines();
    let recording = recording.replace(r#""type":"exit""#, r#""type":"exit","cause":"new""#);
    assert_eq!(summaries("", &recording).len(), 1);
}
