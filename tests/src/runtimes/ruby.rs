//! Ruby, against `GC.count`, `GC.latest_gc_info` and its events for each pause.

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::Value;

use crate::{Fields, assert_durations_agree, compile, program, scratch, trace};

pub fn check(label: &str, ruby: &mut Command, route: &str) {
    let dir = scratch();
    let extension = dir.path().join("ruby_pauses.so");
    fs::rename(compile(&dir, "ruby_pauses.c", &["-shared", "-fPIC"]), &extension).unwrap();
    let pause_log = dir.path().join("pauses");
    ruby.arg("-r").arg(extension).env("PAUSE_LOG", &pause_log);
    let (trace, log) = trace(ruby.arg(program("collect.rb")), "--concurrent");
    let logged: Vec<Vec<&str>> = log
        .stdout
        .lines()
        .filter_map(|line| Some(line.strip_prefix("gc ")?.split(' ').collect()))
        .collect();
    assert_eq!((trace.only("process").text("route"), &*trace.stderr), (route, ""));

    let pauses = trace.pauses();
    check_marking(label, &pauses, &fs::read_to_string(pause_log).unwrap());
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

fn check_marking(label: &str, pauses: &[&Value], log: &str) {
    let numbers = |line: &str| line.split(' ').map(|number| number.parse().unwrap()).collect();
    let mut logged: Vec<Vec<u64>> = log.lines().map(numbers).collect();
    logged.retain(|line| line[0] >= pauses[0].number("cycle"));
    let marks: Vec<_> = pauses.iter().filter(|pause| pause["name"] == "mark").collect();
    assert_eq!(
        marks.iter().map(|mark| mark.number("cycle")).collect::<Vec<_>>(),
        logged.iter().map(|line| line[0]).collect::<Vec<_>>(),
        "{label}: the cycles of the pauses that mark"
    );

    let steps = || marks.iter().zip(&logged).filter(|(_, line)| line[2] == 1);
    assert_durations_agree(
        &format!("{label}, steps of marking"),
        steps().map(|(mark, _)| mark.number("duration_ns")),
        steps().map(|(_, line)| line[1] as f64),
    );
}
