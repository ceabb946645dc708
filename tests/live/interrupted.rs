//! The hold interrupts no system call of a command, and a stopped ugc does not stop the command.

use std::process::Command;

use nix::sys::signal::Signal;
use ugc_tests::{Child, Finished, command, compile, scratch, status_of, stop, wait_until};

use crate::{
    PYTHON,
    command::{COUNT, pid_of_obedient, start},
    obedient, tell,
};

/// Checks that each wait of `waits.c` ends under ugc as it does alone.
fn assert_waits_end_as_alone(options: &str, arguments: [&str; 2]) {
    let dir = scratch();
    let waits = compile(&dir, "waits.c", &["-pthread"]);
    let mut command = command!(waits, arguments[0], arguments[1]);
    let alone = Child::spawn(&mut command);
    let traced = start(&format!("-q -M 100000 --begin collect {options}"), &command);
    let [alone, traced] = [alone, traced].map(|child| {
        let Finished { stdout, stderr, .. } = child.finish().succeeded();
        assert!(!stderr.contains("cannot trace"), "{stderr}");
        let mut lines = Vec::from_iter(stdout.lines().map(str::to_owned));
        lines.sort();
        lines
    });
    assert_eq!((alone.len(), traced), (8, alone));
}

#[test]
fn waits_outlast_the_end_of_the_hold() {
    assert_waits_end_as_alone("", ["threads", "3000"]);
}

#[test]
fn waits_outlast_the_end_of_the_trace() {
    assert_waits_end_as_alone("-f -d 0.5", ["threads", "1500"]);
}

#[test]
fn under_follow_ignored_signals_end_no_wait() {
    assert_waits_end_as_alone("-f", ["ignored", "1000"]);
}

#[test]
fn a_repeated_wait_outlasts_the_end_of_the_trace() {
    assert_waits_end_as_alone("-f -d 0.5", ["ignored", "1500"]);
}

#[test]
fn under_follow_a_caught_signal_still_ends_a_wait() {
    assert_waits_end_as_alone("-f", ["caught", "600000"]);
}

fn is_traced(pid: u32) -> bool {
    status_of(pid, "TracerPid").unwrap() != "0"
}

/// Runs an obedient Python, and then `next`.
fn script_of_two(next: &str) -> Command {
    let first = obedient(PYTHON);
    let mut script = command!("sh", "-c", format!("\"$@\"; {next}"), "-", PYTHON);
    script.args(first.get_args());
    script
}

#[test]
fn a_wrapper_stays_held_when_its_runtime_is_let_go() {
    let mut tracer = start("--format json", &script_of_two(&format!("{PYTHON} -c \"{COUNT}\"")));
    let first = pid_of_obedient(&mut tracer);
    let wrapper = status_of(first, "PPid").unwrap().parse().unwrap();
    wait_until("only the wrapper is held", || {
        (!is_traced(first) && is_traced(wrapper)).then_some(())
    });
    let finished = tracer.finish().succeeded();
    let counted = finished.stdout.lines().find_map(|line| line.parse::<usize>().ok()).unwrap();
    let (_, second) = finished.stdout.rsplit_once(r#""type":"process""#).unwrap();
    assert_eq!(second.matches(r#""type":"gc""#).count(), counted);
    assert!(!finished.stderr.contains("missed"), "{}", finished.stderr);
}

#[test]
fn the_command_runs_on_while_ugc_is_stopped_and_is_held_again_afterwards() {
    let mut tracer = start("-f", &obedient(PYTHON));
    let pid = pid_of_obedient(&mut tracer);
    stop(tracer.pid());
    // If each of these forks waited for its deadline, the test would give up.
    tell(&mut tracer, "[os.wait() if os.fork() else os._exit(0) for _ in range(100)]");
    tell(&mut tracer, "import signal; signal.raise_signal(signal.SIGURG); os.system('true')");
    assert!(status_of(tracer.pid(), "State").unwrap().starts_with('T'));

    tracer.signal(Signal::SIGCONT);
    tracer.wait_for_stderr("while ugc was stopped");
    wait_until("it is held again", || is_traced(pid).then_some(()));
    tell(&mut tracer, "os.wait() if os.fork() else (gc.collect(), os._exit(0))");
    assert_eq!(tracer.finish().succeeded().stdout.matches("gen 2 GC").count(), 1);
}

#[test]
fn the_holder_ends_with_ugc_and_the_command_outlives_both() {
    let holder_of = |pid| {
        let tracer = status_of(pid, "TracerPid").unwrap().parse().unwrap();
        status_of(tracer, "Tgid").unwrap().parse::<u32>().unwrap()
    };
    let mut tracer = start("-f", &obedient(PYTHON));
    let pid = pid_of_obedient(&mut tracer);
    assert_ne!(holder_of(pid), tracer.pid());
    ugc_tests::signal(holder_of(pid), Signal::SIGKILL);
    tracer.wait_for_stderr("first collections may be missed");
    tell(&mut tracer, "gc.collect()");
    assert_eq!(tracer.finish().succeeded().stdout.matches("gen 2 GC").count(), 1);

    let mut tracer = start("-f", &obedient(PYTHON));
    let holder = holder_of(pid_of_obedient(&mut tracer));
    tracer.signal(Signal::SIGKILL);
    wait_until("the holder ends", || {
        status_of(holder, "State").is_none_or(|state| state.starts_with('Z')).then_some(())
    });
    tell(&mut tracer, "gc.collect()");
}
