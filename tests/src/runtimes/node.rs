//! Node, against `--trace-gc`, `--trace-gc-nvp` and `perf_hooks`.

use std::{collections::HashMap, path::Path};

use regex::Regex;
use serde_json::Value;

use crate::{Fields, Finished, Trace, assert_durations_agree, command, program, scratch, trace};

/// The release from which `--trace-gc-nvp` has the nursery's size.
const FIRST_TO_LOG_CAPACITY: u32 = 24;

/// V8 writes its log through C's buffered stdout, and threads would tear each other's lines.
pub fn run(node: &Path, flags: &[&str], arguments: &[&str], options: &str) -> (Trace, Finished) {
    trace(
        command!(node, "--expose-gc").args(flags).arg(program("collect.js")).args(arguments),
        options,
    )
}

pub fn collections(trace: &Trace) -> Vec<&Value> {
    trace.pauses().into_iter().filter(|pause| pause.get("kind").is_some()).collect()
}

fn release(trace: &Trace) -> u32 {
    trace.only("process").text("version")[..2].parse().unwrap()
}

fn lacks_symbols(trace: &Trace) -> bool {
    trace.only("process").text("route") == "code"
}

pub fn check(label: &str, node: &Path, route: &str) {
    let trace = check_kinds_and_reasons(label, node, &[]);
    assert_eq!(trace.only("process").text("route"), route);
    check_sizes(label, node);
}

pub fn check_kinds_and_reasons(label: &str, node: &Path, flags: &[&str]) -> Trace {
    let dir = scratch();
    let events = dir.path().join("events.json").display().to_string();
    let flags = [flags, &["--trace-event-categories", "v8", "--trace-event-file-pattern", &events]]
        .concat();
    let (trace, log) = run(node, &flags, &["workers"], "");
    let warnings: Vec<&str> = trace.stderr.lines().collect();
    match warnings[..] {
        [only] if lacks_symbols(&trace) => assert!(only.contains("no capacity of the nursery")),
        _ => assert!(warnings.is_empty() && !lacks_symbols(&trace), "{warnings:?}"),
    }
    assert_eq!(
        format!("v{}\n", trace.only("process").text("version")),
        crate::run(&mut command!(node, "--version"))
    );

    let line = Regex::new(r"\[\d+:(0x\w+)(?::\d+)?\] +\d+ ms: (?:Incremental )?(Scavenge|Mark-\w+|Minor Mark-\w+).*? ([\d.]+) / [\d.]+ ms .*current mu = [\d.]+\) ([^;\n]*)").unwrap();
    let mut logged: Vec<_> =
        line.captures_iter(&log.stdout).map(|found| found.extract::<4>().1).collect();
    let mut traced = collections(&trace);
    // The main thread's first, and then those of the workers, which run one after the other.
    let pid = trace.only("process").number("pid");
    let main_isolate = logged.iter().find(|[.., reason]| reason.starts_with("testing")).unwrap()[0];
    logged.sort_by_key(|[isolate, ..]| *isolate != main_isolate);
    traced.sort_by_key(|pause| pause.number("tid") != pid);
    assert!(traced.iter().any(|pause| pause.number("tid") != pid), "no worker collected");
    assert!(traced.iter().all(|it| (it["scope"] == "thread") == (it.number("tid") != pid)));

    let logged_ns = logged.iter().map(|[_, _, ms, _]| ms.parse::<f64>().unwrap() * 1e6);
    assert_durations_agree(
        label,
        traced.iter().map(|pause| pause.number("duration_ns")),
        logged_ns,
    );
    for (pause, [_, collector, _, reason]) in traced.iter().zip(&logged) {
        let (description, kind) = match *collector {
            "Scavenge" => ("GC scavenge", "minor"),
            minor if minor.starts_with("Minor") => ("GC minor mark-sweep", "minor"),
            _ => ("GC mark-sweep-compact", "major"),
        };
        assert_eq!((pause.text("description"), pause.text("kind")), (description, kind));
        // Node 16 puts nothing between the reason and the remark that follows it.
        assert!(reason.starts_with(pause.text("reason")), "{reason:?}: {pause}");
    }

    let count = |name: &str| {
        trace.pauses().iter().filter(|pause| pause["name"] == name && pause["tid"] == pid).count()
    };
    let release = release(&trace);
    // `perf_hooks` passes V8's bits through, which gained one for the minor mark-sweep.
    let observed = |bit: u32| {
        log.stderr
            .matches(&format!("callback {} ", if release == 16 { bit / 2 } else { bit }))
            .count()
    };
    assert_eq!(count("incremental mark"), observed(8), "{label}");
    assert!(observed(8) > 0, "{label}: no incremental marking in\n{}", log.stderr);

    // From Node 20 `perf_hooks` misses weak callbacks. Before that, V8's trace events miss some.
    let events: Value = serde_json::from_slice(&std::fs::read(events).unwrap()).unwrap();
    let is_weak = |event: &&Value| {
        event["name"] == "V8.GCPhantomHandleProcessingCallback" && event["tid"] == pid
    };
    let traced_by_v8 = events["traceEvents"].as_array().unwrap().iter().filter(is_weak).count();
    let weak_callbacks = if release < 20 { observed(16) } else { traced_by_v8 };
    assert_eq!(count("weak callbacks"), weak_callbacks, "{label}");
    assert!(weak_callbacks > 0, "{label}: no weak callbacks in\n{}", log.stderr);
    trace
}

/// The lines of `--trace-gc-nvp`, which are JSON in the latest versions.
pub fn name_value_pairs(log: &str) -> Vec<HashMap<&str, &str>> {
    let pair = Regex::new(r#""?([\w.]+)(?:=|": ?)"?([\w.]+)"#).unwrap();
    let lines = log
        .lines()
        .filter(|line| line.contains("total_size_before") || line.contains("start_object_size"));
    lines
        .map(|line| pair.captures_iter(line).map(|found| found.extract::<2>().1.into()).collect())
        .collect()
}

fn check_sizes(label: &str, node: &Path) {
    let (trace, log) = run(node, &[], &["nvp"], "");
    let (traced, logged) = (collections(&trace), name_value_pairs(&log.stdout));
    assert_eq!(traced.len(), logged.len(), "{label}: {}", log.stdout);
    assert!(traced.iter().any(|pause| pause["kind"] == "minor"), "{label}: {}", log.stdout);
    for (pause, logged) in traced.iter().zip(&logged) {
        let number =
            |names: &[&str]| names.iter().find_map(|name| logged.get(name)?.parse::<u64>().ok());
        assert_eq!(
            Some(pause.number("heap_before_bytes")),
            number(&["total_size_before", "start_object_size"]),
            "{label}"
        );
        assert_eq!(
            Some(pause.number("heap_after_bytes")),
            number(&["total_size_after", "end_object_size"]),
            "{label}"
        );
        if pause["kind"] == "minor" {
            assert_eq!(
                Some(pause.number("promoted_bytes")),
                number(&["promoted"]),
                "{label}: {pause}"
            );
            let percent: f64 = logged["promotion_ratio"].parse().unwrap();
            assert!(
                (pause["promotion_rate"].as_f64().unwrap() * 100.0 - percent).abs() <= 0.051,
                "{label}: {percent}% {pause}"
            );
            if lacks_symbols(&trace) {
                assert_eq!(pause.get("nursery_bytes"), None);
                continue;
            }
            let capacity = pause.number("nursery_bytes");
            if release(&trace) >= FIRST_TO_LOG_CAPACITY {
                assert_eq!(Some(capacity), number(&["new_space_capacity"]), "{label}: {pause}");
            } else {
                assert_eq!(capacity % (256 << 10), 0, "{label}: {pause}");
            }
        }
    }
}
