//! Racket CS, against `PLTSTDERR=debug@GC`.

use std::{path::Path, process::Command};

use regex::Regex;
use serde_json::Value;

use crate::{Fields, Trace, assert_durations_agree, command, program, trace};

/// A line of the log, in bytes. Racket rounds them down to KiB.
#[derive(Debug)]
pub struct Logged {
    pub kind: &'static str,
    pub generation: u64,
    pub heap_before: i64,
    pub heap_after: i64,
    pub total_before: i64,
    pub total_after: i64,
}

pub fn workload(racket: &Path, places: u32) -> Command {
    let mut command = command!(racket, program("collect.rkt"), places.to_string());
    command.env("PLTSTDERR", "error debug@GC");
    command
}

pub fn parse(log: &str) -> Vec<Logged> {
    let sizes = r"(-?[\d,]+)K\(([+-][\d,]+)K\)";
    let line = Regex::new(&format!(r"GC: \d+:(min|MAJ)(\d) @ {sizes}; free {sizes}")).unwrap();
    let logged = line.captures_iter(log).map(|found| {
        let [kind, generation, sizes @ ..] = found.extract::<6>().1;
        let [heap, slop, freed, slop_freed] =
            sizes.map(|size| size.replace(',', "").parse::<i64>().unwrap() * 1024);
        Logged {
            kind: if kind == "MAJ" { "major" } else { "minor" },
            generation: generation.parse().unwrap(),
            heap_before: heap,
            heap_after: heap - freed,
            total_before: heap + slop,
            total_after: heap + slop - freed - slop_freed,
        }
    });
    logged.collect()
}

pub fn check(label: &str, racket: &Path, places: u32) -> Trace {
    let (trace, log) = trace(&mut workload(racket, places), "");
    assert_eq!((trace.only("process").text("route"), &*trace.stderr), ("symbols", ""));
    let pauses = trace.pauses();
    assert_collections_agree(label, &pauses, &parse(log.stderr.split_once("go\n").unwrap().1));

    assert_times_agree(label, &pauses, &log.stdout);
    trace
}

/// For a build whose tables of the heap ugc does not know.
pub fn check_without_heap(label: &str, racket: &Path) {
    let (trace, log) = trace(&mut workload(racket, 0), "");
    assert!(trace.stderr.lines().count() == 1 && trace.stderr.contains("no heap"), "{trace:?}");
    let (pauses, logged) = (trace.pauses(), parse(log.stderr.split_once("go\n").unwrap().1));
    assert_eq!(pauses.len(), logged.len(), "{label}: counts of ugc and of the runtime");
    for (pause, logged) in pauses.iter().zip(&logged) {
        assert_eq!(
            (pause.text("kind"), pause.number("generation")),
            (logged.kind, logged.generation)
        );
        assert_within_a_percent(pause, "total_bytes", logged.total_before);
        assert_eq!(pause.get("heap_before_bytes"), None);
    }
    assert_times_agree(label, &pauses, &log.stdout);
}

fn assert_times_agree(label: &str, pauses: &[&Value], stdout: &str) {
    let took = stdout.lines().filter_map(|line| line.strip_prefix("took "));
    let logged_ns: Vec<f64> = took.map(|ms| ms.parse::<f64>().unwrap() * 1e6).collect();
    assert_eq!(pauses.len(), logged_ns.len(), "{label}");
    let of_kind = |kind: &str| -> (Vec<u64>, Vec<f64>) {
        let both = pauses.iter().zip(&logged_ns).filter(|(pause, _)| pause["kind"] == kind);
        both.map(|(pause, logged)| (pause.number("duration_ns"), *logged)).unzip()
    };
    // Racket's clock ticks in whole milliseconds. That is fine enough for a major collection, but
    // for the minor ones only in sum, where its errors cancel.
    let (traced, logged) = of_kind("major");
    assert_durations_agree(&format!("{label}, major"), traced, logged);
    let (traced, logged) = of_kind("minor");
    let label = format!("{label}, all minor");
    assert_durations_agree(&label, [traced.iter().sum()], [logged.iter().sum()]);
}

pub fn assert_collections_agree(label: &str, traced: &[&Value], logged: &[Logged]) {
    assert_eq!(traced.len(), logged.len(), "{label}: counts of ugc and of the runtime");
    assert!(!logged.is_empty(), "{label}: no line of the log was understood");
    let mut worst = 0f64;
    for (pause, logged) in traced.iter().zip(logged) {
        let Logged { kind, generation, .. } = *logged;
        assert_eq!((pause.text("kind"), pause.text("name")), (kind, kind));
        assert_eq!(pause.number("generation"), generation);
        assert_eq!(pause.text("description"), format!("GC {kind} gen {generation}"));
        worst = worst
            .max(assert_within_a_percent(pause, "heap_before_bytes", logged.heap_before))
            .max(assert_within_a_percent(pause, "heap_after_bytes", logged.heap_after))
            .max(assert_within_a_percent(pause, "total_bytes", logged.total_before))
            .max(assert_within_a_percent(pause, "total_after_bytes", logged.total_after));
    }
    println!("{label}: sizes are off by at most {:.4}%", worst * 100.0);
}

/// Returns the relative error.
#[track_caller]
pub fn assert_within_a_percent(record: &Value, field: &str, logged: i64) -> f64 {
    let error = (record.number(field) as f64 / logged as f64 - 1.0).abs();
    assert!(error <= 0.01, "{field} is not {logged} in {record}");
    error
}
