//! Causes each bottleneck for real.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Cgroup, Child, Fields, Trace, attach, command, compile, median, program,
    runtimes::java::Jvm,
    scratch, trace, ugc,
    why::{self, assert_mostly},
    wrapped,
};

use crate::{PYTHON, python, tell};

fn pauses(case: &str, disturb: impl FnOnce(u32)) -> Trace {
    why::pauses(PYTHON.as_ref(), case, env!("CARGO_TARGET_TMPDIR"), disturb)
}

/// The numbers on the lines of `log` that open with `word`.
fn logged(log: &str, word: &str) -> Vec<u64> {
    log.lines().filter_map(|line| line.strip_prefix(word)?.trim().parse().ok()).collect()
}

#[test]
fn an_undisturbed_heap_is_gc_work_at_2_ms_as_at_200() {
    let cgroup = Cgroup::undisturbed();
    for case in ["small", "large"] {
        let trace = pauses(case, |pid| cgroup.add(pid));
        let named = assert_mostly(&trace, "gc-work");
        let totals = &trace.only("summary")["bottlenecks"][0];
        assert_eq!(
            totals.number("total_ns"),
            named.iter().map(|pause| pause.number("duration_ns")).sum::<u64>()
        );
    }
}

#[test]
fn a_cpu_quota_is_throttling() {
    let cgroup = Cgroup::limited_to_a_tenth();
    assert_mostly(&pauses("medium", |pid| cgroup.add(pid)), "cpu-throttled");
}

#[test]
fn spinners_on_the_same_core_are_contention() {
    let _spinners = [0; 3].map(|_| {
        Child::ready(&mut command!("taskset", "1", "sh", "-c", "echo ready; while :; do :; done"))
    });
    let trace = pauses("medium", |pid| {
        drop(ugc_tests::run(&mut command!("taskset", "--pid", "1", pid.to_string())))
    });
    assert!(assert_mostly(&trace, "cpu-contention").iter().all(|pause| pause["throttled_ns"] == 0));
}

#[test]
fn a_finalizer_that_sleeps_is_blocked() {
    assert!(
        assert_mostly(&pauses("sleep", |_| {}), "blocked")
            .iter()
            .all(|pause| pause.number("blocked_ns") >= 95_000_000)
    );
}

#[test]
fn a_finalizer_that_touches_an_evicted_file_is_page_faults() {
    assert!(
        assert_mostly(&pauses("faults", |_| {}), "page-faults")
            .iter()
            .all(|pause| pause.number("major_faults") >= 1000)
    );
}

#[test]
fn a_jvm_with_parallel_workers_is_gc_work() {
    let mut jvm = Jvm::new(
        "java".as_ref(),
        "Parallel",
        "Stall",
        &["-XX:ParallelGCThreads=2", "-XX:-ScavengeBeforeFullGC"],
    );
    let cgroup = Cgroup::undisturbed();
    let mut target = Child::ready(jvm.command().arg("calm"));
    cgroup.add(target.pid());
    let tracer = attach(&target, "--why --format json");
    target.send("go");
    let (log, trace) = (target.finish().succeeded(), Trace::from(tracer.finish()));
    assert_mostly(&trace, "gc-work");
    let error = median(
        trace
            .pauses()
            .iter()
            .zip(logged(&log.stdout, "cpu"))
            .map(|(pause, own)| (pause.number("cpu_ns") as f64 / own as f64 - 1.0).abs()),
    );
    println!("parallel workers: CPU time off by {:.1}%", error * 100.0);
    assert!(error <= 0.1, "{}: {:?}", log.stdout, trace.pauses());
}

#[test]
fn a_jvm_in_a_counted_loop_is_safepoint() {
    let flags = ["-XX:-TieredCompilation", "-Xbatch", "-XX:-ScavengeBeforeFullGC"];
    let mut jvm = Jvm::new("java".as_ref(), "Parallel", "Stall", &flags);
    let (trace, _) = trace(jvm.command(), "--why");
    assert_mostly(&trace, "safepoint");
    let (log, line) =
        (jvm.log(), regex::Regex::new(r#"SystemGC".*Reaching safepoint: (\d+) ns"#).unwrap());
    let logged = line.captures_iter(&log).map(|found| found[1].parse().unwrap());
    ugc_tests::assert_durations_agree(
        "safepoint",
        trace.pauses().iter().map(|pause| pause.number("safepoint_ns")),
        logged,
    );
}

#[test]
fn without_btf_the_facts_are_absent_and_one_warning_says_why() {
    let mut target = python();
    let hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        "mount -t tmpfs none /sys/kernel/btf && exec \"$@\"",
        "-",
    ];
    let mut tracer =
        Child::spawn(&mut wrapped(&hide, &ugc(&format!("--why --format json {}", target.pid()))));
    tracer.wait_for("process");
    tell(&mut target, "gc.collect()");
    target.finish();
    let trace = Trace::from(tracer.finish());
    assert!(
        trace.only("gc").get("cpu_ns").is_none() && trace.only("gc").get("bottleneck").is_none()
    );
    assert!(
        trace.stderr.lines().count() == 1 && trace.stderr.contains("no BTF"),
        "{}",
        trace.stderr
    );
}

#[test]
fn a_pause_among_5000_threads_has_every_fact() {
    let mut target = python();
    let tracer = attach(&target, "--why --format json");
    tell(&mut target, "import threading as t; t.stack_size(1 << 16); never = t.Event()");
    tell(&mut target, "[t.Thread(target=never.wait).start() for _ in range(5000)]; gc.collect()");
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    trace.assert_is_whole("python");
    let pause = trace.only("gc");
    assert!(pause.number("cpu_ns") > 0 && pause["bottleneck"].is_string(), "{pause}");
}

#[test]
fn a_thread_that_is_not_the_collectors_adds_no_cpu_time_to_a_pause() {
    let (trace, log) = trace(&mut command!(PYTHON, program("busy_neighbour.py")), "--why");
    let (pause, worked) = (trace.pauses()[0], logged(&log.stdout, "worked")[0]);
    assert!(pause.number("cpu_ns") < worked / 2, "{worked}: {pause}");
    assert!(pause.number("blocked_ns") > worked / 2, "{worked}: {pause}");
}

#[test]
fn workers_that_a_jvm_starts_in_a_pause_among_5000_threads_are_counted() {
    // No collection comes before the one that the program asks for.
    let flags = ["-XX:ParallelGCThreads=8", "-Xms1g", "-Xmx1g", "-Xmn800m", "-XX:-UseTLAB"];
    let mut jvm = Jvm::new("java".as_ref(), "G1", "Crowd", &flags);
    let (trace, log) = trace(jvm.command(), "--why");
    assert!(logged(&log.stdout, "started")[0] > 0, "{}", log.stdout);
    let pause = trace.only("gc");
    assert!(["gc-work", "cpu-contention"].contains(&pause.text("bottleneck")), "{pause}");
    let parts = [vec![pause], trace.of_type("stall")].concat();
    let traced: u64 = parts.iter().map(|part| part.number("cpu_ns")).sum();
    let ratio = traced as f64 / logged(&log.stdout, "cpu")[0] as f64;
    assert!((0.9..1.1).contains(&ratio), "{}: {parts:?}", log.stdout);
}

/// The ratios of each pause's CPU time to what the worker of `workers.c` logged.
fn shares_of_work(trace: &Trace, log: &str) -> Vec<f64> {
    let (pauses, worked) = (trace.pauses(), logged(log, "worked"));
    assert_eq!(pauses.len(), worked.len());
    let share = |(pause, ns): (&&Value, u64)| pause.number("cpu_ns") as f64 / ns as f64;
    let shares = Vec::from_iter(pauses.iter().zip(worked).map(share));
    assert!((0.9..1.1).contains(&median(shares.iter().copied())), "{log}: {pauses:?}");
    shares
}

#[test]
fn an_unnamed_worker_among_5000_threads_is_counted_from_the_first_pause() {
    let dir = scratch();
    let (workers, options) = (compile(&dir, "workers.c", &["-pthread"]), "--why --begin collect");
    let check = |trace: Trace, log: &str| {
        let (pauses, first_share) = (trace.pauses(), shares_of_work(&trace, log)[0]);
        let blocked = pauses.iter().filter(|pause| pause.text("bottleneck") == "blocked");
        assert!(first_share > 0.9 && blocked.count() * 2 < pauses.len(), "{log}: {pauses:?}");
    };
    for start in ["early", "late"] {
        let (trace, log) = trace(&mut command!(&workers, start, "5000"), options);
        check(trace, &log.stdout);

        // As a command, it has started none of its threads when ugc attaches.
        let records = dir.path().join(start);
        let mut tracer = ugc(&format!("{options} --format json -o"));
        tracer.arg(&records).arg("--").arg(&workers).args([start, "5000"]);
        let log = Child::ready(&mut tracer).finish().succeeded();
        let trace = Trace::parse(&fs::read_to_string(records).unwrap(), log.stderr);
        check(trace, &log.stdout);
    }
}

#[test]
fn a_worker_that_lives_only_within_a_pause_is_counted() {
    let dir = scratch();
    let mut workers = command!(compile(&dir, "workers.c", &["-pthread"]), "anew", "0");
    let (trace, log) = trace(&mut workers, "--why --begin collect");
    shares_of_work(&trace, &log.stdout);
}
