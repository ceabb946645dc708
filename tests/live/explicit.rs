//! `--explicit`, in programs that ask for a known number of collections among many others.

use std::process::Command;

use serde_json::Value;
use ugc_tests::{Fields, Trace, attach, cases, command, rows, runtimes::java::Jvm, trace, watch};

use crate::{python, stalls::java, tell};

const ASKED: usize = 3;

/// `name` is that of the one pause which each collection that was asked for must have.
fn check(program: &mut Command, name: &str) {
    let (trace, _) = trace(program, "--stack");
    let (explicit, automatic): (Vec<_>, Vec<_>) =
        trace.pauses().into_iter().partition(|pause| pause["explicit"] == true);
    assert_eq!(
        explicit.iter().filter(|pause| pause["name"] == name).count(),
        ASKED,
        "{explicit:?}"
    );
    let is_later = |pause: &&&Value| pause.number("start_ns") > explicit[0].number("start_ns");
    assert!(automatic.iter().filter(is_later).any(|it| it["explicit"] == false), "{automatic:?}");
}

const NODE: &str = "console.log('ready'); require('fs').readSync(0, Buffer.alloc(1));
    for (let n = 0; n < 3; n++) { Array.from({length: 1e6}, () => [n]); gc(); }";
const RACKET: &str = "(displayln 'ready) (flush-output) (read-line) (define kept #f)
    (for ([_ 3]) (for ([i 300000]) (set! kept (make-vector 20))) (collect-garbage))";
const GJS: &str = "print('ready'); new imports.gi.Gio.UnixInputStream({fd: 0}).read_bytes(1, null);
    for (let n = 0; n < 3; n++) { Array.from({length: 3e5}, () => [n]); imports.system.gc(); }
    imports.gi.GLib.spawn_command_line_sync('true');";

cases! {
    in_node => check(&mut command!("node", "--expose-gc", "-e", NODE), "mark-sweep-compact");
    in_racket => check(&mut command!("racket", "-I", "racket/base", "-e", RACKET), "major");
    in_gjs => check(&mut command!("gjs", "-c", GJS), "major slice");
}

#[test]
fn a_jvm_shows_one_row_for_each_call_that_its_log_has() {
    let mut jvm = Jvm::new(java(), "Serial", "Collect", &[]);
    let (table, _) = watch(jvm.command(), "--explicit");
    let logged = jvm.pauses();
    let asked = logged.iter().filter(|pause| pause.title.contains("System.gc")).count();
    assert!(asked > 0 && asked < logged.len());
    assert_eq!(rows(&table.stdout).len(), asked, "{}", table.stdout);
}

#[test]
fn in_python_a_call_that_collects_nothing_does_not_claim_the_next_collection() {
    let automatic = "gc.enable(); kept = [[] for _ in range(2000)]; gc.disable()";
    let mut target = python();
    let tracer = attach(&target, "--format json --explicit");
    for line in [
        "import contextlib, ctypes; gc.collect(1)",
        "with contextlib.suppress(ValueError): gc.collect(9)",
        automatic,
        // The finalizer's call is refused, and so is the C function's while the collector is off.
        "a = type('A', (), {'__del__': lambda _: gc.collect()})(); a.a = a; del a; gc.collect(0)",
        "ctypes.pythonapi.PyGC_Collect()",
        automatic,
        "gc.enable(); ctypes.pythonapi.PyGC_Collect()",
    ] {
        tell(&mut target, line);
    }
    // Those at its shutdown are Python's own.
    target.finish().succeeded();
    let trace = Trace::from(tracer.finish());
    let generations = trace.pauses().into_iter().map(|pause| pause.number("generation"));
    assert_eq!(Vec::from_iter(generations), [1, 0, 2]);
}
