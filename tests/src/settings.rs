//! Compares the settings that ugc reads with those that the runtime reports.
//!
//! A program of `tests/programs/settings` prints the runtime's report as one line: `ready`, and a
//! JSON object with the fields of a `process` record. At a line on stdin it changes what settings
//! it can, and prints `changed` and another such object.

use std::process::Command;

use serde_json::{Map, Value, json};

use crate::{Child, Trace, attach, run, ugc};

/// What the runtime knows. The cgroup's limits are not among it.
const FIELDS: [&str; 4] = ["collector", "collector_threads", "heap_limit_bytes", "settings"];

/// `--list` and a trace must give just what the program reports, and a trace must tell of its change.
/// Returns both reports.
pub fn assert_settings_agree(program: &mut Command) -> [Value; 2] {
    let mut target = Child::spawn(program);
    let first = report(&mut target, "ready");
    let listed = run(ugc("--list --format json").arg(target.pid().to_string()));
    // Of a runtime in two files, only one has them.
    let listed = listed.lines().map(|line| config(&serde_json::from_str(line).unwrap()));
    let listed = Vec::from_iter(listed.filter(|config| *config != json!({})));
    assert_eq!(listed, std::slice::from_ref(&first), "in --list");

    let mut tracer = attach(&target, "--format json");
    target.send("");
    let changed = report(&mut target, "changed");
    let mut latest = first.clone();
    while latest != changed {
        println!("waiting for a change from {latest} to {changed}");
        latest = config(&serde_json::from_str(&tracer.wait_for("\"reconfigured\"")).unwrap());
    }
    target.finish().succeeded();
    let finished = tracer.finish().succeeded();
    let trace = Trace::parse(&finished.stdout, finished.stderr);
    assert_eq!(config(trace.only("process")), first, "in a trace");
    [first, changed]
}

fn report(target: &mut Child, word: &str) -> Value {
    let line = target.wait_for(word);
    config(&serde_json::from_str(line.split_once(word).unwrap().1).expect(&line))
}

fn config(record: &Value) -> Value {
    let known = FIELDS.iter().filter(|&&name| !record[name].is_null());
    json!(Map::from_iter(known.map(|&name| (name.to_owned(), record[name].clone()))))
}
