//! Pauses that have not ended, and ends that never come.

use std::{fs, process::Command};

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Child, Trace, address_of, attach, cases, command, compile, program, run,
    runtimes::node_marking,
    scratch,
    servers::get,
    stall_rows, stop, trace, ugc,
    unended::{
        Hold, assert_reasons, check, check_flag, end_of, held_ruby, next_record,
        with_and_without_summary,
    },
    wait_until,
};

use crate::PYTHON;

const CALL: &str = "--begin collect";
const PAIR: &str = "--begin timer_begin --end timer_end";

pub fn held_python() -> Command {
    command!(PYTHON, program("finalizer.py"))
}

fn held_php() -> Command {
    command!("php", "-n", program("destructor.php"))
}

fn with_escapes(test: impl FnOnce(&mut Command)) {
    let dir = scratch();
    test(&mut command!(compile(&dir, "escapes.c", &["-pthread", "-Wno-clobbered"])));
}

fn with_escapes_both_ways(test: impl Fn(&mut Command, &str)) {
    with_escapes(|program| with_and_without_summary(|summary| test(program, summary)));
}

fn check_by_signal(program: &mut Command, route: &str) {
    check(program, Hold::BySignal, route, "");
}

cases! {
    python => check(&mut held_python(), Hold::ByItself, "usdt", "");
    ruby => check(&mut held_ruby("/usr/bin/ruby".as_ref(), &scratch()), Hold::ByItself, "usdt", "");
    php => check(&mut held_php(), Hold::ByItself, "symbols", "");
    custom => with_escapes(|program| check(program, Hold::ByItself, "symbols", CALL));
    node => check_by_signal(&mut command!("node", "--expose-gc", program("forever.js")), "symbols");
    racket => check_by_signal(&mut command!("racket", program("forever.rkt")), "symbols");
    spidermonkey => check_by_signal(&mut command!("gjs", program("forever.js")), "code");
    python_from_before_the_attach => check_flag(&mut held_python());
    ruby_from_before_the_attach => check_flag(&mut held_ruby("/usr/bin/ruby".as_ref(), &scratch()));
}

#[test]
fn a_pause_from_before_the_attach_is_told_once_when_it_ends() {
    with_and_without_summary(|summary| {
        let mut target = Child::ready(&mut held_python());
        target.send("go");
        target.wait_for("held");
        let mut tracer = attach(&target, &format!("--format json {summary}"));
        next_record(&mut tracer, "ongoing");
        target.send("pass");
        target.finish().succeeded();
        assert_reasons(&tracer.finish().into(), &["began-before-trace"]);
    });
}

#[test]
fn a_runtime_without_a_flag_lists_that_limit() {
    for (mut program, is_limited) in [(held_php(), true), (held_python(), false)] {
        let target = Child::ready(&mut program);
        let list = run(&mut ugc(&format!("--list {}", target.pid())));
        assert_eq!(
            list.contains("  a pause that is under way at the attach"),
            is_limited,
            "{list}"
        );
    }
}

#[test]
fn a_child_that_another_thread_forked_during_a_collection_is_in_no_pause() {
    with_and_without_summary(|summary| {
        let mut parent = Child::ready(&mut held_python());
        parent.send("go\nfork_on_another_thread()");
        let child = parent.wait_for("child").replace("child", "");
        let tracer = Child::spawn(&mut ugc(&format!("--format json {summary} -d 1300ms {child}")));
        let trace = Trace::from(tracer.finish());
        assert!(trace.of_type("ongoing").is_empty(), "{trace:?}");
        assert_reasons(&trace, &[]);
    });
}

/// A program that has been in a pause for a second, and a tracer that has said so.
struct Held {
    target: Child,
    tracer: Child,
    ongoing: Value,
}

impl Held {
    fn new(program: &mut Command, options: &str, start: &str) -> Self {
        let mut target = Child::ready(program);
        let mut tracer = attach(&target, &format!("--format json -M 500ms {options}"));
        target.send(start);
        Self { ongoing: next_record(&mut tracer, "ongoing"), target, tracer }
    }

    /// The pause gets its last record while the trace goes on, and none when the trace ends.
    fn assert_end_is_unseen(mut self) -> Trace {
        let stall = next_record(&mut self.tracer, "stall");
        assert_eq!(stall["start_ns"], self.ongoing["start_ns"]);
        assert!(end_of(&stall) >= end_of(&self.ongoing), "{stall}");
        let trace = Trace::from(self.tracer.end_with(Signal::SIGINT));
        assert_reasons(&trace, &["end-unseen"]);
        trace
    }
}

fn check_escape(program: &mut Command, options: &str, [start, escape]: [&str; 2]) {
    with_and_without_summary(|summary| {
        let mut held = Held::new(program, &format!("{summary} {options}"), start);
        held.target.send(escape);
        held.assert_end_is_unseen();
    });
}

const EXIT_THREAD: &str = "import ctypes; ctypes.CDLL(None).pthread_exit(None)";
const EXEC_ITSELF: &str = "os.execv(sys.executable, [sys.executable, *sys.argv])";
const EXEC_CAT: &str = "os.execlp('cat', 'cat')";
const SPIN: &str = "jump and spin";

cases! {
    a_finalizer_ends_its_thread => check_escape(&mut held_python(), "", ["thread", EXIT_THREAD]);
    a_finalizer_starts_python_anew => check_escape(&mut held_python(), "", ["go", EXEC_ITSELF]);
    a_finalizer_starts_another_program => check_escape(&mut held_python(), "", ["go", EXEC_CAT]);
    a_call_is_left_by_longjmp => with_escapes(|c| check_escape(c, CALL, ["go", "jump"]));
    a_busy_thread_is_seen_above_its_call => with_escapes(|c| check_escape(c, CALL, ["go", SPIN]));
    a_span_loses_its_thread => with_escapes(|c| check_escape(c, PAIR, ["thread", "exit"]));
    a_span_is_left_by_exec => with_escapes(|c| check_escape(c, PAIR, ["go", "exec"]));
}

#[test]
fn a_finalizer_switches_greenlet_and_its_collection_ends_later() {
    with_and_without_summary(|summary| {
        let mut held = Held::new(&mut held_python(), summary, "greenlet");
        held.target.send("import greenlet; greenlet.getcurrent().parent.switch()");
        assert_eq!(next_record(&mut held.tracer, "stall")["reason"], "end-unseen");
        held.target.send("come back");
        assert_eq!(next_record(&mut held.tracer, "gc")["start_ns"], held.ongoing["start_ns"]);
    });
}

#[test]
fn the_end_is_lost_with_a_full_ring_buffer() {
    with_escapes_both_ways(|program, summary| {
        let mut held = Held::new(program, &format!("{summary} {PAIR}"), "go");
        stop(held.tracer.pid());
        held.target.send("flood");
        held.target.wait_for("ready");
        held.tracer.signal(Signal::SIGCONT);
        assert!(!held.assert_end_is_unseen().of_type("lost").is_empty());
    });
}

#[test]
fn a_call_that_moves_to_a_higher_stack_has_not_been_left() {
    with_escapes_both_ways(|program, summary| {
        let mut target = Child::ready(program);
        let mut tracer = attach(&target, &format!("--format json {summary} {CALL}"));
        target.send("thread\naside");
        next_record(&mut tracer, "ongoing");
        assert_reasons(&tracer.end_with(Signal::SIGINT).into(), &["trace-ended"]);
    });
}

#[test]
fn an_end_that_fires_alone_in_ordinary_running_is_no_stall() {
    for options in [PAIR, "--begin finish"] {
        with_escapes_both_ways(|program, summary| {
            let mut target = Child::ready(program);
            let tracer = attach(&target, &format!("--format json {summary} {options}"));
            target.send("stray");
            target.finish().succeeded();
            assert_reasons(&tracer.finish().into(), &[]);
        });
    }
}

#[test]
fn ruby_leaves_a_pause_for_want_of_memory() {
    with_and_without_summary(|summary| {
        let mut held =
            Held::new(&mut held_ruby("/usr/bin/ruby".as_ref(), &scratch()), summary, "go");
        held.target.send("fail");
        held.target.wait_for("rescued");
        let trace = Trace::from(held.tracer.end_with(Signal::SIGINT));
        assert_eq!(trace.only("gc")["start_ns"], held.ongoing["start_ns"]);
        assert_reasons(&trace, &[]);
    });
}

#[test]
fn a_long_pause_shows_on_stderr_in_intervals_and_in_metrics() {
    let mut target = Child::ready(&mut held_python());
    let mut tracer = attach(&target, "-s -i 250ms --listen 0");
    let address = address_of(&mut tracer);
    let wait_for_metric = |name: &str, test: fn(f64) -> bool| {
        wait_until(name, || {
            let text = get(&address, "/metrics")?;
            let sample = text.lines().find(|line| line.starts_with(name))?;
            test(sample.rsplit_once(' ')?.1.parse().unwrap()).then_some(())
        });
    };

    target.send("go");
    assert!(tracer.wait_for_stderr("has been in a pause").ends_with("still is: gen 2 GC"));
    tracer.wait_for("It has been in a pause for");
    wait_for_metric("ugc_gc_current_pause_seconds", |seconds| seconds >= 1.0);
    wait_for_metric("ugc_gc_stopped_seconds_total", |seconds| seconds >= 1.0);
    target.send("pass");
    wait_for_metric("ugc_gc_current_pause_seconds", |seconds| seconds == 0.0);
}

#[test]
fn a_command_that_is_killed_in_a_pause_has_a_row() {
    with_and_without_summary(|summary| {
        let (dir, python) = (scratch(), held_python());
        let file = dir.path().join("recording");
        let mut tracer = ugc(&format!("--format json {summary} -o"));
        let mut tracer =
            Child::ready(tracer.arg(&file).arg("--").arg(PYTHON).args(python.get_args()));
        tracer.send("go");
        tracer.wait_for_stderr("has been in a pause");
        tracer.send("os.kill(os.getpid(), 9)");
        tracer.finish();

        let recording = Trace::parse(&fs::read_to_string(&file).unwrap(), String::new());
        assert_reasons(&recording, &["process-died"]);
        let table = run(ugc("-M 1s --replay").arg(file));
        let descriptions: Vec<String> =
            stall_rows(&table).iter().map(|row| row[2..].join(" ")).collect();
        assert_eq!(descriptions, ["STALL partial gen 2 GC (process-died)"]);
    });
}

#[test]
fn nodes_steps_of_marking_are_stalls_with_or_without_concurrent() {
    node_marking::check("node".as_ref());
}

/// Ruby's ends often fire with nothing open, and gjs exits with its nursery disabled.
#[test]
fn ordinary_running_has_no_partial_stall() {
    with_and_without_summary(|summary| {
        for mut program in
            [command!("/usr/bin/ruby", program("collect.rb")), command!("gjs", program("gjs.js"))]
        {
            let (trace, _) = trace(&mut program, summary);
            assert!(!trace.pauses().is_empty(), "{program:?}");
            assert_reasons(&trace, &[]);
        }
    });
}
