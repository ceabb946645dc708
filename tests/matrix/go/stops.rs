//! Stops that do not end, with `stops.go`.

use std::{path::Path, thread};

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Child, Fields, Trace, attach,
    runtimes::{
        go::{self, compile},
        go_stops::{ALL_STOPS, READ_MEM_STATS, others, start},
    },
    scratch,
};

use super::{NEWEST, STRIPPED};

pub fn check_unended(executable: &Path) {
    thread::scope(|scope| {
        for summary in ["", "-s"] {
            scope
                .spawn(|| hold_twice(executable, summary, "hold GC", "GC sweep termination", true));
            scope.spawn(move || {
                hold_twice(executable, summary, "hold ReadMemStats", READ_MEM_STATS, false)
            });
        }
    });
}

/// One trace ends during a stop, another starts during it, and a third sees all of it. Then the
/// program is killed in a second stop.
fn hold_twice(executable: &Path, summary: &str, order: &str, description: &str, is_gc: bool) {
    let all_stops = format!("{ALL_STOPS} {summary}");
    let mut target = start(executable, "gctrace=1,asyncpreemptoff=1");
    let [mut whole, mut early] = [(); 2].map(|()| attach(&target, &all_stops));
    let only_gc = attach(&target, "--format json");
    let wait_for_stop = |tracer: &mut Child| {
        let ongoing: Value = serde_json::from_str(&tracer.wait_for(r#""ongoing""#)).unwrap();
        assert!(ongoing["description"] == description && ongoing["gc"] == is_gc, "{ongoing}");
        assert!(ongoing.number("duration_ns") >= 1_000_000_000, "{ongoing}");
        ongoing
    };

    target.send(order);
    let first = wait_for_stop(&mut whole);
    wait_for_stop(&mut early);
    let early = Trace::from(early.end_with(Signal::SIGINT));
    let late = attach(&target, &all_stops);
    target.send("");
    target.wait_for("released");
    let late = Trace::from(late.end_with(Signal::SIGINT));
    whole.wait_for("runtime.Stack");
    target.send(order);
    let second = wait_for_stop(&mut whole);
    let log = target.end_with(Signal::SIGKILL);
    let [whole, only_gc] = [whole, only_gc].map(|tracer| Trace::from(tracer.finish()));

    let partial = |trace: &Trace, description: &str, reason: &str| {
        let [stall] = trace.stalls("partial")[..] else { panic!("{reason}: {trace:?}") };
        assert!(stall["reason"] == reason && stall["gc"] == is_gc, "{stall}");
        assert!(stall.text("description").contains(description), "{stall}");
        stall.number("duration_ns")
    };
    let held = if is_gc { whole.pauses()[0] } else { others(&whole)[0] };
    assert_eq!(held["start_ns"], first["start_ns"]);
    let head = partial(&early, description, "trace-ended");
    let at_attach = if is_gc { description } else { "unknown operation" };
    let tail = partial(&late, at_attach, "began-before-trace");
    assert!(head >= 1_000_000_000 && tail > 0 && head + tail < held.number("duration_ns"));
    assert!(partial(&whole, description, "process-died") >= second.number("duration_ns"));

    if is_gc {
        let logged = go::cycles(&log.stderr)[0].nanoseconds[0];
        assert!((held.number("duration_ns") as f64 / logged - 1.0).abs() < 0.05, "{held}");
        partial(&only_gc, description, "process-died");
    } else {
        let told = ["gc", "stall", "ongoing"].map(|kind| only_gc.of_type(kind).len());
        assert_eq!(told, [0; 3], "{only_gc:?}");
    }
}

/// A fatal error freezes the world, and never starts it again.
#[test]
fn a_panic_an_abort_or_an_exit_is_no_stop() {
    let dir = scratch();
    let executable = compile(&dir, NEWEST, &[STRIPPED]);
    for order in ["panic", "abort", "exit"] {
        let mut target = start(&executable, "");
        let tracer = attach(&target, ALL_STOPS);
        target.send(&format!("ReadMemStats\n{order}"));
        assert_eq!(target.finish().status.code(), Some(2), "{order}");
        let trace = Trace::from(tracer.finish());
        assert_eq!(trace.only("stall")["description"], format!("STALL stop {READ_MEM_STATS}"));
        assert!(trace.pauses().is_empty() && trace.of_type("ongoing").is_empty(), "{trace:?}");
    }
}
