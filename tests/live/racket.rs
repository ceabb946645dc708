use std::{collections::HashSet, fs, path::Path};

use serde_json::Value;
use ugc_tests::{
    Child, Fields, Finished, Trace, altered_copy, modes,
    runtimes::racket::{self, Logged, assert_within_a_percent},
    scratch, ugc,
};

const RACKET: &str = "/usr/bin/racket";

/// Runs the workload under ugc. Returns what ugc wrote, and what is left of both.
fn launch(options: &str, racket: &Path, places: u32) -> (String, Finished) {
    let (dir, workload) = (scratch(), racket::workload(racket, places));
    let output = dir.path().join("output");
    let mut tracer = ugc(options);
    tracer.arg("-o").arg(&output).arg("--").arg(racket).args(workload.get_args());
    tracer.envs(workload.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let finished = Child::spawn(&mut tracer).finish().succeeded();
    (fs::read_to_string(output).unwrap(), finished)
}

/// Racket collects once while it boots, before it has a log.
fn after_boot(trace: &Trace) -> Vec<&Value> {
    let mut pauses = trace.pauses();
    assert_eq!(pauses.remove(0).text("description"), "GC major gen 4");
    pauses
}

#[test]
fn agrees_with_its_log() {
    racket::check("racket", Path::new(RACKET), 0);
}

#[test]
fn agrees_with_its_log_when_places_take_turns_to_collect() {
    let trace = racket::check("racket with places", Path::new(RACKET), 2);
    let threads: HashSet<u64> = trace.pauses().iter().map(|pause| pause.number("tid")).collect();
    assert!(threads.len() > 1, "only one place collected");
}

#[test]
fn every_mode_and_format_shows_each_collection() {
    modes::assert_each_shows_every_pause(&racket::workload(Path::new(RACKET), 0), |log| {
        racket::parse(log.stderr.split_once("go\n").unwrap().1).len()
    });
}

#[test]
fn a_command_is_summed_up_from_its_first_collection() {
    let (output, finished) = launch("--format json -s", Path::new(RACKET), 2);
    let logged = racket::parse(&finished.stderr);
    let trace = Trace::parse(&output, finished.stderr);
    racket::assert_collections_agree("racket from its start", &after_boot(&trace), &logged);

    let max = |size: fn(&Logged) -> i64| logged.iter().map(size).max().unwrap();
    let collected: i64 = logged.iter().map(|c| c.heap_before - c.heap_after).sum();
    let slop = max(|c| (c.total_before - c.heap_before).max(c.total_after - c.heap_after));
    let summary = trace.only("summary");
    for (field, bytes) in [
        ("allocated_bytes", collected + logged.last().unwrap().heap_after),
        ("collected_bytes", collected),
        ("max_heap_bytes", max(|c| c.heap_before)),
        ("max_slop_bytes", slop),
        ("peak_total_bytes", max(|c| c.total_before)),
    ] {
        let error = assert_within_a_percent(summary, field, bytes);
        println!("{field} is off by {:.4}%", error * 100.0);
    }
}

#[test]
fn the_summary_has_every_line_of_gcstats() {
    let (report, finished) = launch("-S", Path::new(RACKET), 0);
    let line = |title: &str| {
        let line = report.lines().find_map(|line| line.trim().strip_prefix(title));
        line.unwrap_or_else(|| panic!("no {title} in {report}")).split_whitespace()
    };
    let logged = racket::parse(&finished.stderr);
    for (kind, at_boot) in [("minor", 0), ("major", 1)] {
        let count = logged.iter().filter(|collection| collection.kind == kind).count();
        assert_eq!(line(kind).next().unwrap(), (at_boot + count).to_string(), "{report}");
    }
    let sizes = ["allocated", "collected", "max heap", "max slop", "peak total memory"];
    let times = ["INIT", "MUT", "GC", "TOTAL", "%GC", "allocated per MUT second"];
    for title in sizes.into_iter().chain(times) {
        assert!(line(title).next().unwrap().starts_with(char::is_numeric), "{title}: {report}");
    }
}

#[test]
fn the_heap_is_probed_only_on_demand_and_never_on_the_allocation_path() {
    let target = Child::ready(&mut racket::workload(Path::new(RACKET), 0));
    let plan = |options| ugc_tests::run(ugc(options).arg(target.pid().to_string()));
    let (plain, detailed) = (plan("--ebpf"), plan("--ebpf -x"));
    assert!(plain.contains("S_do_gc") && !plain.contains("S_gc"), "{plain}");
    assert!(detailed.contains("S_gc") && !detailed.contains("S_compute_bytes_allocated"));
}

#[test]
fn a_build_whose_tables_cannot_be_confirmed_loses_only_the_heap() {
    let dir = scratch();
    let other = dir.path().join("racket");
    altered_copy(
        Path::new(RACKET),
        &other,
        "S_compute_bytes_allocated\0",
        "S_compute_bytes_allocatex\0",
    );

    let (output, finished) = launch("--format json", &other, 0);
    assert_eq!(finished.stderr.matches("no heap: ").count(), 1, "{}", finished.stderr);
    let logged = racket::parse(&finished.stderr);
    let trace = Trace::parse(&output, finished.stderr);
    assert_eq!(after_boot(&trace).len(), logged.len());
    for (pause, logged) in after_boot(&trace).iter().zip(&logged) {
        assert_eq!(pause.get("heap_before_bytes"), None);
        assert_within_a_percent(pause, "total_bytes", logged.total_before);
    }
}
