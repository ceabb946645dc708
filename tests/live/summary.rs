//! Recomputes each statistic from the rows, and replays them.

use std::{collections::BTreeMap, fs};

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Child, Fields, Trace, attach, command, program, rows, run,
    runtimes::{java::Jvm, node},
    scratch, trace, ugc, wrapped,
};

use crate::{PYTHON, python, tell};

fn assert_follows_from(summary: &Value, pauses: &[&Value]) {
    let mut kinds: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    pauses.iter().for_each(|&pause| kinds.entry(pause.text("name")).or_default().push(pause));
    assert_eq!(summary["kinds"].as_array().unwrap().len(), kinds.len());
    let sum =
        |pauses: &[&Value], field| pauses.iter().map(|pause| pause.number(field)).sum::<u64>();
    for (kind, (name, pauses)) in summary["kinds"].as_array().unwrap().iter().zip(&kinds) {
        let mut sorted: Vec<u64> = pauses.iter().map(|pause| pause.number("duration_ns")).collect();
        sorted.sort_unstable();
        let (count, total) = (sorted.len() as u64, sum(pauses, "duration_ns"));
        let exact = ["count", "total_ns", "min_ns", "mean_ns", "max_ns", "cpu_ns"]
            .map(|field| kind.number(field));
        let expected = [
            count,
            total,
            sorted[0],
            total / count,
            sorted[sorted.len() - 1],
            sum(pauses, "cpu_ns"),
        ];
        assert_eq!((kind.text("name"), exact), (*name, expected));
        for (field, percent) in [("median_ns", 50), ("p99_ns", 99)] {
            let expected = sorted[(sorted.len() * percent).div_ceil(100) - 1];
            assert!(
                kind.number(field).abs_diff(expected) <= expected / 100,
                "{field}: {expected}: {kind}"
            );
        }
    }
    assert_eq!(
        [summary.number("gc_ns"), summary.number("gc_cpu_ns")],
        [sum(pauses, "duration_ns"), sum(pauses, "cpu_ns")]
    );
    assert_eq!(
        summary["gc_fraction"],
        summary.number("gc_ns") as f64 / summary.number("elapsed_ns") as f64
    );

    let mut transitions: BTreeMap<[&str; 2], u64> = BTreeMap::new();
    pauses.windows(2).for_each(|pair| {
        *transitions.entry([pair[0].text("name"), pair[1].text("name")]).or_default() += 1
    });
    let counted = summary["transitions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|t| ([t.text("from"), t.text("to")], t.number("count")));
    assert_eq!(counted.collect::<BTreeMap<_, _>>(), transitions);
    for bucket in summary["histogram"].as_array().into_iter().flatten() {
        let is_inside = |pause: &&&Value| {
            (bucket.number("from_ns")..bucket.number("to_ns"))
                .contains(&pause.number("duration_ns"))
        };
        assert_eq!(pauses.iter().filter(is_inside).count() as u64, bucket.number("count"));
    }
}

fn assert_replays_alike(trace: &Trace, options: &str) {
    let dir = scratch();
    let path = dir.path().join("recording");
    fs::write(&path, trace.records.iter().map(|record| format!("{record}\n")).collect::<String>())
        .unwrap();
    // jq spreads each record over many lines.
    fs::write(&path, run(&mut command!("jq", ".", &path))).unwrap();
    let replay = ugc(&format!("--replay {} --format json {options}", path.display()));
    let replayed = run(&mut wrapped(&["setpriv", "--bounding-set=-all"], &replay));
    assert_eq!(Trace::parse(&replayed, String::new()).records, trace.records);
}

/// Takes the sizes before and after each collection from the log, which cuts them to `unit`. The
/// trace must have attached to a running process, whose heap before then is not allocated in it.
fn assert_heap_totals(summary: &Value, logged: &[[u64; 2]], unit: u64) {
    let collected: i64 = logged.iter().map(|&[before, after]| before as i64 - after as i64).sum();
    let allocated = collected as u64 + logged[logged.len() - 1][1] - logged[0][0];
    let error = (unit - 1) * logged.len() as u64;
    assert!(
        summary.number("collected_bytes").abs_diff(collected as u64) <= error,
        "{collected}: {summary}"
    );
    assert!(
        summary.number("allocated_bytes").abs_diff(allocated) <= error,
        "{allocated}: {summary}"
    );
    assert_eq!(
        summary.number("max_heap_bytes") / unit * unit,
        logged.iter().map(|[before, _]| *before).max().unwrap()
    );
}

#[test]
fn pythons_statistics_follow_from_its_rows() {
    let (trace, _) = trace(&mut command!(PYTHON, program("collect.py")), "--hist");
    assert_follows_from(trace.only("summary"), &trace.pauses());
    assert_replays_alike(&trace, "--hist");
}

#[test]
fn a_jvms_heap_totals_are_those_of_its_log() {
    let mut jvm = Jvm::new("java".as_ref(), "Serial", "Collect", &[]);
    let (trace, _) = trace(jvm.command(), "-s");
    let summary = trace.only("summary");
    assert_follows_from(summary, &trace.pauses());
    assert_heap_totals(
        summary,
        &jvm.pauses().iter().map(|pause| pause.heap.unwrap()).collect::<Vec<_>>(),
        1 << 20,
    );
    let slops = trace
        .pauses()
        .into_iter()
        .map(|pause| pause.number("total_bytes") - pause.number("heap_before_bytes"));
    assert_eq!(
        (summary["max_slop_bytes"].as_u64(), summary.number("peak_total_bytes") >> 20),
        (slops.max(), 92)
    );
    let tenured = summary["pools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|pool| pool["name"] == "Tenured Gen")
        .unwrap();
    assert_eq!(
        tenured["utilisation"],
        tenured.number("last_used_bytes") as f64 / (64 << 20) as f64
    );
    assert_replays_alike(&trace, "-s");
}

#[test]
fn nodes_heap_totals_are_those_of_its_log() {
    let (trace, log) = node::run("node".as_ref(), &[], &["nvp"], "-s");
    let sizes = |line: &std::collections::HashMap<&str, &str>| {
        ["total_size_before", "total_size_after"].map(|name| line[name].parse().unwrap())
    };
    assert_heap_totals(
        trace.only("summary"),
        &node::name_value_pairs(&log.stdout).iter().map(sizes).collect::<Vec<_>>(),
        1,
    );
}

#[test]
fn cpu_times_are_the_processs_own() {
    let mut target = python();
    let own = |target: &mut Child| {
        target.send("import time; print('cpu', time.process_time_ns())");
        target.wait_for("cpu")[4..].parse::<u64>().unwrap()
    };
    tell(&mut target, "sum(range(10**7))");
    let before_attach = own(&mut target);
    let tracer = attach(&target, "-S --format json");
    let after_attach = own(&mut target);
    tell(&mut target, "sum(range(10**7))");
    let before_end = own(&mut target);
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    let after_end = own(&mut target);

    let summary = trace.only("summary");
    let [init, traced] = ["init_cpu_ns", "cpu_ns"].map(|field| summary.number(field));
    let in_order = [before_attach, init, after_attach, before_end, init + traced, after_end];
    assert!(in_order.is_sorted(), "{in_order:?}");
}

#[test]
fn each_interval_covers_its_own_collections() {
    let mut target = python();
    let mut tracer = attach(&target, "-i 0.2 --format json");
    for _ in 0..3 {
        tell(&mut target, "for n in range(50): gc.collect(n % 3)");
        tracer.wait_for("summary");
    }
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    let mut covered = 0;
    for summary in trace.of_type("summary") {
        let (start, end) =
            (summary.number("start_ns"), summary.number("start_ns") + summary.number("elapsed_ns"));
        let mut pauses = trace.pauses();
        pauses.retain(|pause| {
            (start + 1..=end).contains(&(pause.number("start_ns") + pause.number("duration_ns")))
        });
        assert_follows_from(summary, &pauses);
        covered += pauses.len();
    }
    assert_eq!(covered, 150);
    assert_replays_alike(&trace, "-i 0.2");
}

#[test]
fn filters_choose_rows_and_leave_the_summary_whole() {
    let mut target = python();
    let idle = attach(&target, "-S").end_with(Signal::SIGINT).succeeded().stdout;
    assert!(idle.contains("No collections."), "{idle}");
    let tracer = attach(&target, "-s --hist -M 1000s");
    tell(&mut target, "for _ in range(7): gc.collect(1)");
    let text = tracer.end_with(Signal::SIGINT).succeeded().stdout;
    assert!(
        rows(&text).is_empty() && text.contains("gen 1      7") && text.contains("|#"),
        "{text}"
    );
}

#[test]
fn trace_events_are_valid_json_after_ctrl_c() {
    let target = Child::ready(&mut command!(
        "ruby",
        "-e",
        "puts 'ready'; $stdout.flush; loop { 'x' * 100 }"
    ));
    let mut tracer = attach(&target, "--format trace --concurrent");
    tracer.wait_for("gc.concurrent");
    let document: Value =
        serde_json::from_str(&tracer.end_with(Signal::SIGINT).succeeded().stdout).unwrap();
    let events = document["traceEvents"].as_array().unwrap();
    // The attach and Ctrl-C may each cut a pause, which is then a partial stall.
    for event in events.iter().filter(|event| event["ph"] == "X" && event["name"] != "partial") {
        assert!(
            event["dur"].is_number() && event["args"].text("detail").starts_with("GC "),
            "{event}"
        );
        assert_eq!(event["tid"] == target.pid(), event["args"]["pause"] == true);
        assert!(
            events.iter().any(|name| name["name"] == "thread_name" && name["tid"] == event["tid"])
        );
    }
    assert_eq!(events[0]["args"]["name"], "ruby (ruby)");
}
