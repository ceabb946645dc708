//! Keeps a runtime in a pause, and checks what becomes of that at each edge of a trace.

use std::{fs, path::Path, process::Command, time::Instant};

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Child, Fields, Trace, attach, command, compile, patience, program, stop, wait_until};

const SECOND: u64 = 1_000_000_000;

/// Runs `test` with each of the two options. For a summary the probes take samples, which moves the
/// start of each pause, so a fault may show with only one of them.
pub fn with_and_without_summary(mut test: impl FnMut(&str)) {
    for summary in ["", "-s"] {
        println!("with the options {summary:?}");
        test(summary);
    }
}

/// How a program is kept in a pause.
#[derive(Clone, Copy)]
pub enum Hold {
    /// A line starts a collection, which prints `held` and waits for another.
    ByItself,
    /// After a line it collects all the time, so `SIGSTOP` nearly always finds it in a pause.
    BySignal,
}

/// A Ruby that holds its own pauses.
pub fn held_ruby(ruby: &Path, dir: &TempDir) -> Command {
    let extension = dir.path().join("ruby_hold.so");
    fs::rename(compile(dir, "ruby_hold.c", &["-shared", "-fPIC"]), &extension).unwrap();
    command!(ruby, "--disable-gems", "-r", extension, program("on_demand.rb"))
}

/// The next record of type `kind` from a tracer that writes JSON.
pub fn next_record(tracer: &mut Child, kind: &str) -> Value {
    next_record_that(tracer, |record| record["type"] == kind)
}

/// This has a deadline of its own, because a tracer that writes intervals is never silent.
fn next_record_that(tracer: &mut Child, mut fits: impl FnMut(&Value) -> bool) -> Value {
    let deadline = Instant::now() + patience();
    loop {
        let record: Value = serde_json::from_str(&tracer.wait_for("")).unwrap();
        if fits(&record) {
            return record;
        }
        assert!(Instant::now() < deadline, "gave up waiting for a record after {record}");
    }
}

pub fn end_of(record: &Value) -> u64 {
    record.number("start_ns") + record.number("duration_ns")
}

pub fn partial_stalls(trace: &Trace) -> Vec<&Value> {
    trace.of_type("stall").into_iter().filter(|stall| stall["name"] == "partial").collect()
}

#[track_caller]
pub fn assert_reasons(trace: &Trace, reasons: &[&str]) {
    let stalls = partial_stalls(trace);
    let found: Vec<&str> = stalls.iter().map(|stall| stall.text("reason")).collect();
    assert_eq!(found, reasons, "{stalls:?}");
}

impl Hold {
    /// Returns the pause's first `ongoing` record. The tracer must write intervals.
    fn enter(self, target: &mut Child, tracer: &mut Child) -> Value {
        target.send("go");
        if let Self::ByItself = self {
            target.wait_for("held");
            return next_record(tracer, "ongoing");
        }
        wait_until("a signal finds the program in a pause", || {
            target.signal(Signal::SIGCONT);
            let pause = next_record(tracer, "gc");
            stop(target.pid());
            // The intervals are the clock that tells when the report should have come.
            let mut deadline = end_of(&pause) + 2 * SECOND;
            let outcome = next_record_that(tracer, |record| {
                if record["type"] == "gc" {
                    deadline = end_of(record) + 2 * SECOND;
                }
                let is_late = record["type"] == "summary" && record.number("start_ns") > deadline;
                record["type"] == "ongoing" || is_late
            });
            (outcome["type"] == "ongoing").then_some(outcome)
        })
    }

    fn release(self, target: &mut Child) {
        match self {
            Self::ByItself => target.send("pass"),
            Self::BySignal => target.signal(Signal::SIGCONT),
        }
    }
}

/// One trace ends in a first pause, another begins in it, and the process is killed in a second.
/// Each is made twice at once: without a summary, and with intervals, which are the test's clock.
pub fn check(program: &mut Command, hold: Hold, route: &str, options: &str) {
    let mut target = Child::ready(program);
    let outputs = ["--format json", "--format json -s -i 250ms"];
    let attach_both = |target: &Child| outputs.map(|it| attach(target, &format!("{it} {options}")));
    let enter = |target: &mut Child, [plain, with_intervals]: &mut [Child; 2]| {
        let ongoing = hold.enter(target, with_intervals);
        [next_record(plain, "ongoing"), ongoing]
    };
    let [mut whole, early] = [(); 2].map(|()| attach_both(&target));

    let first = enter(&mut target, &mut whole);
    for mut early in early {
        let ongoing = next_record(&mut early, "ongoing");
        let early = Trace::from(early.end_with(Signal::SIGINT));
        assert_reasons(&early, &["trace-ended"]);
        assert_covers(partial_stalls(&early)[0], &ongoing);
    }
    let mut late = attach_both(&target);
    next_record(&mut late[1], "summary");
    hold.release(&mut target);
    for (whole, first) in whole.iter_mut().zip(first) {
        let is_its_end =
            |record: &Value| record["type"] == "gc" && record["start_ns"] == first["start_ns"];
        assert_covers(&next_record_that(whole, is_its_end), &first);
    }

    let second = enter(&mut target, &mut whole);
    target.signal(Signal::SIGKILL);
    for ((whole, second), output) in whole.into_iter().zip(second).zip(outputs) {
        let whole = Trace::from(whole.finish());
        assert_replay_is_the_same(&whole, output);
        assert_eq!(whole.only("process").text("route"), route);
        assert_reasons(&whole, &["process-died"]);
        assert_covers(partial_stalls(&whole)[0], &second);
    }
    for late in late {
        let late = Trace::from(late.finish());
        assert_reasons(&late, &["began-before-trace", "process-died"]);
        let joined = partial_stalls(&late)[0];
        assert_eq!(joined.number("start_ns"), 0);
        assert!(end_of(joined) >= SECOND / 4, "it was held for an interval: {joined}");
    }
}

/// A pause that the program holds is reported while it lasts, and as a whole when it ends.
pub fn check_held(program: &mut Command, options: &str) {
    with_and_without_summary(|summary| {
        let mut target = Child::ready(program);
        let mut tracer = attach(&target, &format!("--format json {summary} {options}"));
        let ongoing = Hold::ByItself.enter(&mut target, &mut tracer);
        Hold::ByItself.release(&mut target);
        assert_covers(&next_record(&mut tracer, "gc"), &ongoing);
        assert_reasons(&tracer.end_with(Signal::SIGINT).into(), &[]);
    });
}

/// For a runtime whose own flag shows a pause: the process is in one at the attach, and dies in it.
pub fn check_flag(program: &mut Command) {
    with_and_without_summary(|summary| {
        let mut target = Child::ready(program);
        target.send("go");
        target.wait_for("held");
        let mut tracer = attach(&target, &format!("--format json {summary}"));
        let ongoing = next_record(&mut tracer, "ongoing");
        target.signal(Signal::SIGKILL);

        let trace = Trace::from(tracer.finish());
        assert_reasons(&trace, &["process-died"]);
        assert_eq!(ongoing.number("start_ns"), 0);
        assert_covers(partial_stalls(&trace)[0], &ongoing);
    });
}

#[track_caller]
fn assert_covers(last: &Value, ongoing: &Value) {
    assert!(ongoing.number("duration_ns") >= SECOND, "{ongoing}");
    assert_eq!((&last["tid"], &last["start_ns"]), (&ongoing["tid"], &ongoing["start_ns"]));
    assert!(end_of(last) >= end_of(ongoing), "{last} ends before {ongoing}");
}

fn assert_replay_is_the_same(live: &Trace, options: &str) {
    let replayed = Trace::parse(&live.replay(options), String::new());
    for kind in ["ongoing", "stall", "summary"] {
        assert_eq!(replayed.of_type(kind), live.of_type(kind));
    }
}
