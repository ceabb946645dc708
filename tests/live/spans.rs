//! What becomes of spans that are many, that are left, or whose names are slow to read.

use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;
use ugc_tests::{
    Child, Fields, Trace, attach, cases, command, compile,
    runtimes::java::stalls,
    scratch,
    unended::{assert_reasons, end_of, next_record},
};

use crate::{stalls::java, unended::held_python};

/// Each thread wants a megabyte, of a heap of 32.
fn check_crowd(threads: usize) {
    let (flags, crowd) = (["-Xms32m", "-Xmx32m", "-Xss256k"], format!("crowd {threads}"));
    let run = stalls::run(java(), "Z", &flags, "", &[&crowd, "collect"]);
    assert_reasons(&run.trace, &[]);
    run.check_allocation_stalls();

    let stalls = run.trace.stalls("allocation");
    let waits = Vec::from_iter(stalls.iter().map(|stall| stall.number("start_ns")..end_of(stall)));
    let waiting_at = |time| waits.iter().filter(|wait| wait.contains(&time)).count();
    let most = waits.iter().map(|wait| waiting_at(wait.start)).max();
    assert!(most > Some(threads / 2), "only {most:?} threads waited at once");
}

/// `escape` leaves the pause that `start` begins, and the program then waits for its stdin.
fn check_left(program: &mut Command, options: &str, [start, escape]: [&str; 2]) {
    let mut target = Child::ready(program);
    let mut tracer = attach(&target, &format!("--format json {options}"));
    target.send(start);
    let ongoing = next_record(&mut tracer, "ongoing");
    target.send(escape);
    assert_eq!(next_record(&mut tracer, "stall")["start_ns"], ongoing["start_ns"]);
    assert_reasons(&tracer.end_with(Signal::SIGINT).into(), &["end-unseen"]);
}

fn check_longjmp(options: &str) {
    let dir = scratch();
    let escapes = compile(&dir, "escapes.c", &["-pthread", "-Wno-clobbered"]);
    check_left(&mut command!(escapes), &format!("--begin collect {options}"), ["go", "jump"]);
}

fn check_greenlet(options: &str) {
    let switch = "import greenlet; greenlet.getcurrent().parent.switch()";
    check_left(&mut held_python(), options, ["greenlet", switch]);
}

cases! {
    hundreds_of_threads_wait_for_memory => check_crowd(800);
    thousands_of_threads_wait_for_memory => check_crowd(3000);
    longjmp_ends_a_pause_in_a_summary => check_longjmp("-s");
    longjmp_ends_a_pause_with_why => check_longjmp("--why");
    a_greenlet_ends_a_pause_in_a_summary => check_greenlet("-s");
    a_greenlet_ends_a_pause_with_why => check_greenlet("--why");
}

/// Two processes of `literal.c`, each with a file of its own. That of `slow` has stalled.
struct SlowMount {
    slow: Child,
    other: Child,
    tracer: Child,
    _dirs: [TempDir; 2],
}

impl SlowMount {
    fn new() -> Self {
        let dirs = [scratch(), scratch()];
        let start = |dir| Child::ready(&mut command!(compile(dir, "literal.c", &["-pthread"])));
        let [mut slow, other] = dirs.each_ref().map(start);
        let options = format!("--format json --begin collect --label str(arg0) {}", other.pid());
        let tracer = attach(&slow, &options);
        obey(&mut slow, "stall");
        Self { slow, other, tracer, _dirs: dirs }
    }

    /// The process and the name of the next row.
    fn next_row(&mut self) -> (u32, String) {
        let row = next_record(&mut self.tracer, "gc");
        (row.number("pid") as u32, row.text("name").to_owned())
    }
}

fn obey(target: &mut Child, line: &str) {
    target.send(line);
    target.wait_for("ready");
}

#[test]
fn a_literal_that_is_slow_to_read_delays_only_the_rows_of_its_process() {
    let mut mount = SlowMount::new();
    let [slow, other] = [&mount.slow, &mount.other].map(Child::pid);
    obey(&mut mount.slow, "collect 1");
    obey(&mut mount.other, "collect 1");
    assert_eq!(mount.next_row(), (other, "untouched".into()));
    mount
        .tracer
        .wait_for_stderr(&format!("a file of process {slow} is slow to read: its rows wait"));

    obey(&mut mount.slow, "resume");
    assert_eq!(mount.next_row(), (slow, "untouched".into()));
}

#[test]
fn rows_that_cannot_wait_for_a_literal_say_that_they_lack_it() {
    // The few wait until the trace ends, and the many are more than may wait.
    for count in [3, 1000] {
        let mut mount = SlowMount::new();
        obey(&mut mount.slow, &format!("collect {count}"));
        mount.tracer.signal(Signal::SIGINT);
        mount.tracer.wait_for_stderr("some of its rows lack the names");
        obey(&mut mount.slow, "resume");
        assert_eq!(Trace::from(mount.tracer.finish()).pauses().len(), count);
    }
}
