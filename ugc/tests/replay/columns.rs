//! The columns of CSV.

use serde_json::Value;

use crate::{SCHEMA_1, SECOND_RELEASE, records, replay};

const RELEASED: &str = "start_ns,duration_ns,pid,tid,comm,language,pause,name,description,kind,\
    generation,reason,cycle,collected_objects,heap_before_bytes,heap_after_bytes,total_bytes,\
    total_after_bytes,nursery_bytes,nursery_used_bytes,promoted_bytes,promotion_rate,cpu_ns,\
    runqueue_ns,throttled_ns,blocked_ns,major_faults,safepoint_ns,bottleneck";

#[test]
fn new_columns_follow_the_released_ones_under_every_option() {
    let added = |stack: &str| {
        format!(
            "next_phase,assist_ns,evacuation_failed,background_mark_ns,explicit,{stack}caller_tid,\
             stack_truncated,copied_bytes,slop_bytes,peak_total_bytes,due,major_by,asked_for,\
             root_bytes,external_bytes,malloc_increase_bytes,marked_slots"
        )
    };
    for (options, expected) in [
        ("", added("at,thread,")),
        ("-x --why -m", added("at,thread,")),
        ("-T", format!("time,{}", added("at,thread,"))),
        ("--stack", format!("at,thread,{}", added(""))),
        ("--stack -T", format!("at,thread,time,{}", added(""))),
    ] {
        let table = replay(&format!("--format csv {options}"), SCHEMA_1).stdout;
        assert_eq!(table.lines().next().unwrap(), format!("{RELEASED},{expected}"), "{options}");
    }
}

#[test]
fn every_fact_but_a_list_is_in_its_cell() {
    let rare = r#"{"type":"gc","pid":7,"tid":7,"comm":"a","language":"custom","start_ns":1,
        "duration_ns":2,"pause":false,"name":"a","description":"a","next_phase":"b","assist_ns":3,
        "evacuation_failed":false,"background_mark_ns":4,"stack_truncated":true,"copied_bytes":5,
        "slop_bytes":6,"peak_total_bytes":7,"due":true,"major_by":"c","asked_for":"d"}"#;
    let recording = format!("{SECOND_RELEASE}{}\n", rare.replace('\n', ""));
    let table = replay("--format csv --why --concurrent --all-stops", &recording).stdout;
    let mut table = csv::Reader::from_reader(table.as_bytes());
    let header = table.headers().unwrap().clone();
    let rows = Vec::from_iter(table.records().map(Result::unwrap));
    let mut spans = records(&recording);
    spans.retain(|record| record["type"] == "gc" || record["type"] == "stall");
    assert_eq!(rows.len(), spans.len());

    for (row, span) in rows.iter().zip(&spans) {
        // A stall's row words these two in its own way.
        let is_reworded =
            |name| span["type"] == "stall" && ["pause", "description"].contains(&name);
        for (name, cell) in header.iter().zip(row).filter(|&(name, _)| !is_reworded(name)) {
            match &span[name] {
                Value::Null => assert_eq!(cell, "", "{name}"),
                Value::String(text) => assert_eq!(cell, text, "{name}"),
                Value::Number(number) => assert_eq!(cell.parse().ok(), number.as_f64(), "{name}"),
                other => assert_eq!(cell, other.to_string(), "{name}"),
            }
        }
        for name in span.as_object().unwrap().keys() {
            let has_none = ["type", "scope", "gc", "pools", "stack"].contains(&&**name);
            assert!(has_none || header.iter().any(|column| column == name), "{name}");
        }
    }
}

#[test]
fn a_row_has_the_facts_of_why_only_with_that_option() {
    for format in ["text", "csv"] {
        let has_them = |options: &str| {
            replay(&format!("--format {format} {options}"), SECOND_RELEASE)
                .stdout
                .contains("gc-work")
        };
        assert_eq!([has_them("-x"), has_them("--why")], [false, true], "{format}");
    }
}
