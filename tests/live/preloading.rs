//! A preloaded library can move any program's code. A breakpoint in the copy would kill the program.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use tempfile::TempDir;
use ugc_tests::{Child, Trace, attach, compile, namespace::Namespace, program, rows, scratch, ugc};

use crate::{PYTHON, obedient, python, tell};

const REFUSED: &str = "runs a copy of the code";

fn mover(dir: &TempDir) -> PathBuf {
    compile(dir, "move_code.c", &["-shared", "-fPIC"])
}

/// A library that does nothing when it is loaded.
fn harmless(dir: &TempDir) -> PathBuf {
    compile(dir, "twin.c", &["-shared", "-fPIC"])
}

/// Has an obedient Python become another, with `preloaded` as its LD_PRELOAD.
fn restart(python: &mut Child, preloaded: &str) {
    python.send(&format!(
        "os.execve(sys.executable, [sys.executable, *sys.argv], {{'LD_PRELOAD': {preloaded:?}}})"
    ));
    python.wait_for("ready");
}

#[test]
fn a_command_survives() {
    let dir = scratch();
    let preload = format!("LD_PRELOAD={}", mover(&dir).display());
    for options in ["--attach multi", "--attach perf", "-f"] {
        let mut tracer = ugc(&format!("{options} -- env {preload} {PYTHON}"));
        let mut tracer = Child::ready(tracer.arg(program("obey.py")));
        tell(&mut tracer, "gc.collect()");
        tracer.wait_for_stderr(REFUSED);
        tracer.finish().succeeded();
    }
}

#[test]
fn a_program_that_is_met_while_it_starts_survives() {
    let (dir, namespace) = (scratch(), Namespace::create());
    let preload = format!("LD_PRELOAD={}", mover(&dir).display());
    let lingering = ugc_tests::wrapped(&["env", "LINGER=1", &preload], &obedient(PYTHON));
    let mut target = Child::spawn(&mut namespace.inside(&lingering));
    target.wait_for("lingering");
    let mut tracer = namespace.ugc("--format json");
    target.send("");
    target.wait_for("ready");
    tell(&mut target, "gc.collect()");
    tracer.wait_for_stderr(REFUSED);
    target.finish().succeeded();
}

#[test]
fn a_traced_program_survives_an_exec_and_is_traced_again_when_it_can_be() {
    let dir = scratch();
    let [mover, harmless] = [mover(&dir), harmless(&dir)].map(|it| it.display().to_string());
    for way in ["multi", "perf"] {
        // A second process keeps the trace going while the first is refused.
        let (mut target, other) = (python(), python());
        let mut tracer = attach(&other, &format!("--attach {way} {}", target.pid()));
        for preloaded in [mover.clone(), format!("{harmless} {mover}")] {
            restart(&mut target, &preloaded);
            tell(&mut target, "gc.collect()");
            tracer.wait_for_stderr(REFUSED);
            restart(&mut target, &harmless);
            tracer.wait_for_stderr("is traced again");
            tell(&mut target, "gc.collect(1)");
            tracer.wait_for("gen 1");
        }
        target.finish().succeeded();
    }
}

#[test]
fn a_library_that_it_already_runs_with_neither_stops_it_nor_costs_a_row() {
    let dir = scratch();
    let library = harmless(&dir).display().to_string();
    let mut target = Child::ready(obedient(PYTHON).env("LD_PRELOAD", &library));
    let tracer = attach(&target, "--where generation=2");
    for preloaded in [&library, &library, ""] {
        restart(&mut target, preloaded);
        tell(&mut target, "gc.collect()");
    }
    let finished = tracer.end_with(Signal::SIGINT).succeeded();
    assert_eq!((rows(&finished.stdout).len(), &*finished.stderr), (3, ""));
}

#[test]
fn a_library_that_leaves_the_code_in_place_costs_a_command_no_collection() {
    let dir = scratch();
    let preload = format!("LD_PRELOAD={}", harmless(&dir).display());
    let collections = |environment: &str| {
        let options = format!("--format json -- env {environment} {PYTHON} -c pass");
        Trace::from(Child::spawn(&mut ugc(&options)).finish()).pauses().len()
    };
    assert_eq!(collections(&preload), collections("LD_PRELOAD="));
}
