//! Several processes, descendants, and the things that processes do while they are traced.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, attach, command, compile, program, rows, scratch, signal, stop, ugc,
    wait_for_state,
};

use crate::{PYTHON, obedient, python, tell};

#[test]
fn several_pids_of_any_language_share_the_wide_table() {
    let dir = scratch();
    let (mut python, mut node) =
        (python(), Child::ready(&mut command!(compile(&dir, "usdt.c", &[]))));
    let other = Child::spawn(&mut command!("cat"));
    tell(&mut python, r"open('/proc/self/comm', 'wb').write(b'my app\x1b[2J\xff')");
    let mut tracer =
        Child::spawn(&mut ugc(&format!("-m {} {} {}", python.pid(), node.pid(), other.pid())));
    let head = tracer.wait_for("START");
    assert_eq!(
        head.split_whitespace().collect::<Vec<_>>(),
        ["START", "TIME", "(ms)", "PID", "LANG", "COMM", "DESCRIPTION"]
    );

    let pids = [python.pid(), node.pid()].map(|pid| pid.to_string());
    tell(&mut python, "gc.collect()");
    python.finish();
    node.send("go");
    node.finish();
    let finished = tracer.finish().succeeded();
    let rows = rows(&finished.stdout);
    assert_eq!((rows.len(), finished.stderr.lines().count()), (5, 1), "{finished:?}");
    assert_eq!(rows[0][2..6], [&pids[0], "python", "my_app\\u{1b}[2J\u{fffd}", "gen"]);
    assert_eq!(rows[1][2..], [&pids[1], "node", "usdt", "GC", "scavenge"]);
}

pub fn gunicorn() -> Child {
    let mut server = command!(
        "gunicorn",
        "--workers=2",
        "--bind=127.0.0.1:0",
        "--chdir",
        program(""),
        "wsgi:application"
    );
    Child::spawn(server.env("PYTHONDONTWRITEBYTECODE", "1"))
}

pub fn booted_worker(server: &mut Child) -> u32 {
    server.wait_for_stderr("Booting worker").rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn gunicorns_workers_are_followed_present_and_future() {
    let mut server = gunicorn();
    let listening = server.wait_for_stderr("Listening at");
    let address =
        listening.split(['/', ' ']).find(|word| word.starts_with("127.")).unwrap().to_owned();
    let mut workers = vec![booted_worker(&mut server), booted_worker(&mut server)];
    let mut tracer = attach(&server, "-f --format json");
    server.signal(Signal::SIGTTIN);
    workers.push(booted_worker(&mut server));
    tracer.wait_for(&format!(r#""type":"process","pid":{},"#, workers[2]));

    // Left to themselves, one worker may take every request.
    let mut answers: Vec<String> = Vec::new();
    for &worker in workers.iter().cycle().take(21) {
        let others = || workers.iter().copied().filter(|&other| other != worker);
        others().for_each(stop);
        let (mut stream, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.ends_with(&format!("\n{worker} 4321")), "{response}");
        answers.push(format!("{worker} 4321"));
        others().for_each(|other| signal(other, Signal::SIGCONT));
    }
    server.end_with(Signal::SIGTERM);

    let trace = Trace::from(tracer.finish());
    assert_eq!(trace.of_type("process").len(), 4);
    let marked =
        trace.pauses().into_iter().filter(|pause| pause.number("collected_objects") == 4321);
    assert_eq!(marked.map(|pause| format!("{} 4321", pause["pid"])).collect::<Vec<_>>(), answers);
}

#[test]
fn the_mapped_file_is_traced_when_it_was_deleted_or_replaced() {
    let dir = scratch();
    let path = dir.path().join("my python");
    fs::copy(PYTHON, &path).unwrap();
    let mut target = Child::ready(obedient(&path).env("PYTHONHOME", "/usr"));
    fs::remove_file(&path).unwrap();
    for _ in ["deleted", "replaced"] {
        let mut tracer = attach(&target, "");
        tell(&mut target, "gc.collect(1)");
        tracer.wait_for("gen 1 GC");
        fs::copy("/bin/cat", &path).unwrap();
    }
}

#[test]
fn a_thread_stands_for_its_process() {
    let mut target = python();
    target.send("import threading; t = threading.Thread(target=threading.Event().wait, daemon=True); t.start(); print('tid', t.native_id)");
    let mut tracer = Child::spawn(&mut ugc(&target.wait_for("tid")[4..]));
    tracer.wait_for(&format!("python process {}...", target.pid()));
}

#[test]
fn a_process_whose_first_thread_has_exited_gets_a_clear_message() {
    let dir = scratch();
    let target = Child::ready(&mut command!(compile(&dir, "confined.c", &[]), "headless"));
    wait_for_state(target.pid(), 'Z');
    Child::spawn(&mut ugc(&format!("--begin collect {}", target.pid())))
        .finish()
        .assert_failed(1, &["first thread"]);
}

#[test]
fn a_first_thread_that_exits_during_the_trace_is_survived_or_reported() {
    for way in ["multi", "perf"] {
        let mut target = python();
        let mut tracer = attach(&target, &format!("--attach {way}"));
        let work = "threading.Thread(target=lambda: (os.read(0, 1), gc.collect(1), os.read(0, 1), os._exit(0))).start()";
        target.send(&format!("import ctypes, threading; {work}; ctypes.CDLL(None).syscall(60, 0)"));
        wait_for_state(target.pid(), 'Z');
        target.send("");
        if way == "multi" {
            tracer.wait_for("gen 1 GC");
            // The kernel now finds no tracer of this process when it removes another's probes.
            attach(&python(), "").end_with(Signal::SIGINT).succeeded();
        }
        tracer.wait_for_stderr("first thread");
    }
}

#[test]
fn the_program_after_an_exec_is_traced() {
    let dir = scratch();
    let (fixture, mut target) = (compile(&dir, "usdt.c", &[]), python());
    let mut tracer = attach(&target, "--format json");
    target.send(&format!("os.execv({PYTHON:?}, [{PYTHON:?}, *sys.argv])"));
    target.wait_for("ready");
    tell(&mut target, "gc.collect(2)");
    tracer.wait_for("gen 2 GC");
    target.send(&format!("os.execv({fixture:?}, ['node'])"));
    tracer.wait_for(r#""language":"node""#);
    target.send("go");
    target.finish();
    assert_eq!(
        Trace::from(tracer.finish())
            .pauses()
            .iter()
            .filter(|pause| pause["language"] == "node")
            .count(),
        4
    );
}

#[test]
fn the_program_after_an_exec_by_another_thread_is_traced() {
    for way in ["multi", "perf"] {
        let mut target = python();
        // Each must notice for itself, although the other's breakpoints may be back already.
        let tracers = [0, 1].map(|_| attach(&target, &format!("--attach {way}")));
        let exec = format!("os.execv, args=({PYTHON:?}, [{PYTHON:?}, *sys.argv])");
        target.send(&format!("import threading; threading.Thread(target={exec}).start()"));
        target.wait_for("ready");
        let tracers = tracers.map(|mut tracer| {
            tracer.wait_for_stderr("collections until now were missed");
            tracer
        });
        tell(&mut target, "for _ in range(7): gc.collect(2)");
        target.finish();
        for tracer in tracers {
            assert_eq!(tracer.finish().succeeded().stdout.matches("gen 2 GC").count(), 7);
        }
    }
}

#[test]
fn a_daemon_that_a_command_leaves_behind_is_named() {
    // The daemon lives until the test closes the stdin that it has inherited.
    let daemon = "import os\nif os.fork(): os._exit(0)\nos.setsid()\nif os.fork(): os._exit(0)\n\
                  print('daemon', os.getpid(), flush=True)\nos.read(0, 1)";
    let mut tracer = Child::spawn(ugc("-f -M 1000s --").args([PYTHON, "-c", daemon]));
    let pid = tracer.wait_for("daemon ")["daemon ".len()..].to_owned();
    let warning = tracer.wait_for_stderr("the command has exited");
    assert!(warning.contains("ugc -f") && warning.split(' ').any(|word| word == pid), "{warning}");
    tracer.finish().succeeded();
}
