//! Each finding, beside the case that looks like it and must get no alarm.

use serde_json::{Value, json};

use crate::{
    recording::{self, MIB, MS, Recording, SECOND},
    replay,
};

/// Its collector uses little of its CPU time.
fn a_minute_of(service: &str) -> Recording {
    recording::a_minute_of(service).cpu(10, 500)
}

fn findings(options: &str, recording: &str) -> Vec<Vec<Value>> {
    let summaries = replay(&format!("-S --format json {options}"), recording).of_type("summary");
    summaries.iter().map(|summary| summary["findings"].as_array().unwrap().clone()).collect()
}

/// The names of each summary's findings.
fn names(options: &str, recording: &str) -> Vec<String> {
    let names = |all: Vec<Value>| {
        Vec::from_iter(all.iter().map(|it| it["name"].as_str().unwrap())).join(" ")
    };
    findings(options, recording).into_iter().map(names).collect()
}

/// `expected` is the names of all its findings, of which the last has the evidence.
#[track_caller]
fn assert_finds(recording: Recording, expected: &str, evidence: &str) {
    let lines = recording.lines();
    assert_eq!(names("", &lines)[0], expected);
    let finding = findings("", &lines).remove(0).pop().unwrap();
    let is_remark = ["nothing-wrong", "too-little-data", "incomplete"].contains(&expected);
    assert_eq!(finding["alarm"], !is_remark);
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
fn waiting_is_an_alarm_if_it_has_a_share_in_a_cost_that_matters() {
    for (name, wait) in [
        ("cpu-throttled", "throttled_ns"),
        ("cpu-contention", "runqueue_ns"),
        ("page-faults", "blocked_ns"),
        ("blocked", "blocked_ns"),
    ] {
        let waiting = |length, ns| each_second(length, json!({"bottleneck": name, wait: ns}));
        assert_finds(waiting(80 * MS, 64 * MS), name, "80.0% of the time in long stops, 3.840 s");
        assert_finds(waiting(80 * MS, 24 * MS), &format!("long-pause {name}"), "30.0%");
        assert_finds(waiting(80 * MS, 8 * MS), "long-pause", "60 times for 50 ms or more");
        assert_healthy(waiting(40 * MS, 36 * MS));
    }
    assert_finds(each_second(80 * MS, json!({"cpu_ns": 4 * MS})), "off-cpu", "with --why");
}

#[test]
fn the_collectors_cpu_time_counts_however_short_its_pauses_are() {
    let shop = || recording::a_minute_of("shop").plain_pauses(SECOND, MS);
    assert_finds(shop().cpu(130, 870), "much-cpu", "13.0% of the program's CPU time");
    assert_finds(shop().cpu(90, 910), "nothing-wrong", "9.0% of the program's CPU time");
    assert_finds(shop().cpu(10, 10), "nothing-wrong", "but only 600.0 ms");
    assert_finds(shop(), "incomplete", "the collector's CPU time is unknown");

    let lines = shop().cpu(130, 870).lines();
    assert!(
        replay("--brief", &lines).words().contains("Collector: 13.0% of the CPU time, 7.800 s")
    );
    assert_eq!(names("--since 20 --until 30", &lines), ["much-cpu"]);
    assert_eq!(names("-i 20", &lines), ["much-cpu"; 3]);
}

#[test]
fn explicit_collections_are_an_alarm_once_they_cost_something() {
    let explicit = |length, is_due| {
        let facts = json!({"reason": "System.gc()", "due": is_due});
        a_minute_of("shop").pauses(6 * SECOND, length, |_| facts.clone())
    };
    let evidence = "10 pauses with the reason System.gc() took 600.0 ms";
    assert_finds(explicit(60 * MS, false), "explicit-gc", evidence);
    assert_healthy(explicit(10 * MS, false));
    assert_finds(
        explicit(60 * MS, true),
        "nothing-wrong",
        "besides 600.0 ms at moments of its own",
    );
}

#[test]
fn for_a_service_the_worst_process_counts() {
    let calm = |all: Recording, _| all.process("shop").cpu(1, 99).plain_pauses(SECOND, MS);
    let sick = a_minute_of("shop").plain_pauses(100 * MS, 20 * MS);
    let service = &findings("--by service", &(0..9).fold(sick, calm).lines())[0];
    let text = service[0]["text"].as_str().unwrap();
    assert!(service.len() == 1 && text.starts_with("In process 1, one of its 10: Much"), "{text}");
}

#[test]
fn a_gap_withholds_the_all_clear_from_those_that_it_concerns() {
    let two =
        a_minute_of("a").plain_pauses(SECOND, MS).process("b").cpu(1, 99).plain_pauses(SECOND, MS);
    let gap = json!({"type": "gap", "cause": "blind-spot", "text": "a\u{1b}"});
    let lines = two.with(SECOND, gap).lines();
    for options in ["", "--since 30", "--by service"] {
        let mut found = names(options, &lines);
        found.sort();
        assert_eq!(found, ["incomplete", "nothing-wrong"], "{options}");
    }
    let text = replay("--brief", &lines).words();
    assert!(text.contains(r"b: Not everything was seen: a\u{1b}."), "{text}");

    // ugc may learn of missed children only after their parent has exited.
    let late = r#"{"type":"gap","cause":"children","text":"2 children"}"#;
    let one =
        each_second(MS, json!({})).lines().replace(r#""wide":true"#, r#""wide":false"#) + late;
    assert_eq!([names("", &one), names("--until 30", &one)], [["incomplete"]; 2]);
}

#[test]
fn stalls_are_told_apart_by_what_was_waited_for() {
    let stalls = |name, scope, length| {
        each_second(length, json!({"type": "stall", "name": name, "scope": scope, "gc": true}))
    };
    let evidence = "60 allocation stalls took 1.200 s";
    assert_finds(stalls("allocation", "thread", 20 * MS), "memory-stalls", evidence);
    assert_finds(stalls("safepoint", "process", 60 * MS), "safepoint", "3.600 s in all");
    assert_healthy(stalls("allocation", "thread", MS));
}

#[test]
fn promotion_is_an_alarm_if_it_is_of_most_of_the_nursery_and_costly() {
    let promoting = |length, mebibytes: u64| {
        let facts = json!({"nursery_used_bytes": 10 * MIB, "promoted_bytes": mebibytes * MIB});
        each_second(length, facts)
    };
    assert_finds(promoting(60 * MS, 8), "long-pause promotion", "480.0 MiB of 600.0 MiB (80.0%)");
    assert_finds(promoting(60 * MS, 4), "long-pause", "");
    assert_healthy(promoting(MS, 8));
    // As in V8: nothing dies, and the half that is not promoted now will be next time.
    let sizes = json!({
        "kind": "minor", "nursery_used_bytes": 2 * MIB, "promoted_bytes": MIB,
        "heap_before_bytes": 9 * MIB, "heap_after_bytes": 9 * MIB,
    });
    assert_finds(each_second(60 * MS, sizes), "long-pause promotion", "(100.0%)");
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
    for (language, name, is_alarm) in
        [("python", "resident-growth", true), ("java", "possible-leak", false)]
    {
        let host = a_minute_of("shop").resident(|t| 100 + t).process("idle").lines();
        let host = host.replace("java", language);
        let finding = &replay("-S --format json", &host).of_type("summary")[0]["findings"][0];
        assert_eq!(json!([finding["name"], finding["alarm"]]), json!([name, is_alarm]));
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
    for (period, verdict) in [(10 * MS, "Nothing is wrong"), (11 * MS, "Too little")] {
        let hectic = Recording::lasting(1).process("shop").plain_pauses(period, MS / 4);
        assert!(replay("-S", hectic.cpu(0, 500).lines()).stdout.contains(verdict));
    }
    let lossy = each_second(MS, json!({})).with(SECOND, json!({"type": "lost", "count": 9}));
    assert_finds(lossy, "incomplete", "lost 9 events");

    let filtered = replay("--format json -M 5", each_second(MS, json!({})).lines()).stdout;
    assert!(replay("-S", filtered).words().contains("collections may be missing"));
    let explicit = replay("--format json --explicit", each_second(MS, json!({})).lines()).stdout;
    assert!(replay("-S", explicit).words().contains("--explicit"));
}

#[test]
fn several_processes_get_one_table_first_with_the_worst_on_top() {
    let host = a_minute_of("calm").plain_pauses(SECOND, MS);
    let host = host.process("busy").cpu(45, 855).plain_pauses(SECOND, 45 * MS);
    let host = host.process("leaky").live_heap(|t| 100 + t).process("leaky").lines();
    let summary = replay("-S", &host).words();
    let parts = [
        "Overview of 4 processes, worst first",
        "leaky java 3 60 - 0.1% 1.000 ms 1.000 ms - 159.0 MiB +60.0 heap-growth",
        "busy java 2 60 5.0% 4.5% 45.00 ms 45.00 ms - - - -",
        "calm java 1 60 2.0% 0.1%",
        "leaky (3): Its live heap grows",
        "CPU time or its pauses in busy, calm.",
        "A leak is not ruled out in busy, calm.",
        "Too little was seen to judge 1 of the 2 processes of leaky.",
        "Summary of java process 3",
    ];
    let places =
        parts.map(|part| summary.find(part).unwrap_or_else(|| panic!("{part}: {summary}")));
    assert!(places.is_sorted(), "{summary}");
    assert!(!replay("--brief", &host).stdout.contains("Summary of"));
}

#[test]
fn after_six_hours_more_time_is_not_the_remedy() {
    let hours = || Recording::lasting(21_601).process("shop").cpu(1, 500);
    let one_size = |number| match number {
        0 => json!({"kind": "major", "heap_before_bytes": 9, "heap_after_bytes": 5}),
        _ => json!({}),
    };
    for (recording, lack) in [
        (hours().plain_pauses(60 * SECOND, MS), "the trace has no sizes of its memory."),
        (hours().pauses(60 * SECOND, MS, one_size), "that takes two sizes of its live heap"),
    ] {
        let summary = replay("-S", recording.lines()).words();
        assert!(summary.contains("0.0% of 6.0 h"), "{summary}");
        assert!(summary.contains(&format!("A leak is not ruled out: {lack}")), "{summary}");
    }
}

#[test]
fn the_figures_of_several_processes_say_what_they_are() {
    let pool = (0..13).fold(Recording::lasting(42), |pool, _| {
        pool.process("shop").cpu(1, 500).plain_pauses(SECOND, 20 * MS)
    });
    let summary = replay("-S --by service", pool.lines()).words();
    assert!(summary.contains("its 13 processes stood still for a mean of 2.0%"), "{summary}");
    assert!(summary.contains("counts and times are sums, shares are means"), "{summary}");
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
