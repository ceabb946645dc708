//! Boehm's collector, against `GC_PRINT_STATS`.

use std::{path::Path, process::Command};

use serde_json::Value;
use ugc_tests::{
    Fields, assert_durations_agree, build, cases, command, compile, durations, harm, matches,
    modes, program, scratch, trace, traced_part,
};

const MARKING: &str = "World-stopped marking";

fn guile(executable: &Path) -> Command {
    let mut guile = command!(executable, "--no-auto-compile", program("collect.scm"));
    guile.env("GC_PRINT_STATS", "1");
    guile
}

fn debians() -> Command {
    guile("/usr/bin/guile-3.0".as_ref())
}

fn nanoseconds(log: &str, what: &str) -> Vec<f64> {
    let times = matches(log, &format!(r"{what} took (\d+) ms (\d+) ns")).into_iter();
    times
        .map(|parts| parts.map(|it| it.parse::<f64>().unwrap()))
        .map(|[ms, ns]| ms * 1e6 + ns)
        .collect()
}

fn check(guile: &mut Command, version: &str) {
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

cases! {
    debian_12 => check(&mut debians(), "8.2.2");
    debian_13 => check(&mut guile(&build("trixie/start/guile")), "8.2.");
    conda => check(debians().env("LD_PRELOAD", build("boehm/lib/libgc.so.1")), "8.2.12");
    survives => harm::survives_attach_and_detach(
        debians().env_remove("GC_PRINT_STATS").arg("forever"),
    );
    every_output => modes::assert_each_shows_every_pause(&debians(), |log| {
        traced_part(&log.stderr).matches(MARKING).count()
    });
}

#[test]
fn as_a_command_it_is_traced_from_its_start() {
    let (trace, log) = modes::trace_as_command(&debians(), "");
    assert_eq!(trace.pauses().len(), log.stderr.matches(MARKING).count());
}

#[test]
fn only_the_collection_that_the_program_asks_for_is_explicit() {
    let (trace, log) = trace(&mut debians(), "--explicit");
    let [last] = *matches(&log.stderr, r"Marking for collection #(\d+)").last().unwrap();
    assert_eq!(trace.only("gc")["cycle"].to_string(), last);
}

#[test]
fn the_incremental_mode_of_a_program_that_links_the_collector() {
    let dir = scratch();
    let mut fixture = command!(compile(&dir, "boehm.c", &["-l:libgc.a", "-Wno-unused-result"]));
    fixture.env("GC_PRINT_STATS", "1").env("GC_ENABLE_INCREMENTAL", "1");
    let (trace, log) = modes::trace_as_command(&fixture, "");
    let count = |text| log.stderr.matches(text).count();
    assert!(count(MARKING) > count("Complete collection"), "{}", log.stderr);
    assert_eq!(trace.pauses().len(), count(MARKING));
    assert_eq!(trace.stalls("operation").len(), count("Abandoned stopped marking"));
}
