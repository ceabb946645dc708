//! `--top`, in tmux.

use std::fs;

use nix::{libc, sys::signal::Signal};
use serde_json::json;
use ugc_tests::{Child, Screen, rows, run, scratch, signal, status_of, ugc, wait_until};

use crate::{python, tell, unended::held_python};

#[test]
fn processes_are_ranked_at_any_size() {
    let (mut calm, mut busy) = (python(), python());
    let screen = Screen::running(&ugc(&format!("--top {} {}", calm.pid(), busy.pid())));
    screen.wait_for("2 traced");
    tell(&mut calm, "gc.collect(0)");
    tell(&mut busy, "for _ in range(200): gc.collect()");
    let is_ranked = |shown: &str| {
        rows(shown).iter().map(|row| row[0].parse::<u32>().unwrap()).eq([busy.pid(), calm.pid()])
    };
    let shown = screen.wait_until("both have a sparkline", |shown| {
        is_ranked(shown) && shown.lines().filter(|line| line.contains('█')).count() == 2
    });
    assert!(["%GC", "GC/s", "P99", "WORST"].iter().all(|title| shown.contains(title)), "{shown}");

    run(&mut screen.tmux("resize-window -x 3 -y 2"));
    run(&mut screen.tmux("resize-window -x 160 -y 30"));
    screen.wait_until("it fills the new width", |shown| {
        is_ranked(shown) && shown.lines().any(|line| line.chars().count() > 140)
    });
    screen.press("q");
    screen.assert_restored();
}

#[test]
fn a_long_pause_is_shown_while_it_lasts() {
    let mut target = Child::ready(&mut held_python());
    let screen = Screen::running(&ugc(&format!("--top {}", target.pid())));
    screen.wait_for("1 traced");
    target.send("go");
    screen.wait_for(&format!("In a pause now: {} (python3) for ", target.pid()));
    target.send("pass");
    screen.wait_until("the pause is over", |shown| !shown.contains("In a pause now"));
}

#[test]
fn it_counts_the_processes_left_out_and_drops_a_launchers_name() {
    let process = |service| json!({"type": "process", "pid": 1, "comm": "a", "language": "b", "service": service});
    let untraced = json!({"type": "untraced", "time_ns": 0, "processes": 3, "total": 7});
    let dir = scratch();
    let path = dir.path().join("recording");
    fs::write(&path, format!("{}\n{}\n{untraced}\n", process("launcher"), process("shop")))
        .unwrap();
    for by in ["process", "service"] {
        let screen = Screen::running(ugc(&format!("--top --by {by} --replay")).arg(&path));
        screen.wait_until("it shows the end of the recording", |shown| {
            shown.contains("1 traced and 3 left out")
                && shown.contains("shop")
                && !shown.contains("launcher")
        });
    }
}

#[test]
fn every_exit_restores_the_terminal() {
    for ending in ["ctrl-c", "sigterm", "target"] {
        let target = python();
        let screen = Screen::running(&ugc(&format!("--top {}", target.pid())));
        screen.wait_for("1 traced");
        match ending {
            "ctrl-c" => screen.press("C-c"),
            "sigterm" => signal(screen.command_pid(), Signal::SIGTERM),
            _ => drop(target.finish()),
        }
        screen.assert_restored();
    }
}

/// Whether a thread of `pid` is asleep in a write to its stdout.
fn waits_for_stdout(pid: u32) -> bool {
    let write = format!("{} 0x1 ", libc::SYS_write);
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(|thread| {
        fs::read_to_string(thread.path().join("syscall")).is_ok_and(|call| call.starts_with(&write))
    })
}

#[test]
fn a_stalled_terminal_delays_neither_the_recording_nor_the_end() {
    let (dir, mut target) = (scratch(), python());
    let path = dir.path().join("recording");
    let options = format!("--top --format json -o {} {}", path.display(), target.pid());
    let screen = Screen::running(&ugc(&options));
    screen.wait_for("1 traced");
    let tracer = screen.command_pid();
    screen.stall();
    wait_until("ugc waits for the terminal", || waits_for_stdout(tracer).then_some(()));

    tell(&mut target, "gc.collect(1)");
    wait_until("the collection is recorded", || {
        fs::read_to_string(&path).unwrap().contains("gen 1 GC").then_some(())
    });
    signal(tracer, Signal::SIGTERM);
    wait_until("ugc has ended", || status_of(tracer, "State").is_none().then_some(()));
}
