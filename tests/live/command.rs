//! `ugc -- COMMAND`.

use std::{fs, path::Path, process::Command};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Finished, Screen, Trace, command, compile, program, run, runtimes::java::Jvm,
    scratch, status_of, ugc, wait_until,
};

use crate::{PYTHON, obedient, tell};

/// Prints how often Python has collected since its start.
pub const COUNT: &str = "import gc, os; gc.disable(); print(sum(s['collections'] for s in gc.get_stats()), flush=True); os._exit(0)";

pub fn start(options: &str, command: &Command) -> Child {
    Child::spawn(ugc(options).arg("--").arg(command.get_program()).args(command.get_args()))
}

pub fn record(options: &str, command: &Command) -> (Trace, Finished) {
    let dir = scratch();
    let path = dir.path().join("trace.json");
    let finished = start(&format!("{options} --format json -o {}", path.display()), command)
        .finish()
        .succeeded();
    (Trace::parse(&fs::read_to_string(path).unwrap(), finished.stderr.clone()), finished)
}

pub fn pid_of_obedient(tracer: &mut Child) -> u32 {
    tracer.wait_for("ready")["ready ".len()..].parse().unwrap()
}

#[test]
fn the_first_collection_is_seen_through_any_wrapper() {
    let dir = scratch();
    let launcher = compile(&dir, "launcher.c", &["-DLIBRARY=\"libpython3.11.so.1.0\""]);
    for command in [
        command!(PYTHON, "-c", COUNT),
        command!("python3", "-c", COUNT),
        command!("env", "sh", "-c", "exec \"$@\"", "-", PYTHON, "-c", COUNT),
        command!("bash", "-c", "ls / | wc -l > /dev/null; \"$@\"; true", "-", PYTHON, "-c", COUNT),
        command!(launcher, "-c", COUNT),
    ] {
        let (trace, finished) = record("", &command);
        assert!(trace.pauses().len() > 3);
        assert_eq!(
            (format!("{}\n", trace.pauses().len()), &*trace.stderr),
            (finished.stdout, ""),
            "{command:?}"
        );
    }
}

#[test]
fn the_java_launcher_is_traced_from_its_first_collection() {
    let mut jvm = Jvm::new(Path::new("java"), "Serial", "Collect", &["-Xmn1m"]);
    let (trace, _) = record("", jvm.command());
    assert_eq!((trace.pauses().len(), &*trace.stderr), (jvm.pauses().len(), ""));
}

#[test]
fn forks_are_traced_from_their_first_collection_only_under_follow() {
    let forks = "import gc, os\nfor n in range(5):\n if not os.fork(): gc.collect(); os._exit(0)\n os.wait()\nos._exit(0)";
    for (options, expected) in [("-f", 5), ("", 0)] {
        let (trace, _) = record(options, &command!(PYTHON, "-c", forks));
        assert_eq!(
            trace.pauses().iter().filter(|pause| pause.number("generation") == 2).count(),
            expected
        );
        assert_eq!(trace.of_type("process").len(), 1 + expected);
    }
}

#[test]
fn its_status_is_ugcs() {
    let status = |command: Command| start("", &command).finish().status.code();
    assert_eq!(status(command!(PYTHON, "-c", "exit(42)")), Some(42));
    assert_eq!(status(command!(PYTHON, "-c", "import os; os.kill(os.getpid(), 9)")), Some(137));
    assert_eq!(status(command!(PYTHON, "-c", "import os; os.kill(os.getpid(), 40)")), Some(168));
    assert_eq!(status(command!(program("twin.c"))), Some(126));
    start("", &command!("no-such-program")).finish().assert_failed(127, &["no-such-program"]);
    start("", &command!("sh", "-c", "exit 3")).finish().assert_failed(3, &["no known runtime"]);
    assert_eq!(
        start("-n 1", &command!(PYTHON, "-c", "import time; time.sleep(0.2); exit(7)"))
            .finish()
            .status
            .code(),
        Some(7)
    );
}

#[test]
fn trace_events_are_valid_json_even_if_nothing_was_traced() {
    let document: serde_json::Value =
        serde_json::from_str(&run(&mut ugc("--format trace -- true"))).unwrap();
    assert_eq!(document["traceEvents"], serde_json::json!([]));
}

#[test]
fn it_keeps_its_stdin_and_gets_its_signals() {
    let mut tracer = start("", &obedient(PYTHON));
    let pid = pid_of_obedient(&mut tracer);
    assert_eq!(status_of(pid, "SigBlk").unwrap(), "0".repeat(16));
    tell(&mut tracer, "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])");
    tracer.send("signal.sigwait([signal.SIGUSR1]); print('caught')");
    tracer.signal(Signal::SIGUSR1);
    tracer.wait_for("caught");
    tracer.send("signal.pause()");
    assert_eq!(tracer.end_with(Signal::SIGTERM).status.code(), Some(143));
}

#[test]
fn it_keeps_its_terminal_and_gets_one_ctrl_c() {
    let code = "import signal, os, sys\nn = []\nsignal.signal(2, lambda *_: (n.append(1), os.write(1, b'caught\\n')))\nprint('tty', os.isatty(0))\ninput()\nprint('interrupts', len(n))";
    let screen = Screen::running(ugc("-M 1000 --").args([PYTHON, "-c", code]));
    screen.wait_for("tty True");
    screen.press("C-c");
    screen.wait_for("caught");
    screen.press("Enter");
    assert!(screen.wait_for("status 0").contains("interrupts 1\n"));
}

#[test]
fn under_sudo_it_runs_as_the_user() {
    let mut sudo = ugc("-- sh -c");
    sudo.arg("echo $(id -u) $(id -G) $USER $HOME")
        .env("SUDO_UID", "65534")
        .env("SUDO_GID", "65534");
    assert_eq!(run(&mut sudo), "65534 65534 nobody /nonexistent\n");
}

#[test]
fn it_runs_on_if_ugc_is_killed_at_any_moment() {
    let dir = scratch();
    for round in 0..30 {
        let (started, ended) =
            (dir.path().join(format!("started{round}")), dir.path().join(format!("ended{round}")));
        let script =
            format!(": > {started:?}; ls > /dev/null; exec {PYTHON} -c 'open({ended:?}, \"w\")'");
        let tracer = start("", &command!("sh", "-c", script));
        wait_until("the command starts", || started.exists().then_some(()));
        // Each round hits another moment of the hold.
        std::thread::sleep(std::time::Duration::from_micros(round * 500));
        tracer.signal(Signal::SIGKILL);
        wait_until("the command ends", || ended.exists().then_some(()));
    }
}

#[test]
fn the_hold_ends_so_that_a_debugger_can_attach() {
    let mut tracer = start("", &obedient(PYTHON));
    let pid = pid_of_obedient(&mut tracer);
    wait_until("ptrace lets go", || (status_of(pid, "TracerPid")? == "0").then_some(()));
    tell(&mut tracer, "gc.collect(1)");
    tracer.wait_for("gen 1 GC");
}
