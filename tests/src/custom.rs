//! Custom probes, against what `marksweep.c` logs.

use std::{path::Path, process::Command};

use serde_json::Value;

use crate::{Child, Fields, Finished, Trace, assert_durations_agree, command, trace, ugc};

pub fn logged<'a>(log: &'a str, kind: &str) -> Vec<Vec<&'a str>> {
    log.lines()
        .filter_map(|line| Some(line.strip_prefix(kind)?.split_whitespace().collect()))
        .collect()
}

/// Its operations and its phases must equal the statistics that it keeps itself.
pub fn check_operations(marksweep: &Path) {
    let options = "-s --begin timer_begin --end timer_end --label str(*arg0) --phase enter_phase --label arg0";
    let (trace, log) = trace(&mut command!(marksweep), options);
    let (operations, pauses) = (logged(&log.stdout, "operation "), trace.pauses());
    assert_eq!(
        pauses.iter().map(|p| p.text("name")).collect::<Vec<_>>(),
        operations.iter().map(|o| o[0]).collect::<Vec<_>>()
    );
    assert_durations_agree(
        "mark and sweep",
        pauses.iter().map(|p| p.number("duration_ns")),
        operations.iter().map(|o| o[1].parse().unwrap()),
    );

    let summary = trace.only("summary");
    let kind = |name: &str| {
        summary["kinds"].as_array().unwrap().iter().find(|kind| kind["name"] == name).unwrap()
    };
    for name in ["collect", "mark", "sweep"] {
        assert_eq!(
            kind(name).number("count") as usize,
            operations.iter().filter(|o| o[0] == name).count()
        );
    }
    assert_eq!(summary["gc_ns"], kind("collect")["total_ns"], "nested spans count once");

    let is_of_phases = |transition: &&Value| transition.text("from").parse::<u8>().is_ok();
    let matrix = summary["transitions"].as_array().unwrap().iter().filter(is_of_phases);
    let matrix: Vec<String> =
        matrix.map(|t| format!("{} {} {}", t.text("from"), t.text("to"), t["count"])).collect();
    assert_eq!(
        matrix,
        logged(&log.stdout, "transition ").iter().map(|t| t.join(" ")).collect::<Vec<_>>()
    );
    assert_eq!(matrix.len(), 5);
}

/// A span ends where its function returns, through a tail call.
pub fn check_call(marksweep: &Path) {
    let (trace, log) = trace(&mut command!(marksweep), "--begin marksweep:collect");
    let logged =
        logged(&log.stdout, "operation collect ").into_iter().map(|o| o[0].parse().unwrap());
    assert_durations_agree(
        "collect",
        trace.pauses().iter().map(|p| p.number("duration_ns")),
        logged,
    );
    assert!(
        trace
            .pauses()
            .iter()
            .all(|pause| pause["name"] == "collect" && pause["language"] == "custom")
    );
}

/// As `trace` does, for options that hold spaces.
pub fn trace_with(program: &mut Command, options: &[&str]) -> (Trace, Finished) {
    let mut target = Child::ready(program);
    let mut tracer = Child::spawn(ugc("--format json").args(options).arg(target.pid().to_string()));
    tracer.wait_for("process");
    target.send("go");
    let log = target.finish().succeeded();
    (tracer.finish().into(), log)
}

/// The labels of the USDT probes that `fixture` fires must be the values that it prints.
pub fn check_operands(fixture: &Path) {
    let options = "--begin usdt:test:begin --end usdt:test:end --label arg0";
    let (trace, log) = trace(&mut command!(fixture), options);
    let expected = logged(&log.stdout, "value ").concat();
    assert!(!expected.is_empty(), "{}", log.stdout);
    assert_eq!(Vec::from_iter(trace.pauses().iter().map(|pause| pause.text("name"))), expected);
}
