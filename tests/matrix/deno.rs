//! Deno, against `--trace-gc` and `--trace-incremental-marking`.

use std::process::Command;

use ugc_tests::{
    Child, Fields, assert_durations_agree, build, cases, command, durations, harm, matches, modes,
    program, trace, traced_part, ugc,
};

/// This one has no unwind table.
const LATEST: &str = "deno-2.9/deno";
/// The collector, the heap before and after, the milliseconds and the reason.
const LOG_LINE: &str = concat!(
    r"ms: (?:Incremental )?(Scavenge|Mark-Compact).*? ([\d.]+) \([\d.]+\) -> ([\d.]+) ",
    r".*? ([\d.]+) / [\d.]+ ms .*current mu = [\d.]+\) ([^;\n]*)",
);

/// V8 writes its log through C's buffered stdout.
fn deno(executable: &str, flags: &str) -> Command {
    let flags = format!("--v8-flags=--expose-gc{flags}");
    let mut deno = command!("stdbuf", "-oL", build(executable), "run", "--allow-read", flags);
    deno.arg(program("collect.cjs")).env("DENO_NO_UPDATE_CHECK", "1");
    deno
}

fn check(executable: &str) {
    let mut deno = deno(executable, ",--trace-gc,--trace-incremental-marking");
    let (trace, log) = trace(deno.arg("worker"), "");
    trace.assert_is_whole("deno");
    let (pauses, log) = (trace.pauses(), traced_part(&log.stdout));
    let logged = matches(log, LOG_LINE);
    let logged_ns = logged.iter().map(|[_, _, _, ms, _]| ms.parse::<f64>().unwrap() * 1e6);
    assert_durations_agree("deno", durations(&pauses), logged_ns);
    assert!(pauses.iter().any(|pause| pause["tid"] != pause["pid"]), "no worker collected");

    for (pause, &[collector, before, after, _, reason]) in pauses.iter().zip(&logged) {
        let expected = match collector {
            "Scavenge" => ["GC scavenge", "minor", reason],
            _ => ["GC mark-sweep-compact", "major", reason],
        };
        assert_eq!(["description", "kind", "reason"].map(|fact| pause.text(fact)), expected);
        assert_eq!(pause["explicit"], reason == "testing");
        let mib = |fact| format!("{:.1}", pause.number(fact) as f64 / f64::from(1 << 20));
        assert_eq!(["heap_before_bytes", "heap_after_bytes"].map(mib), [before, after]);
    }
    assert_eq!(trace.stalls("operation").len(), log.matches("ing] Step: origin").count());
}

cases! {
    v2_1 => check("deno-2.1/bin/deno");
    v2_2 => check("deno-2.2/deno");
    v2_8 => check("deno-2.8/bin/deno");
    v2_9_6 => check("deno-2.9.6/deno");
    v2_9 => check(LATEST);
    survives => harm::survives_attach_and_detach(deno(LATEST, "").arg("forever"));
    every_output => modes::assert_each_shows_every_pause(&deno(LATEST, ",--trace-gc"), |log| {
        matches::<5>(traced_part(&log.stdout), LOG_LINE).len()
    });
}

#[test]
fn as_a_command_it_is_traced_from_its_start() {
    let (trace, log) = modes::trace_as_command(&deno(LATEST, ",--trace-gc"), "");
    assert_eq!(trace.pauses().len(), matches::<5>(&log.stdout, LOG_LINE).len());
}

#[test]
fn it_is_not_taken_for_node() {
    let target = Child::ready(&mut deno(LATEST, ""));
    let finished = Child::spawn(&mut ugc(&format!("-l node {}", target.pid()))).finish();
    finished.assert_failed(1, &["runs deno, not node"]);
}
