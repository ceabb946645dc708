use std::{fs, path::Path, process::Command};

use tempfile::TempDir;
use ugc_tests::{
    Child, Fields, Trace, altered_copy, command, modes, program,
    runtimes::spidermonkey::{check, logging},
    scratch, trace, ugc,
};

#[test]
fn a_stripped_build_agrees_with_its_log() {
    let (trace, log) = trace(logging(&mut command!("gjs", program("gjs.js"))), "--why");
    assert_eq!((trace.only("process").text("route"), &*trace.stderr), ("code", ""));
    check("gjs", &trace, &log.stderr, "go\n");
    assert!(trace.pauses().iter().all(|pause| pause.get("bottleneck").is_some()));
}

#[test]
fn every_mode_and_format_shows_each_collection() {
    modes::assert_each_shows_every_pause(logging(&mut command!("gjs", program("gjs.js"))), |log| {
        let is_collection = |line: &&str| line.contains('%') || line.contains(" -> ");
        log.stderr.split_once("go\n").unwrap().1.lines().filter(is_collection).count()
    });
}

#[test]
fn a_command_is_traced_from_its_first_collection() {
    let dir = scratch();
    let output = dir.path().join("output");
    let mut tracer = ugc("--format json -o");
    tracer.arg(&output).args(["--", "gjs"]).arg(program("gjs.js"));
    let log = Child::spawn(logging(&mut tracer)).finish().succeeded().stderr;
    let trace = Trace::parse(&fs::read_to_string(output).unwrap(), String::new());
    check("gjs from its start", &trace, &log, "");
}

/// gjs, on a copy of its engine in which one string differs.
fn altered_gjs(dir: &TempDir, from: &str, to: &str) -> Command {
    const ENGINE: &str = "libmozjs-102.so.0";
    let engine = Path::new("/usr/lib/x86_64-linux-gnu").join(ENGINE);
    altered_copy(&engine, &dir.path().join(ENGINE), from, to);
    let mut gjs = command!("gjs", program("gjs.js"));
    gjs.env("LD_LIBRARY_PATH", dir.path());
    gjs
}

#[test]
fn an_unknown_nursery_loses_only_its_sizes() {
    let dir = scratch();
    let (trace, log) = trace(logging(&mut altered_gjs(&dir, "bytes_tenured", "bytes_renamed")), "");
    assert_eq!(trace.stderr.matches("no nursery, promoted: ").count(), 1, "{}", trace.stderr);
    let minors: Vec<_> = trace.pauses().into_iter().filter(|p| p["kind"] == "minor").collect();
    let logged = log.stderr.split_once("go\n").unwrap().1.lines();
    assert_eq!(minors.len(), logged.filter(|line| line.contains('%')).count());
    assert!(minors.iter().any(|minor| minor["reason"] == "OUT_OF_NURSERY"));
    assert!(minors.iter().all(|minor| minor.get("promoted_bytes").is_none()));
}

#[test]
fn an_unknown_stripped_version_keeps_every_fact() {
    let dir = scratch();
    let mut gjs = altered_gjs(&dir, "JavaScript-C102", "JavaScript-C999");
    let (trace, log) = trace(logging(&mut gjs), "");
    assert!(trace.only("process").text("version").starts_with("999.") && trace.stderr.is_empty());
    check("gjs 999", &trace, &log.stderr, "go\n");
}

#[test]
fn a_stripped_build_whose_logs_are_not_found_is_refused() {
    let dir = scratch();
    let target = Child::ready(&mut altered_gjs(&dir, "orGC:", "orGX:"));
    let refusal = Child::spawn(ugc("").arg(target.pid().to_string())).finish();
    refusal.assert_failed(1, &["no function that uses the string \"MinorGC:\"", "debug symbols"]);
}
