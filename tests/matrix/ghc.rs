//! GHC's runtime system, against `+RTS -S` and the report of `+RTS -s` that ends it.

use std::{path::PathBuf, process::Command};

use tempfile::TempDir;
use ugc_tests::{
    Fields, Trace, assert_durations_agree, build, cases, command, durations, harm, matches, modes,
    program, run, scratch, traced_part,
};

/// Allocated, copied and live bytes, the seconds, and the generation.
const LOG_LINE: &str = r"(?m)^ *(\d+) +(\d+) +(\d+) +\S+ +(\S+) .*\(Gen: +(\d+)\)$";
const HALF_A_MILLISECOND: f64 = 0.5e6;

fn compiled(dir: &TempDir, flags: &[&str]) -> PathBuf {
    let executable = dir.path().join("collect");
    let mut ghc =
        command!("ghc", "-O", "-Wall", "-Werror", "-rtsopts", "-optl-s", "-o", &executable);
    run(ghc.arg("-outputdir").arg(dir.path()).args(flags).arg(program("Collect.hs")));
    executable
}

fn check_own(flags: &[&str], options: &[&str]) {
    let dir = scratch();
    check(command!(compiled(&dir, flags), "+RTS").args(options).arg("-RTS"), "9.0.2");
}

fn check(program: &mut Command, version: &str) {
    let (trace, log) = check_collections(program, version);
    check_report(trace.only("summary"), &log);
}

fn check_collections(program: &mut Command, version: &str) -> (Trace, String) {
    let (trace, log) = modes::trace_as_command(program.args(["+RTS", "-S"]), "-s");
    trace.assert_is_whole("ghc");
    assert_eq!(trace.only("process").text("version"), version);

    let (pauses, log) = (trace.pauses(), &log.stderr);
    let logged = matches::<5>(log, LOG_LINE);
    assert_eq!(pauses.len(), logged.len());
    let oldest = logged.iter().map(|[.., generation]| *generation).max().unwrap();
    let mut last_live = 0;
    for (pause, &[allocated, copied, live, _, generation]) in pauses.iter().zip(&logged) {
        let traced = ["copied_bytes", "heap_after_bytes", "generation"];
        assert_eq!(traced.map(|fact| pause[fact].to_string()), [copied, live, generation]);
        assert_eq!((pause.number("heap_before_bytes") - last_live).to_string(), allocated);
        assert_eq!(pause.text("description"), format!("GC generation {generation}"));
        assert_eq!(pause["kind"] == "major", generation == oldest, "{pause}");
        last_live = pause.number("heap_after_bytes");
    }

    // The log rounds to milliseconds, so it gives a range: take its nearest point.
    let nearest = durations(&pauses).into_iter().zip(&logged).map(|(traced, line)| {
        let rounded = line[3].parse::<f64>().unwrap() * 1e9;
        (traced as f64).clamp(rounded - HALF_A_MILLISECOND, rounded + HALF_A_MILLISECOND)
    });
    assert_durations_agree("ghc", durations(&pauses), nearest);
    (trace, log.clone())
}

fn check_report(summary: &serde_json::Value, log: &str) {
    let reported = |pattern: &str| -> u64 {
        matches::<1>(log, pattern).last().unwrap()[0].replace(',', "").parse().unwrap()
    };
    for (field, line) in [
        ("copied_bytes", "bytes copied during GC"),
        ("max_live_bytes", "bytes maximum residency"),
        ("max_slop_bytes", "bytes maximum slop"),
    ] {
        assert_eq!(summary.number(field), reported(&format!(r"([\d,]+) {line}")), "{field}");
    }
    // The report adds what is allocated after the last collection, which the log has on a line of
    // its own.
    let at_exit = reported(r"(?m)^ *(\d+) +\S+ +\S+$");
    let allocated = reported(r"([\d,]+) bytes allocated in the heap");
    assert_eq!(summary.number("allocated_bytes"), allocated - at_exit);
    assert_eq!(
        summary.number("peak_total_bytes") >> 20,
        reported(r"(\d+) MiB total memory in use")
    );

    let kinds = summary["kinds"].as_array().unwrap().iter();
    let counts = kinds.map(|kind| format!("{} {}", kind.text("name"), kind["count"]));
    let generations = matches(log, r"Gen +(\d+) +(\d+) colls").into_iter();
    let expected =
        generations.map(|[generation, count]| format!("generation {generation} {count}"));
    assert_eq!(Vec::from_iter(counts), Vec::from_iter(expected));
}

fn shellcheck(executable: PathBuf) -> Command {
    command!(executable, program("../../xtask/vm/init"))
}

cases! {
    plain => check_own(&[], &[]);
    three_generations => check_own(&[], &["-G3"]);
    threaded => check_own(&["-threaded"], &["-N2"]);
    shared => check_own(&["-threaded", "-dynamic"], &[]);
    debians_shellcheck => check(&mut shellcheck("/usr/bin/shellcheck".into()), "9.0.2");
    static_shellcheck => check(&mut shellcheck(build("shellcheck/bin/shellcheck")), "9.8.2");
    static_pandoc => check(
        &mut command!(build("pandoc/bin/pandoc"), program("../../docs/architecture.md")),
        "9.10.3",
    );
}

/// Its report is no judge, since that takes a negative slop for a huge one.
#[test]
fn nonmoving() {
    let dir = scratch();
    let mut program = command!(compiled(&dir, &["-threaded"]), "+RTS", "-N2", "-xn", "-RTS");
    check_collections(&mut program, "9.0.2");
}

#[test]
fn survives() {
    let dir = scratch();
    let mut busy = command!(compiled(&dir, &["-threaded"]), "forever", "+RTS", "-N2");
    harm::survives_attach_and_detach(&mut busy);
    ugc_tests::own_count::assert_rises_with_pauses(&mut busy, None);
}

#[test]
fn every_output() {
    let dir = scratch();
    modes::assert_each_shows_every_pause(&command!(compiled(&dir, &[]), "+RTS", "-S"), |log| {
        traced_part(&log.stderr).matches("(Gen:").count()
    });
}
