//! Node and PHP can move their code to large pages. A breakpoint in the copy would kill them.

use std::{fs, process::Command};

use nix::sys::signal::Signal;
use tempfile::TempDir;
use ugc_tests::{
    Child, attach, command, compile,
    namespace::{Namespace, child_of},
    program, rows, run, scratch, signal, status_of, ugc, wait_until, wrapped,
};

use crate::{host::python_in, python};

const ROUNDS: usize = 25;
/// Collects, so that it would reach any breakpoint, and then stays until its stdin is closed.
const COLLECT: &str = "for (let i = 0; i < 2e4; i++) globalThis.x = new Array(999); \
                       console.log('survived'); process.stdin.resume()";
const TRIPPED: &str = "is about to copy its code";
const REFUSED: &str = "runs a copy of the code";
const TRACED_AGAIN: &str = "is traced again";

fn node_with_large_pages() -> Command {
    command!("node", "--use-largepages=on", "-e", COLLECT)
}

fn php(huge_code_pages: u8) -> Command {
    let setting = format!("opcache.huge_code_pages={huge_code_pages}");
    command!("php", "-d", "opcache.enable_cli=1", "-d", setting, program("reload.php"))
}

/// Repeats `round`, which returns whether the collector's code was copied. PHP copies only the
/// whole large pages in its code, so where that was loaded decides it, about one time in five.
fn repeat(mut round: impl FnMut(usize) -> bool) {
    let mut copies = 0;
    for number in 0..40 * ROUNDS {
        copies += usize::from(round(number));
        if number + 1 >= ROUNDS && copies >= 3 {
            return;
        }
    }
    panic!("the collector was copied only {copies} times");
}

/// Waits until ugc has said what became of a process that tripped. Returns whether it was refused.
fn is_refused_after_trip(tracer: &mut Child) -> bool {
    tracer.wait_for_stderr(TRIPPED);
    // The warnings of php-fpm's untraced workers may come in between.
    let mut lines = std::iter::repeat_with(|| tracer.wait_for_stderr("ugc:"));
    let outcome = lines.find(|line| !line.contains(" -f ")).unwrap();
    assert!(outcome.contains(REFUSED) || outcome.contains(TRACED_AGAIN), "{outcome}");
    outcome.contains(REFUSED)
}

fn survives_its_start(program: &Command, last_words: &str) {
    repeat(|round| {
        let mut tracer = ugc(&format!("--attach {} -M 1000s --", ["multi", "perf"][round % 2]));
        let mut tracer = Child::spawn(tracer.arg(program.get_program()).args(program.get_args()));
        tracer.wait_for(last_words);
        let is_refused = is_refused_after_trip(&mut tracer);
        tracer.finish().succeeded();
        is_refused
    });
}

ugc_tests::cases! {
    node_survives_being_started_by_ugc => survives_its_start(&node_with_large_pages(), "survived");
    php_survives_being_started_by_ugc => survives_its_start(&php(1), "collected 1");
}

/// `program`, kept before its `main` until it is sent a line.
fn lingering(dir: &TempDir, program: &Command) -> Command {
    let library = compile(dir, "linger.c", &["-shared", "-fPIC"]);
    wrapped(&["env", &format!("LD_PRELOAD={}", library.display())], program)
}

fn survives_being_met_while_starting(program: &Command, last_words: &str) {
    let (dir, namespace) = (scratch(), Namespace::create());
    let program = lingering(&dir, program);
    let mut tracer = namespace.ugc("--format json -v");
    repeat(|_| {
        let mut target = Child::spawn(&mut namespace.inside(&program));
        target.wait_for("lingering");
        let pid = child_of(target.pid());
        let inner = status_of(pid, "NSpid").unwrap();
        let inner = inner.split_whitespace().last().unwrap();
        // ugc logs a plan when it has found the runtime, and is about to attach.
        tracer.wait_for_stderr(&format!(" in process {inner}, by "));
        target.send("");
        target.wait_for(last_words);
        let listed = Child::spawn(&mut ugc(&format!("--list {pid}"))).finish().stdout;
        if listed.contains(REFUSED) {
            tracer.wait_for_stderr(REFUSED);
        } else {
            tracer.wait_for(&format!(r#""type":"process","pid":{inner},"#));
        }
        target.finish().succeeded();
        listed.contains(REFUSED)
    });
}

ugc_tests::cases! {
    node_survives_being_met_while_starting => survives_being_met_while_starting(&node_with_large_pages(), "survived");
    php_survives_being_met_while_starting => survives_being_met_while_starting(&php(1), "collected 1");
}

#[test]
fn a_starting_node_is_traced_once_it_has_started_and_delays_no_other() {
    let (dir, namespace) = (scratch(), Namespace::create());
    let script = "console.log('ready'); process.stdin.on('data', () => gc())";
    let node = lingering(&dir, &command!("node", "--expose-gc", "-e", script));
    let mut node = Child::spawn(&mut namespace.inside(&node));
    node.wait_for("lingering");
    let _python = python_in(&namespace);
    let mut tracer = namespace.ugc("--format json");
    tracer.wait_for(r#""language":"python""#);
    tracer.wait_for_stderr("has not finished starting");

    node.send("");
    node.wait_for("ready");
    tracer.wait_for(r#""language":"node""#);
    node.send("");
    tracer.wait_for(r#""reason":"testing""#);
}

#[test]
fn node_survives_an_exec_under_one_tracer_or_two() {
    let dir = scratch();
    let addon = compile(&dir, "node_exec.c", &["-shared", "-fPIC"]);
    let script = format!(
        "console.log('ready'); process.stdin.once('data', () => process.dlopen({{ exports: {{}} }}, {addon:?}))"
    );
    for round in 0..ROUNDS {
        let mut target = Child::ready(command!("node", "-e", &script).env("SCRIPT", COLLECT));
        let ways = [&["multi"][..], &["perf"], &["multi", "perf"]][round % 3];
        let tracers: Vec<_> =
            ways.iter().map(|way| attach(&target, &format!("--attach {way}"))).collect();
        target.send("");
        // Node has made its pipes close on exec, so the new program can neither talk nor wait.
        target.finish().succeeded();
        for tracer in tracers {
            let stderr = tracer.finish().stderr;
            assert!(stderr.contains(TRIPPED), "{stderr}");
        }
    }
}

#[test]
fn php_survives_each_exec_and_is_traced_whenever_it_can_be() {
    let mut target = Child::ready(&mut php(0));
    let mut tracer = attach(&target, "-f");
    repeat(|_| {
        target.send("1");
        target.wait_for("collected 1");
        let is_refused = is_refused_after_trip(&mut tracer);
        target.send("0");
        target.wait_for("collected 1");
        is_refused.then(|| tracer.wait_for_stderr(TRACED_AGAIN));
        is_refused
    });
    target.finish().succeeded();
}

#[test]
fn php_without_large_pages_is_not_stopped_and_loses_nothing_at_an_exec() {
    let mut target = Child::ready(&mut php(0));
    let tracer = attach(&target, "");
    for off in ["0", "Off", "false", ""] {
        target.send(off);
        target.wait_for("collected 1");
    }
    target.finish().succeeded();
    let finished = tracer.finish().succeeded();
    assert_eq!((rows(&finished.stdout).len(), &*finished.stderr), (4, ""));
}

#[test]
fn php_fpm_survives_its_reloads() {
    let dir = scratch();
    let [ini, pool, socket] = ["php.ini", "pool.conf", "socket"].map(|name| dir.path().join(name));
    let set_large_pages = |on: u8| {
        fs::write(&ini, format!("zend_extension=opcache\nopcache.huge_code_pages={on}\n")).unwrap();
    };
    set_large_pages(0);
    let log = dir.path().join("log");
    let config = format!(
        "[global]\nerror_log={log:?}\n[test]\nlisten={socket:?}\npm=static\npm.max_children=2\n"
    );
    fs::write(&pool, config).unwrap();
    let mut fpm = command!("/usr/sbin/php-fpm8.2", "--nodaemonize", "--allow-to-run-as-root");
    fpm.arg("-c").arg(&ini).arg("-y").arg(&pool).env("PHP_INI_SCAN_DIR", "");
    // If the master dies, the namespace still ends its workers.
    let namespace = Namespace::create();
    let fpm = Child::spawn(&mut namespace.inside(&fpm));
    let master = child_of(fpm.pid());

    let mut starts = 0;
    let mut wait_for_answer = || {
        starts += 1;
        wait_until("php-fpm is ready", || {
            assert!(status_of(master, "State").is_some(), "php-fpm has died");
            let ready = fs::read_to_string(&log).ok()?.matches("ready to handle").count();
            (ready == starts).then_some(())
        });
        let mut request = command!("cgi-fcgi", "-bind", "-connect", &socket);
        request.env("SCRIPT_FILENAME", program("reload.php")).env("REQUEST_METHOD", "GET");
        assert!(run(&mut request).contains("collected 1"));
    };
    wait_for_answer();
    // A second process keeps the trace going while php-fpm is refused.
    let other = python();
    let mut tracer = attach(&other, &master.to_string());
    let mut reload_with_large_pages = |on| {
        set_large_pages(on);
        signal(master, Signal::SIGUSR2);
        wait_for_answer();
    };
    repeat(|_| {
        reload_with_large_pages(1);
        let is_refused = is_refused_after_trip(&mut tracer);
        reload_with_large_pages(0);
        is_refused.then(|| tracer.wait_for_stderr(TRACED_AGAIN));
        is_refused
    });
    signal(master, Signal::SIGTERM);
    // nsenter stopped itself when it saw its child stop.
    fpm.end_with(Signal::SIGCONT).succeeded();
    assert!(!fs::read_to_string(log).unwrap().contains("SIGTRAP"));
}
