//! Go against `GODEBUG=gctrace=1`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Fields, Trace, assert_durations_agree, build, command, program, run, trace};

pub const CGO: &str = "CGO_ENABLED=1";

/// One line of the log.
#[derive(Debug)]
pub struct Cycle {
    pub number: u64,
    /// Of sweep termination, concurrent marking and mark termination.
    pub nanoseconds: [f64; 3],
    /// The heap when marking ended, and what was marked, both rounded down.
    pub mebibytes: [u64; 2],
}

pub fn cycles(stderr: &str) -> Vec<Cycle> {
    let line = r"gc (\d+) @.*: ([\d.]+)\+([\d.]+)\+([\d.]+) ms clock.* \d+->(\d+)->(\d+) MB";
    let cycle = |found: regex::Captures| Cycle {
        number: found[1].parse().unwrap(),
        nanoseconds: [2, 3, 4].map(|n| found[n].parse::<f64>().unwrap() * 1e6),
        mebibytes: [5, 6].map(|n| found[n].parse().unwrap()),
    };
    Regex::new(line).unwrap().captures_iter(stderr).map(cycle).collect()
}

/// Builds `collect.go` into `dir` with a release such as `1.19`. Settings are flags, or variables
/// of the environment.
pub fn compile(dir: &TempDir, release: &str, settings: &[&str]) -> PathBuf {
    compile_program(dir, "collect.go", release, settings)
}

/// As [`compile`], for any Go program of `tests/programs`.
pub fn compile_program(dir: &TempDir, source: &str, release: &str, settings: &[&str]) -> PathBuf {
    let output = dir.path().join(source.trim_end_matches(".go"));
    let mut go = command!(build(&format!("go-{release}/bin/go")), "build", "-o", &output);
    go.env("CGO_ENABLED", "0").env("CC", "gcc");
    for setting in settings {
        match setting.split_once('=') {
            Some((name, value)) if !name.starts_with('-') => go.env(name, value),
            _ => go.arg(setting),
        };
    }
    go.arg(program(source)).args(settings.contains(&CGO).then(|| program("cgo.go")));
    run(go.env("GOCACHE", build("go-cache")).env("GOTOOLCHAIN", "local").env_remove("GOROOT"));
    output
}

/// Has the Go program that `command` runs write its log, and collect nothing until it is ready.
pub fn logging(command: &mut Command) -> &mut Command {
    command.env("GODEBUG", "gctrace=1").env("GOGC", "off")
}

pub fn named<'a>(trace: &'a Trace, name: &str) -> Vec<&'a Value> {
    trace.of_type("gc").into_iter().filter(|record| record["name"] == name).collect()
}

pub fn check(label: &str, release: &str, executable: &Path) -> Trace {
    let (trace, log) = trace(logging(&mut command!(executable)), "--concurrent");
    assert_eq!(trace.stderr, "", "{label}");
    assert!(trace.only("process").text("version").starts_with(&format!("{release}.")), "{label}");
    let cycles = cycles(&log.stderr);
    assert_times_agree(label, &trace, &cycles);

    // The log leaves retries out. The runtime's metrics count them, and no stop that is not GC's.
    let totals = format!("cycles {} pauses {}\n", cycles.len(), trace.pauses().len());
    assert!(log.stdout.ends_with(&totals), "{label}: {} against {totals}", log.stdout);

    for name in ["sweep termination", "mark termination", "cycle"] {
        let numbers = named(&trace, name).into_iter().map(|record| record.number("cycle"));
        assert!(numbers.eq(cycles.iter().map(|cycle| cycle.number)), "{label}: cycles of {name}");
    }
    let sized = trace.of_type("gc").into_iter().filter(|r| r.get("heap_before_bytes").is_some());
    let sizes = sized.map(|r| ["heap_before_bytes", "heap_after_bytes"].map(|f| r.number(f) >> 20));
    let logged: Vec<_> = cycles.iter().map(|cycle| cycle.mebibytes).collect();
    assert_eq!(sizes.collect::<Vec<_>>(), logged, "{label}");
    trace
}

/// Takes a trace made with `--concurrent`.
pub fn assert_times_agree(label: &str, trace: &Trace, cycles: &[Cycle]) {
    for (name, phases) in [("sweep termination", 0..1), ("mark termination", 2..3), ("cycle", 0..3)]
    {
        assert_durations_agree(
            &format!("{label}, {name}"),
            named(trace, name).iter().map(|record| record.number("duration_ns")),
            cycles.iter().map(|cycle| cycle.nanoseconds[phases.clone()].iter().sum()),
        );
    }
}
