//! Programs that run out of memory, or are about to. Version 2 of cgroups is tested in the guests.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use ugc_tests::{
    Cgroup, Child, Fields, Screen, Trace, address_of, attach, cases, command,
    keeper::{Keeper, Queue},
    run, scratch,
    servers::get,
    ugc, wait_until,
};

use crate::{PYTHON, python, tell};

const MIB: u64 = 1 << 20;

fn ending(trace: &Trace) -> Value {
    let exit = trace.only("exit");
    json!([exit["cause"], exit["status"], exit["signal"]])
}

fn first_finding(trace: &Trace) -> &Value {
    &trace.only("summary")["findings"][0]
}

fn overfill(python: &mut Child, cgroup: &Cgroup) {
    cgroup.add(python.pid());
    python.send("kept = [b'x' * (1 << 20) for _ in range(1000)]");
}

fn check_oom_kill(options: &str) {
    let (cgroup, mut target) = (Cgroup::with_memory(64 * MIB), python());
    let tracers = ["-S --format json", ""].map(|it| attach(&target, &format!("{it} {options}")));
    let pid = target.pid();
    overfill(&mut target, &cgroup);
    target.finish();
    assert_eq!(cgroup.oom_kills(), 1);

    let [summarised, plain] = tracers.map(Child::finish);
    assert_eq!(plain.stderr, format!("ugc: warning: process {pid} (python3) was OOM-killed\n"));
    let trace = Trace::from(summarised);
    assert_eq!(ending(&trace), json!(["oom-killed", null, 9]));
    assert_eq!(first_finding(&trace)["name"], "oom-killed");
}

cases! {
    an_oom_kill_is_seen => check_oom_kill("");
    an_oom_kill_is_seen_through_perf_uprobes => check_oom_kill("--attach perf");
    a_jvm_exhausts_its_heap => Keeper::java("java", "-Xmx64m").check_exhaustion("Java heap space");
    node_exhausts_its_heap => {
        Keeper::node("node", "--max-old-space-size=64").check_exhaustion("FATAL ERROR: ")
    };
    php_exhausts_its_heap => Keeper::php("php", "-dmemory_limit=64M").check_exhaustion("exhausted");
}

#[test]
fn a_kill_beside_an_oom_kill_is_none() {
    let (cgroup, mut victim, bystander) = (Cgroup::with_memory(64 * MIB), python(), python());
    cgroup.add(bystander.pid());
    let tracer = attach(&bystander, "-S --format json");
    overfill(&mut victim, &cgroup);
    victim.finish();
    bystander.end_with(Signal::SIGKILL);
    assert_eq!(cgroup.oom_kills(), 1);

    let trace = Trace::from(tracer.finish());
    assert_eq!((ending(&trace), &*trace.stderr), (json!(["signal", null, 9]), ""));
    assert_eq!(first_finding(&trace)["alarm"], false);
}

#[test]
fn an_exit_has_its_status_and_a_process_that_runs_on_has_none() {
    let finished = Child::spawn(ugc("--format json --").args([PYTHON, "-c", "exit(3)"])).finish();
    assert_eq!(
        ending(&Trace::parse(&finished.stdout, finished.stderr)),
        json!(["exited", 3, null])
    );

    let target = python();
    let trace = attach(&target, "--format json").end_with(Signal::SIGINT).into();
    assert_eq!(ending(&trace), json!(["trace-ended", null, null]));
}

#[test]
fn an_error_that_is_survived_leads_the_summary_but_is_not_the_cause() {
    let mut target = python();
    let tracer = attach(&target, "-S --format json");
    tell(&mut target, r"exec('try: bytearray(1 << 60)\nexcept MemoryError: pass')");
    target.finish().succeeded();
    let trace = Trace::from(tracer.finish());
    assert_eq!(ending(&trace), json!(["exited", 0, null]));
    assert!(first_finding(&trace).text("text").contains("(MemoryError). In the"));
}

#[test]
fn a_leak_has_its_time_left_in_each_output_and_its_death_is_counted() {
    let cgroup = Cgroup::with_memory(400 * MIB);
    let (keeping, _) = Keeper::python(PYTHON).start(Queue::leaking(16, 4096), Some(&cgroup));
    let screen = Screen::running(&ugc(&format!("--top {}", keeping.child.pid())));
    let mut tracer = attach(&keeping.child, "--listen 0 --format json");
    let address = address_of(&mut tracer);
    let wait_for_metric = |name: &str, ending: &str| {
        let is_it = |line: &str| line.starts_with(name) && line.contains(ending);
        wait_until(name, || get(&address, "/metrics")?.lines().any(is_it).then_some(()));
    };
    wait_for_metric("ugc_oom_kills_total{", "} 0");
    wait_for_metric("ugc_memory_limit_bytes{", "limit=\"cgroup\"} 419430400");
    wait_for_metric("ugc_memory_seconds_to_limit{", "end=\"high\"}");
    screen.wait_until("it has the time left", |it| it.contains(" to ") && it.contains("400.0 MiB"));

    cgroup.limit_memory(keeping.resident_bytes() + 16 * MIB);
    keeping.child.finish();
    tracer.wait_for_stderr("for two more minutes");
    wait_for_metric("ugc_oom_kills_total{", "} 1");

    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    let summary = Trace::parse(&trace.replay("-S --format json"), String::new());
    let text = first_finding(&summary).text("text");
    assert!(text.starts_with("It was OOM-killed") && text.contains(" up to "), "{text}");
    let (dir, lines) = (scratch(), trace.records.iter().map(|record| format!("{record}\n")));
    fs::write(dir.path().join("recording"), String::from_iter(lines)).unwrap();
    Screen::running(ugc("--top --replay").arg(dir.path().join("recording"))).wait_for("OOM-killed");
}

/// The heap is so large that G1 does not mark by itself.
#[test]
fn the_next_steps_settle_whether_a_jvm_leaks_and_show_what() {
    let keeper = Keeper::java("java", "-XX:+UseG1GC -Xms2g -Xmx2g -Xmn16m");
    let (keeping, _) = keeper.start(Queue::leaking(16, 4096), None);
    let mut tracer = attach(&keeping.child, "-S -i 1 --format json");
    let mut take_step_of = |name: &str| {
        let summary: Value = tracer.wait_for(&format!("\"name\":\"{name}\"")).parse().unwrap();
        let findings = summary["findings"].as_array().unwrap();
        let step = findings.iter().find(|finding| finding["name"] == name)?.get("next_step")?;
        Some(run(&mut command!("sh", "-c", step.as_str()?)))
    };
    wait_until("it advises a collection", || take_step_of("possible-leak"));
    let histogram = take_step_of("heap-growth").unwrap();
    let largest = histogram.lines().find(|line| line.trim_start().starts_with("1:")).unwrap();
    assert!(largest.contains("[B"), "{largest}");
}
