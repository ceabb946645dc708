//! Boehm's collector, against `GC_PRINT_STATS`.

use std::{path::Path, process::Command};

use serde_json::Value;

use crate::{
    Fields, assert_durations_agree, command, durations, matches, program, trace, traced_part,
};

pub const MARKING: &str = "World-stopped marking";

pub fn guile(executable: &Path) -> Command {
    let mut guile = command!(executable, "--no-auto-compile", program("collect.scm"));
    guile.env("GC_PRINT_STATS", "1");
    guile
}

fn nanoseconds(log: &str, what: &str) -> Vec<f64> {
    let times = matches(log, &format!(r"{what} took (\d+) ms (\d+) ns")).into_iter();
    times
        .map(|parts| parts.map(|it| it.parse::<f64>().unwrap()))
        .map(|[ms, ns]| ms * 1e6 + ns)
        .collect()
}

pub fn check(guile: &mut Command, version: &str) {
    let (trace, log) = trace(guile, "");
    trace.assert_is_whole("boehm");
    assert!(trace.only("process").text("version").starts_with(version));
    let (pauses, log) = (trace.pauses(), traced_part(&log.stderr));
    assert_durations_agree("boehm, marking", durations(&pauses), nanoseconds(log, MARKING));

    let numbers = matches::<1>(log, r"Marking for collection #(\d+)");
    let cycles = Vec::from_iter(pauses.iter().map(|pause| pause["cycle"].to_string()));
    assert_eq!(cycles, numbers.concat());

    let stalls = trace.of_type("stall");
    assert!(stalls.iter().all(|stall| stall["scope"] == "thread"));
    let whole = |(around, pause): (&[&Value], u64)| durations(around).iter().sum::<u64>() + pause;
    let wholes = stalls.chunks(2).zip(durations(&pauses)).map(whole);
    assert_durations_agree("boehm, whole", wholes, nanoseconds(log, "Complete collection"));
}
