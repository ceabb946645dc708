//! Children that run a runtime: they are traced from their start, or ugc says that they are not.

use std::{collections::BTreeSet, fs, process::Command, thread, time::Duration};

use nix::sys::signal::Signal;
use tempfile::TempDir;
use ugc_tests::{
    Child, Fields, Trace, attach, command,
    namespace::{Namespace, child_of, interrupt},
    program, run, scratch, signal, stop, ugc, wait_until, wrapped,
};

use crate::{
    PYTHON,
    command::{record, start},
    obedient,
    processes::{booted_worker, gunicorn},
    python, tell,
};

/// Forks a child that collects and exits, all within a few milliseconds.
const BRIEF_FORK: &str = "os.waitpid(os.fork() or (gc.collect(1), os._exit(0)), 0)";

#[track_caller]
fn assert_says(stderr: &str, lines: &[&str]) {
    let is_said = |(line, text): (&str, &&str)| line.contains(text);
    assert!(
        stderr.lines().count() == lines.len() && stderr.lines().zip(lines).all(is_said),
        "not {lines:?}:\n{stderr}"
    );
}

#[test]
fn the_application_that_npm_starts_is_named() {
    let dir = scratch();
    let package = r#"{"scripts": {"start": "node -p process.pid"}}"#;
    fs::write(dir.path().join("package.json"), package).unwrap();
    let mut npm = command!("npm", "--silent", "--offline", "--no-update-notifier", "--prefix");
    npm.arg(dir.path()).arg("--cache").arg(dir.path().join("cache")).arg("start");

    let (trace, finished) = record("", &npm);
    let application = format!("(node in process {}, node): add -f", finished.stdout.trim());
    assert_says(
        &trace.stderr,
        &[&format!("1 child runs a runtime and is not traced {application}")],
    );
    let (trace, _) = record("-f", &npm);
    assert_says(&trace.stderr, &[]);
}

#[test]
fn gunicorns_workers_are_reported_at_once_and_counted_at_the_end() {
    let mut server = gunicorn();
    let first = [booted_worker(&mut server), booted_worker(&mut server)];
    let mut tracer = attach(&server, "");
    let warning = tracer.wait_for_stderr("not traced");
    assert!(first.iter().any(|pid| warning.contains(&format!("process {pid},"))), "{warning}");
    server.signal(Signal::SIGTTIN);
    booted_worker(&mut server);
    // A younger fork might be about to run another program, and does not count.
    thread::sleep(Duration::from_millis(100));
    let stderr = tracer.end_with(Signal::SIGINT).succeeded().stderr;
    server.end_with(Signal::SIGINT);
    assert_says(&stderr, &["add -f", "in all, 3 children"]);
}

#[test]
fn children_that_were_there_before_are_counted_unless_they_are_traced() {
    let mut parent = python();
    let children = format!(
        "import subprocess as s; pipes = dict(stdin=s.PIPE, stdout=s.PIPE); \
         all = [s.Popen([{PYTHON:?}, *sys.argv], **pipes) for _ in range(3)]; \
         idle = s.Popen('cat', **pipes); \
         print('pids', *(child.stdout.readline().split()[1].decode() for child in all))"
    );
    parent.send(&children);
    let pids = parent.wait_for("pids");
    let pids: Vec<&str> = pids.split(' ').skip(1).collect();
    for (named, expected) in [(1, &["2 children run a runtime"][..]), (3, &[])] {
        let tracer = attach(&parent, &pids[..named].join(" "));
        assert_says(&tracer.end_with(Signal::SIGINT).succeeded().stderr, expected);
    }
}

/// Has an obedient Python start three brief children with a runtime, and others without. ugc is
/// given no chance to see any of them alive.
fn start_brief_children(python: &mut Child) {
    tell(python, BRIEF_FORK);
    tell(python, "import subprocess, threading; subprocess.run('true'); os.system('ls / | true')");
    let spawn = format!("os.system, args=['{PYTHON} -SIc 0; php -n -r 0\\\\; ; true']");
    tell(python, &format!("t = threading.Thread(target={spawn}); t.start(); t.join()"));
}

#[test]
fn brief_children_are_counted_exactly_under_follow() {
    let mut parent = python();
    let tracer = attach(&parent, "-f");
    stop(tracer.pid());
    start_brief_children(&mut parent);
    parent.finish();
    let stderr = tracer.end_with(Signal::SIGCONT).succeeded().stderr;
    assert_says(&stderr, &["3 children with a runtime were missed"]);
}

#[test]
fn a_plain_trace_watches_no_thread_and_admits_that_brief_children_escape() {
    let mut parent = python();
    let mut tracer = attach(&parent, "--attach multi");
    assert_eq!(tracer.descriptors_of("[perf_event]"), 0);
    stop(tracer.pid());
    start_brief_children(&mut parent);
    signal(tracer.pid(), Signal::SIGCONT);
    tracer.wait_for_stderr("may escape ugc uncounted");
    tell(&mut parent, BRIEF_FORK);
    let expected = format!("process {} has had children, and only -f", parent.pid());
    assert_says(&tracer.end_with(Signal::SIGINT).succeeded().stderr, &[&expected]);
}

#[test]
fn a_commands_brief_children_are_counted_but_not_what_its_wrapper_starts() {
    let script = format!("{PYTHON} -SIc 0; \"$@\"; true");
    let mut tracer = start("-M 1000s", &wrapped(&["sh", "-c", &script, "-"], &obedient(PYTHON)));
    tracer.wait_for("ready");
    start_brief_children(&mut tracer);
    let stderr = tracer.finish().succeeded().stderr;
    let last = stderr.lines().rfind(|line| line.contains("add -f"));
    assert!(last.is_some_and(|line| line.contains(" 3 children r")), "{stderr}");
}

#[test]
fn children_without_a_runtime_are_not_worth_a_word() {
    let spawn =
        "import subprocess; [subprocess.run(['sh', '-c', 'ls / | true']) for _ in range(20)]";
    let mut parent = python();
    let tracer = attach(&parent, "-f");
    tell(&mut parent, spawn);
    parent.finish();
    assert_says(&tracer.finish().succeeded().stderr, &[]);
    assert_says(&record("", &command!(PYTHON, "-c", spawn)).0.stderr, &[]);
}

#[test]
fn a_plain_trace_counts_a_child_that_lasts_and_admits_no_gap_for_it() {
    let mut parent = python();
    let mut tracer = attach(&parent, "");
    tell(&mut parent, "r, w = os.pipe()");
    tell(&mut parent, "child = os.fork() or (os.close(w), os.read(r, 1), os._exit(0))");
    tracer.wait_for_stderr("1 child runs a runtime");
    // One that was seen only for a moment was caught by luck, and others may not have been.
    thread::sleep(Duration::from_millis(500));
    tell(&mut parent, "os.close(w); os.waitpid(child, 0)");
    assert_says(&tracer.end_with(Signal::SIGINT).succeeded().stderr, &["add -f"]);
}

#[test]
fn a_process_with_too_many_threads_to_watch_is_polled_and_the_gap_is_admitted() {
    let mut parent = python();
    let idle = "threading.Thread(target=threading.Event().wait, daemon=True).start()";
    tell(&mut parent, &format!("import threading; [{idle} for _ in range(40)]"));
    tell(&mut parent, "import concurrent.futures as f; pool = f.ThreadPoolExecutor(1)");
    tell(&mut parent, "pool.submit(int).result()");
    let mut limited =
        wrapped(&["prlimit", "--nofile=256:256"], &ugc(&format!("-f {}", parent.pid())));
    let mut tracer = Child::spawn(&mut limited);
    tracer.wait_for("START");

    tell(&mut parent, &format!("pool.submit(lambda: {BRIEF_FORK}).result()"));
    tracer.wait_for_stderr("may escape ugc uncounted");
    // This one lasts until its parent has exited.
    let lasting = "os.fork() or (os.close(w), os.read(r, 1), os._exit(0))";
    tell(&mut parent, &format!("r, w = os.pipe(); pool.submit(lambda: {lasting}).result()"));
    tracer.wait_for_stderr("1 child with a runtime was traced");
}

#[test]
fn a_process_that_switches_all_the_time_is_spared_the_watch_for_forks() {
    let mut parent = python();
    let mut tracer = attach(&parent, "-f");
    let perf_events = || tracer.descriptors_of("[perf_event]");
    let at_first = perf_events();
    tell(&mut parent, "import time");
    wait_until("ugc lets go", || {
        tell(&mut parent, "for _ in range(5000): time.sleep(1e-6)");
        (perf_events() < at_first).then_some(())
    });
    tell(&mut parent, BRIEF_FORK);
    assert!(tracer.wait_for_stderr("may escape ugc uncounted").contains("context switches"));
}

/// php-fpm, whose one worker serves one request and is then replaced.
struct Fpm {
    dir: TempDir,
    master: u32,
    _server: Child,
    /// If the test fails, this still ends the workers.
    _namespace: Namespace,
}

impl Fpm {
    fn start() -> Self {
        let (dir, namespace) = (scratch(), Namespace::create());
        let [pool, socket] = ["pool.conf", "socket"].map(|name| dir.path().join(name));
        let config = format!(
            "[global]\nerror_log=/dev/null\n[test]\nlisten={socket:?}\n\
             pm=static\npm.max_children=1\npm.max_requests=1\n"
        );
        fs::write(&pool, config).unwrap();
        let fpm = command!("/usr/sbin/php-fpm8.2", "-nFR", "-y", pool);
        let server = Child::spawn(&mut namespace.inside(&fpm));
        let master = child_of(server.pid());
        child_of(master);
        Self { dir, master, _server: server, _namespace: namespace }
    }

    fn request(&self) -> Command {
        let mut request = command!("cgi-fcgi", "-bind", "-connect", self.dir.path().join("socket"));
        request.env("SCRIPT_FILENAME", program("worker.php")).env("REQUEST_METHOD", "GET");
        request
    }

    /// Has the worker collect once, and waits for its successor.
    fn use_up_worker(&self) {
        let worker = child_of(self.master);
        assert!(run(&mut self.request()).trim_end().ends_with(" 1"));
        wait_until("the worker is replaced", || (child_of(self.master) != worker).then_some(()));
    }
}

#[test]
fn each_worker_of_php_fpm_is_traced_or_counted() {
    let fpm = Fpm::start();
    let mut tracer = Child::spawn(&mut ugc(&format!("-f --format json {}", fpm.master)));
    let wait_for_worker = |tracer: &mut Child| {
        tracer.wait_for(&format!(r#""type":"process","pid":{},"#, child_of(fpm.master)));
    };
    for _ in 0..5 {
        wait_for_worker(&mut tracer);
        fpm.use_up_worker();
    }
    wait_for_worker(&mut tracer);
    // The first of these has its probes already.
    stop(tracer.pid());
    (0..4).for_each(|_| fpm.use_up_worker());
    signal(tracer.pid(), Signal::SIGCONT);
    wait_for_worker(&mut tracer);
    fpm.use_up_worker();
    wait_for_worker(&mut tracer);
    signal(fpm.master, Signal::SIGTERM);

    let trace = Trace::from(tracer.finish());
    let workers: BTreeSet<_> = trace.pauses().iter().map(|pause| pause.number("pid")).collect();
    assert_eq!((workers.len(), trace.pauses().len()), (7, 7));
    let counts = "3 children with a runtime were missed, and 7 children with a runtime were traced";
    let lines: Vec<_> = trace.stderr.lines().collect();
    assert!(lines.len() <= 2 && lines[0].contains("short-lived processes"), "{lines:?}");
    assert!(lines[lines.len() - 1].contains(counts), "{lines:?}");
}

#[test]
fn a_whole_host_trace_says_once_that_brief_processes_escape() {
    let namespace = Namespace::create();
    let (mut parent, _) = crate::host::python_in(&namespace);
    let mut tracer = namespace.ugc("");
    tell(&mut parent, BRIEF_FORK);
    tracer.wait_for_stderr("short-lived");
    tell(&mut parent, BRIEF_FORK);
    assert_says(&interrupt(tracer).succeeded().stderr, &["ugc -f PID"]);
}
