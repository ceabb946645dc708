//! Ruby, against `GC.count` and `GC.latest_gc_info`.

use std::{collections::BTreeMap, process::Command};

use serde_json::Value;

use crate::{Fields, assert_durations_agree, program, trace};

pub fn check(label: &str, ruby: &mut Command, route: &str) {
    let (trace, log) = trace(ruby.arg(program("collect.rb")), "--concurrent");
    let logged: Vec<Vec<&str>> = log
        .stdout
        .lines()
        .filter_map(|line| Some(line.strip_prefix("gc ")?.split(' ').collect()))
        .collect();
    assert_eq!(trace.only("process")["route"], route);
    assert_eq!(
        trace.stderr.matches("incremental marking are missed").count(),
        usize::from(route == "usdt")
    );

    let pauses = trace.pauses();
    assert!(
        pauses.is_sorted_by(
            |a, b| a.number("start_ns") + a.number("duration_ns") <= b.number("start_ns")
        ),
        "pauses overlap"
    );
    let mut cycles: BTreeMap<u64, Vec<&Value>> = BTreeMap::new();
    pauses.iter().for_each(|&pause| cycles.entry(pause.number("cycle")).or_default().push(pause));
    assert_eq!(
        cycles.keys().map(u64::to_string).collect::<Vec<_>>(),
        logged.iter().map(|line| line[0]).collect::<Vec<_>>()
    );
    for (steps, logged) in cycles.values().zip(&logged) {
        assert!(
            steps.iter().all(|step| step["kind"] == logged[1] && step["reason"] == logged[2]),
            "{logged:?}: {steps:?}"
        );
        let mut stages: Vec<&str> = steps.iter().map(|step| step.text("description")).collect();
        stages.dedup();
        assert_eq!(stages, ["GC mark stage", "GC sweep stage"], "{logged:?}");
    }

    let timed = || cycles.values().zip(&logged).filter(|(_, logged)| logged[3] != "0");
    let traced =
        timed().map(|(steps, _)| steps.iter().map(|step| step.number("duration_ns")).sum());
    assert_durations_agree(label, traced, timed().map(|(_, logged)| logged[3].parse().unwrap()));

    assert!(trace.spans().len() > 5, "{label}: no lazy sweeps");
    for span in trace.spans() {
        let sweeps: Vec<_> =
            cycles[&span.number("cycle")].iter().filter(|step| step["name"] == "sweep").collect();
        let end = |record: &Value| record.number("start_ns") + record.number("duration_ns");
        assert_eq!(
            (&span["start_ns"], end(span)),
            (&sweeps[0]["start_ns"], end(sweeps[sweeps.len() - 1]))
        );
    }
    println!("{label}: {} cycles in {} pauses", cycles.len(), pauses.len());
}
