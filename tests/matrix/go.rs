mod stops;

use std::fs;

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, attach, cases, command, modes, run,
    runtimes::{
        go::{self, CGO, compile, logging},
        go_stops,
    },
    scratch, trace, ugc,
};

const STRIPPED: &str = "-ldflags=-s -w";
const PIE: &str = "-buildmode=pie";
const NEWEST: &str = "1.26";
/// `collect.go` stops the world twice in each of its 20 rounds, and twice at its end.
const OTHER_STOPS: usize = 42;

/// Runs the checks that every build must pass.
fn check(release: &str, settings: &[&str]) {
    let dir = scratch();
    let executable = compile(&dir, release, settings);
    let label = format!("Go {release} {settings:?}");
    go::check(&label, release, &executable);
    go_stops::check_every_reason(&label, release, &executable, settings.contains(&CGO));
}

macro_rules! releases {
    ($($module:ident $release:literal),*) => {$(
        mod $module {
            use super::*;

            cases! {
                plain => check($release, &[]);
                stripped => check($release, &[STRIPPED]);
                stripped_pie => check($release, &[STRIPPED, PIE]);
                cgo => check($release, &[CGO]);
                stripped_cgo_pie => check($release, &[STRIPPED, PIE, CGO]);
                unended => stops::check_unended(&compile(&scratch(), $release, &[STRIPPED, PIE]));
            }
        }
    )*};
}

releases!(
    v1_19 "1.19", v1_20 "1.20", v1_21 "1.21", v1_22 "1.22",
    v1_23 "1.23", v1_24 "1.24", v1_25 "1.25", v1_26 "1.26"
);

// These have three formats of the table of functions, which in the first two holds addresses that a
// position-independent build leaves to the loader.
cases! {
    v1_13 => check("1.13", &[STRIPPED]);
    v1_13_pie => check("1.13", &[STRIPPED, PIE, CGO]);
    v1_15 => check("1.15", &[STRIPPED, PIE]);
    v1_16 => check("1.16", &[STRIPPED]);
    v1_17 => check("1.17", &[]);
    v1_17_pie => check("1.17", &[STRIPPED, PIE]);
    v1_18 => check("1.18", &[STRIPPED, CGO]);
}

#[test]
fn retries_of_mark_termination_are_pauses_too() {
    let dir = scratch();
    let executable = compile(&dir, NEWEST, &["GOEXPERIMENT=goroutineleakprofile"]);
    let trace = go::check("Go with retries", NEWEST, &executable);
    assert!(!go::named(&trace, "mark termination retry").is_empty());
}

#[test]
fn every_mode_and_format_shows_each_pause() {
    let dir = scratch();
    let mut program = command!(compile(&dir, NEWEST, &[STRIPPED]));
    modes::assert_each_shows_every_pause(logging(&mut program), |log| {
        log.stdout.split_once(" pauses ").unwrap().1.trim().parse().unwrap()
    });
}

#[test]
fn a_command_is_traced_from_its_first_cycle_and_summed() {
    let dir = scratch();
    let (executable, output) = (compile(&dir, NEWEST, &[STRIPPED]), dir.path().join("out"));
    let mut traced = ugc("--format json --why -s -o");
    logging(traced.arg(&output).arg("--").arg(executable));
    let cycles = go::cycles(&Child::spawn(&mut traced).finish().succeeded().stderr);
    let trace = Trace::parse(&fs::read_to_string(output).unwrap(), String::new());

    assert!(!cycles.is_empty() && trace.spans().is_empty());
    assert_eq!(go::named(&trace, "sweep termination").len(), cycles.len());
    assert!(trace.pauses().iter().all(|pause| pause["bottleneck"].is_string()));
    let largest = cycles.iter().map(|cycle| cycle.mebibytes[0]).max();
    assert_eq!(Some(trace.only("summary").number("max_heap_bytes") >> 20), largest);
}

#[test]
fn an_unknown_release_keeps_every_fact() {
    let dir = scratch();
    let executable = compile(&dir, NEWEST, &[STRIPPED]);
    let release = regex::bytes::Regex::new(r"go1\.26\.").unwrap();
    let bytes = fs::read(&executable).unwrap();
    fs::write(&executable, release.replace_all(&bytes, b"go1.99.")).unwrap();

    go::check("Go 1.99", "1.99", &executable);
    go_stops::check_every_reason("Go 1.99", "1.99", &executable, false);
}

/// Without inlining, the runtime adds to its counters through calls, which prove nothing.
#[test]
fn a_build_for_debugging_keeps_its_stops_and_has_no_guessed_times() {
    let dir = scratch();
    let executable = compile(&dir, NEWEST, &["-gcflags=runtime=-N -l"]);
    let (trace, log) = trace(logging(&mut command!(executable)), "--all-stops");
    assert_eq!(go::named(&trace, "mark termination").len(), go::cycles(&log.stderr).len());
    assert_eq!(go_stops::others(&trace).len(), OTHER_STOPS);
    for (fact, words) in [("assist_ns", "no assists"), ("background_mark_ns", "no background")] {
        assert!(trace.records.iter().all(|record| record.get(fact).is_none()), "{fact}");
        assert!(trace.stderr.contains(words), "{}", trace.stderr);
    }
}

#[test]
fn it_is_listed_with_its_facts_and_blind_spots() {
    let dir = scratch();
    let target = Child::ready(&mut command!(compile(&dir, NEWEST, &[STRIPPED])));
    let list = run(ugc("--list").arg(target.pid().to_string()));
    for word in [NEWEST, "cycle", "heap", "assists", "--all-stops", "parked", "stack is scanned"] {
        assert!(list.contains(word), "no {word} in {list}");
    }
}

#[test]
fn growing_stacks_survive_200_rounds_of_attach_and_detach() {
    attach_and_detach(NEWEST, 200);
}

/// Before Go 1.21, the probes at a stop's begin fire on a goroutine's own stack.
#[test]
fn growing_stacks_survive_probes_that_fire_on_them() {
    attach_and_detach("1.19", 20);
}

/// The program checks its own stacks, and Go dies of any return address that it does not know.
fn attach_and_detach(release: &str, rounds: usize) {
    let dir = scratch();
    let mut target = Child::ready(&mut command!(compile(&dir, release, &[STRIPPED])));
    target.send("busy");
    for round in 0..rounds {
        let mut tracer = attach(&target, "--format json --concurrent --why --all-stops");
        tracer.wait_for("GC cycle");
        if round % 2 == 0 {
            tracer.end_with(Signal::SIGINT).succeeded();
        } else {
            tracer.end_with(Signal::SIGKILL);
        }
    }
    let finished = target.finish().succeeded();
    assert_eq!((finished.stdout.contains("cycles "), &*finished.stderr), (true, ""));
}

#[test]
fn the_program_after_an_exec_from_a_goroutine_is_traced() {
    let dir = scratch();
    let mut target =
        Child::ready(&mut command!(go::compile_program(&dir, "reexec.go", NEWEST, &[])));
    let mut tracer = attach(&target, "--format json");
    target.send("exec");
    target.wait_for("ready");
    tracer.wait_for_stderr("is traced again");
    target.send("one\ntwo\nthree");
    let log = target.finish().succeeded().stdout;
    let trace = Trace::from(tracer.finish());
    assert!(log.ends_with("cycles 3\n"), "{log}");
    assert_eq!(go::named(&trace, "mark termination").len(), 3);
}
