//! Bun, against `BUN_JSC_logGC`. None of its builds has an unwind table.

use std::{collections::BTreeSet, process::Command};

use serde_json::Value;
use ugc_tests::{
    Child, Fields, assert_durations_agree, build, cases, command, durations, harm, matches, modes,
    program, trace, traced_part, ugc,
};

/// The milliseconds of a pause, and what follows them.
const PAUSE: &str = r"p=([\d.]+)ms \(max [\d.]+\)(\.\.\.|, cycle)";

fn quiet(release: &str) -> Command {
    collecting(command!(build(&format!("bun-{release}/bin/bun"))))
}

fn collecting(mut bun: Command) -> Command {
    bun.arg(program("collect.cjs")).env("DO_NOT_TRACK", "1");
    bun
}

fn bun(release: &str) -> Command {
    logging(quiet(release))
}

fn logging(mut bun: Command) -> Command {
    bun.env("BUN_JSC_logGC", "1");
    bun
}

fn nanoseconds(milliseconds: &str) -> f64 {
    milliseconds.parse::<f64>().unwrap() * 1e6
}

fn check(release: &str) {
    check_build(bun(release), release);
}

fn check_build(mut bun: Command, release: &str) {
    let (trace, log) = trace(&mut bun, "--concurrent");
    trace.assert_is_whole("bun");
    assert!(trace.only("process").text("version").starts_with(&format!("{release}.")));
    let (pauses, log) = (trace.pauses(), traced_part(&log.stderr));
    let logged = matches(log, PAUSE);
    assert_durations_agree("bun", durations(&pauses), logged.iter().map(|[ms, _]| nanoseconds(ms)));

    let mut cycle = 1;
    for (pause, [_, ending]) in pauses.iter().zip(logged) {
        let description = if ending == "..." { "GC mark" } else { "GC finish" };
        assert_eq!((pause.text("description"), pause.number("cycle")), (description, cycle));
        cycle += u64::from(ending != "...");
    }
    assert!(pauses.len() as u64 >= cycle, "no cycle had a second pause in\n{log}");
    assert_eq!(trace.stalls("operation").len(), pauses.len());

    let cycles = matches(log, r"cycle ([\d.]+)ms END").into_iter().map(|[ms]| nanoseconds(ms));
    assert_durations_agree("bun, cycles", durations(&trace.spans()), cycles);
}

cases! {
    v1_2 => check("1.2");
    v1_3 => check("1.3");
    v1_5 => check("1.5");
    musl => crate::musl::with_bun(|bun| check_build(logging(collecting(bun)), "1.5"));
    survives => harm::survives_attach_and_detach(quiet("1.3").arg("forever"));
    every_output => modes::assert_each_shows_every_pause(&bun("1.3"), |log| {
        traced_part(&log.stderr).matches("p=").count()
    });
}

#[test]
fn as_a_command_it_is_traced_from_its_start_and_in_its_workers() {
    let (trace, log) = modes::trace_as_command(bun("1.5").arg("worker"), "");
    let pauses = trace.pauses();
    assert_eq!(pauses.len(), log.stderr.matches("ms (max ").count());
    let is_last = |pause: &&&Value| pause["name"] == "finish";
    let cycles = pauses.iter().filter(is_last).map(|pause| pause.number("cycle"));
    let cycles = BTreeSet::from_iter(cycles);
    assert_eq!(cycles.len(), log.stderr.matches("ms END]").count());
    let heaps = BTreeSet::from_iter(matches::<1>(&log.stderr, r"GC<(0x\w+)>: START"));
    assert!(heaps.len() > 1, "no worker collected");
}

#[test]
fn it_is_not_taken_for_node() {
    let target = Child::ready(&mut quiet("1.3"));
    let finished = Child::spawn(&mut ugc(&format!("-l node {}", target.pid()))).finish();
    finished.assert_failed(1, &["runs bun, not node"]);
}
