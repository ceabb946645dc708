//! Many processes of one file.

use std::{collections::HashSet, time::Duration};

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Child, Fields, Trace, attach, command, compile, harm,
    namespace::{Namespace, child_of, interrupt},
    scratch, ugc, wait_until,
};

use crate::{host::python_in, tell};

const LIMIT: usize = 500;
const EXTRA: usize = 20;

/// A Python and its forks, `count` in all, which sleep until they are killed.
fn idle_pool(namespace: &Namespace, count: usize) -> Child {
    let (mut master, _) = python_in(namespace);
    tell(&mut master, "import signal");
    let fork = "os.fork() or signal.pause()";
    tell(&mut master, &format!("workers = [{fork} for _ in range({count} - 1)]"));
    master
}

/// The PIDs that are traced after each record.
fn traced_over_time(trace: &Trace) -> impl Iterator<Item = usize> {
    trace.records.iter().scan(HashSet::new(), |traced, record| {
        match record.text("type") {
            "process" => assert!(traced.insert(record.number("pid"))),
            "exit" => assert!(traced.remove(&record.number("pid"))),
            _ => {}
        }
        Some(traced.len())
    })
}

#[test]
fn beyond_the_limit_the_busy_are_traced_and_the_rest_are_counted() {
    let namespace = Namespace::create();
    let mut master = idle_pool(&namespace, LIMIT + EXTRA);
    let mut tracer = namespace.ugc("--format json -s");
    let record = |line: String| serde_json::from_str::<Value>(&line).unwrap();
    tracer.wait_for(&format!(r#""processes":{EXTRA},"total":{EXTRA}}}"#));
    tracer.wait_for_stderr(&format!("are not traced: ugc keeps probes in at most {LIMIT} "));

    let (mut busy, pid) = python_in(&namespace);
    busy.send("while True: gc.collect(), sum(range(10**6))");
    assert_eq!(record(tracer.wait_for(r#""type":"gc""#))["pid"], pid);
    drop(busy);

    tell(
        &mut master,
        &format!("for pid in workers[:{EXTRA} * 2]: os.kill(pid, 9), os.waitpid(pid, 0)"),
    );
    while record(tracer.wait_for(r#""type":"untraced""#))["processes"] != 0 {}
    let trace = Trace::from(interrupt(tracer));
    assert_eq!(traced_over_time(&trace).max(), Some(LIMIT));
    assert!(trace.of_type("summary").iter().any(|summary| summary["untraced_processes"].is_u64()));
}

#[test]
fn a_pool_that_churns_takes_no_more_probes_than_the_limit() {
    let namespace = Namespace::create();
    let mut master = idle_pool(&namespace, LIMIT);
    let mut tracer = namespace.ugc("--format json");
    let ugc = child_of(tracer.pid());
    // One holds a process's probes, and one its tripwire.
    let links = || Child::descriptors_in(ugc, "bpf_link");
    wait_until("all are traced", || (links() == 2 * LIMIT).then_some(()));
    for _ in 0..4 {
        tell(&mut master, "for pid in workers[:100]: os.kill(pid, 9), os.waitpid(pid, 0)");
        tell(
            &mut master,
            "workers = workers[100:] + [os.fork() or signal.pause() for _ in range(100)]",
        );
        (0..100).for_each(|_| drop(tracer.wait_for(r#""type":"exit""#)));
        assert!(links() <= 2 * LIMIT, "{}", links());
    }
    let trace = Trace::from(interrupt(tracer));
    assert!(trace.of_type("untraced").last().unwrap().number("total") > 0);
}

/// Kills ugc `delay` after `moment` has returned it, and requires that every probe goes.
fn kills_leave_nothing(moment: impl Fn(&[Child], &str) -> Child) {
    let dir = scratch();
    let program = compile(&dir, "usdt.c", &[]);
    let mut targets = Vec::from_iter((0..24).map(|_| Child::ready(&mut command!(&program))));
    let pids = Vec::from_iter(targets[1..].iter().map(|it| it.pid().to_string())).join(" ");
    for (round, way) in (0..).zip(["multi", "multi", "multi", "perf"].repeat(3)) {
        let tracer = moment(&targets, &format!("--attach {way} {pids}"));
        std::thread::sleep(Duration::from_micros(round * round * 300));
        tracer.end_with(Signal::SIGKILL);
        for target in &mut targets {
            wait_until("its probes are gone", || {
                (!harm::has_breakpoints(target.pid())).then_some(())
            });
            target.send("go");
            assert_eq!(target.wait_for("semaphores"), "semaphores 0 0");
        }
    }
}

#[test]
fn a_kill_while_ugc_removes_probes_leaves_nothing() {
    kills_leave_nothing(|targets, options| {
        let mut tracer = attach(&targets[0], &format!("--format json {options}"));
        tracer.signal(Signal::SIGTERM);
        tracer.wait_for(r#""type":"exit""#);
        tracer
    });
}

#[test]
fn a_kill_while_ugc_sets_probes_leaves_nothing() {
    kills_leave_nothing(|targets, options| {
        let tracer = Child::spawn(&mut ugc(&format!("{} {options}", targets[0].pid())));
        wait_until("it has begun", || harm::has_breakpoints(targets[0].pid()).then_some(()));
        tracer
    });
}
