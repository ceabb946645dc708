//! Each finding, beside the case that looks like it and must get no alarm.

use serde_json::{Value, json};

use crate::{
    recording::{MIB, MS, Recording, SECOND, a_minute_of},
    replay,
};

#[track_caller]
fn assert_finds(recording: Recording, name: &str, evidence: &str) {
    let summaries = replay("-S --format json", recording.lines()).of_type("summary");
    let [finding] = &summaries[0]["findings"].as_array().unwrap()[..] else {
        panic!("{}", summaries[0]["findings"])
    };
    let is_remark = ["nothing-wrong", "too-little-data", "incomplete"].contains(&name);
    assert_eq!((&finding["name"], &finding["alarm"]), (&json!(name), &json!(!is_remark)));
    assert!(finding["text"].as_str().unwrap().contains(evidence), "{finding}");
}

#[track_caller]
fn assert_healthy(recording: Recording) {
    assert_finds(recording, "nothing-wrong", "Nothing is wrong");
}

fn each_second(length_ns: u64, facts: Value) -> Recording {
    a_minute_of("shop").pauses(SECOND, length_ns, |_| facts.clone())
}

#[test]
fn waiting_is_an_alarm_if_it_is_most_of_a_cost_that_matters() {
    for (name, wait) in [
        ("cpu-throttled", "throttled_ns"),
        ("cpu-contention", "runqueue_ns"),
        ("page-faults", "blocked_ns"),
        ("blocked", "blocked_ns"),
    ] {
        let waiting = |length, ns| each_second(length, json!({"bottleneck": name, wait: ns}));
        assert_finds(waiting(40 * MS, 30 * MS), name, "1.800 s of 2.400 s (75.0%)");
        assert_healthy(waiting(40 * MS, 15 * MS));
        assert_healthy(waiting(4 * MS, 3 * MS));
    }
    assert_finds(each_second(40 * MS, json!({"cpu_ns": 4 * MS})), "off-cpu", "run with --why");
}

#[test]
fn explicit_collections_are_an_alarm_once_they_are_a_habit() {
    let explicit = |count| {
        let reason = |n| if n < count { "System.gc()" } else { "Allocation Failure" };
        a_minute_of("shop").pauses(6 * SECOND, 10 * MS, |n| json!({"reason": reason(n)}))
    };
    assert_finds(explicit(4), "explicit-gc", "4 pauses with the reason System.gc() took 40.00 ms");
    assert_healthy(explicit(1));
}

#[test]
fn stalls_are_told_apart_by_what_was_waited_for() {
    let stalls = |name, scope, length| {
        each_second(length, json!({"type": "stall", "name": name, "scope": scope, "gc": true}))
    };
    let evidence = "60 allocation stalls took 1.200 s";
    assert_finds(stalls("allocation", "thread", 20 * MS), "memory-stalls", evidence);
    assert_finds(stalls("safepoint", "process", 20 * MS), "safepoint", "1.200 s of 1.200 s");
    assert_healthy(stalls("allocation", "thread", MS));
}

#[test]
fn promotion_is_an_alarm_if_it_is_of_most_of_the_nursery_and_costly() {
    let promoting = |length, mebibytes: u64| {
        let facts = json!({"nursery_used_bytes": 10 * MIB, "promoted_bytes": mebibytes * MIB});
        each_second(length, facts)
    };
    assert_finds(promoting(20 * MS, 8), "promotion", "480.0 MiB of 600.0 MiB (80.0%)");
    assert_healthy(promoting(20 * MS, 4));
    assert_healthy(promoting(MS, 8));
    // As in V8: nothing dies, and the half that is not promoted now will be next time.
    let sizes = json!({
        "kind": "minor", "nursery_used_bytes": 2 * MIB, "promoted_bytes": MIB,
        "heap_before_bytes": 9 * MIB, "heap_after_bytes": 9 * MIB,
    });
    assert_finds(each_second(20 * MS, sizes), "promotion", "(100.0%)");
}

#[test]
fn growth_is_an_alarm_until_it_levels_off() {
    let shop = || a_minute_of("shop");
    assert_finds(shop().live_heap(|t| 100 + t), "heap-growth", "grows by 60.00 MiB a minute");
    assert_healthy(shop().live_heap(|t| 100 + t.min(30)));
    assert_healthy(shop().live_heap(|_| 100).resident(|t| 100 + t));
}

#[test]
fn growing_resident_memory_is_an_alarm_except_in_a_jvm() {
    for (language, is_alarm) in [("python", true), ("java", false)] {
        let host = a_minute_of("shop").resident(|t| 100 + t).process("idle").lines();
        let host = host.replace("java", language);
        let finding = &replay("-S --format json", &host).of_type("summary")[0]["findings"][0];
        assert_eq!(
            json!([finding["name"], finding["alarm"]]),
            json!(["resident-growth", is_alarm])
        );
        assert!(replay("--brief", host).words().contains("grows by 60.00 MiB a minute"));
    }
}

#[test]
fn a_great_cost_is_an_alarm_even_without_a_cause() {
    assert_finds(each_second(150 * MS, json!({})), "much-time-stopped", "15.0% of 60.00 s");
    let one_pause = a_minute_of("shop").plain_pauses(60 * SECOND, 300 * MS);
    assert_finds(one_pause, "long-pause", "at most for 300.0 ms");
}

#[test]
fn no_all_clear_is_given_on_too_little() {
    let brief = Recording::lasting(2).process("shop").plain_pauses(SECOND, MS);
    assert_finds(brief, "too-little-data", "Too little was seen");
    // 100 pauses in half a second, which take 5% and 15% of it.
    for (length, verdict) in [(MS / 4, "Nothing is wrong"), (MS * 3 / 4, "Too little")] {
        let hectic = Recording::lasting(1).process("shop").plain_pauses(5 * MS, length);
        assert!(replay("-S --until 0.5", hectic.lines()).stdout.contains(verdict));
    }
    let lossy = each_second(MS, json!({})).with(SECOND, json!({"type": "lost", "count": 9}));
    assert_finds(lossy, "incomplete", "lost 9 events");

    let filtered = replay("--format json -M 5", each_second(MS, json!({})).lines()).stdout;
    assert!(replay("-S", filtered).words().contains("Collections may be missing"));
    let explicit = replay("--format json --explicit", each_second(MS, json!({})).lines()).stdout;
    assert!(replay("-S", explicit).words().contains("--explicit"));
}

#[test]
fn several_processes_get_one_table_first_with_the_worst_on_top() {
    let host = a_minute_of("calm").plain_pauses(SECOND, MS);
    let host = host.process("busy").plain_pauses(SECOND, 50 * MS);
    let host = host.process("leaky").live_heap(|t| 100 + t).process("leaky").lines();
    let summary = replay("-S", &host).words();
    let parts = [
        "Overview of 4 processes, worst first",
        "leaky java 3 60 0.1% 1.000 ms 1.000 ms - 159.0 MiB +60.0 heap-growth",
        "busy java 2 60 5.0% 50.00 ms 50.00 ms - - - -",
        "calm java 1 60 0.1%",
        "leaky (3): The live heap grows",
        "Nothing is wrong in busy, calm, 1 of the 2 processes of leaky.",
        "longer trace to rule out a leak in busy, calm,",
        "Summary of java process 3",
    ];
    let places =
        parts.map(|part| summary.find(part).unwrap_or_else(|| panic!("{part}: {summary}")));
    assert!(places.is_sorted(), "{summary}");
    assert!(!replay("--brief", &host).stdout.contains("Summary of"));
}

#[test]
fn the_terms_of_the_tables_are_explained_beside_them() {
    let summary = replay("-S", crate::SCHEMA_1).words();
    for term in [
        "INIT 3.539 ms - (before the trace",
        "ms (the mutator: the program",
        "MiB (taken from the system, and not in use",
    ] {
        assert!(summary.contains(term), "{term}: {summary}");
    }
}
