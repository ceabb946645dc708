//! Causes each bottleneck for real.

use nix::sys::signal::Signal;
use ugc_tests::{
    Cgroup, Child, Fields, Trace, attach, command, median,
    runtimes::java::Jvm,
    trace, ugc,
    why::{self, assert_mostly},
    wrapped,
};

use crate::{PYTHON, python, tell};

fn pauses(case: &str, disturb: impl FnOnce(u32)) -> Trace {
    why::pauses(PYTHON.as_ref(), case, env!("CARGO_TARGET_TMPDIR"), disturb)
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
    let measured =
        log.stdout.lines().filter_map(|line| line.strip_prefix("cpu ")?.parse::<f64>().ok());
    let error = median(
        trace
            .pauses()
            .iter()
            .zip(measured)
            .map(|(pause, own)| (pause.number("cpu_ns") as f64 / own - 1.0).abs()),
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
fn beyond_the_limit_of_threads_the_facts_are_absent_and_one_warning_says_why() {
    let mut target = python();
    let tracer = attach(&target, "--why --format json");
    tell(&mut target, "import threading as t; t.stack_size(1 << 16); never = t.Event()");
    for threads in [2047, 1, 0] {
        let start = "t.Thread(target=never.wait).start()";
        tell(&mut target, &format!("[{start} for _ in range({threads})]; gc.collect()"));
    }
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    let facts = trace
        .pauses()
        .into_iter()
        .map(|pause| ["cpu_ns", "bottleneck"].map(|fact| pause.get(fact).is_some()));
    assert_eq!(facts.collect::<Vec<_>>(), [[true; 2], [false; 2], [false; 2]]);
    assert!(
        trace.stderr.lines().count() == 1 && trace.stderr.contains("over 2048 threads"),
        "{}",
        trace.stderr
    );
}
