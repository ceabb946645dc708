//! Figures that are easy to get wrong, each against the runtime's own.

use std::fs;

use ugc_tests::{
    Fields, Trace, command, compile, median, program, run,
    runtimes::{java::Jvm, node},
    scratch, trace, ugc,
};

use crate::PYTHON;

/// The numbers on the lines of `log` that open with `prefix`.
fn logged(log: &str, prefix: &str) -> Vec<f64> {
    log.lines().filter_map(|line| line.strip_prefix(prefix)?.parse().ok()).collect()
}

#[test]
fn many_idle_threads_add_nothing_to_a_pause() {
    for options in ["-s", "--why"] {
        let (trace, log) = trace(&mut command!(PYTHON, program("idle_threads.py")), options);
        let [untraced, traced] = ["untraced ", "traced "].map(|when| logged(&log.stdout, when));
        assert_eq!(trace.pauses().len(), traced.len());
        // A pause lies within the call that the program timed. Reading the counters of 1,000 threads
        // would make it many times as long as an untraced one.
        let (pause, call) = (median(untraced), median(traced));
        let allowed = pause / 3.0..call.min(pause * 3.0);
        for field in ["duration_ns", "cpu_ns"] {
            let shown = median(trace.pauses().iter().map(|pause| pause.number(field) as f64));
            println!("{options}: {field} is {shown} for a pause of {pause} in a call of {call}");
            assert!(allowed.contains(&shown), "{options}: {field} {shown} is not in {allowed:?}");
        }
    }
}

#[test]
fn threads_that_were_moved_in_their_sleep_do_not_wait_for_a_cpu() {
    let dir = scratch();
    let mut program = command!(compile(&dir, "moved_sleepers.c", &["-pthread"]));
    let (trace, log) = trace(&mut program, "--why --begin collect");
    let (pauses, slept) = (trace.pauses(), logged(&log.stdout, "slept "));
    assert_eq!(pauses.len(), slept.len());
    let shares = pauses.iter().zip(slept).map(|(pause, ns)| pause.number("blocked_ns") as f64 / ns);
    assert!(median(shares) > 0.9, "{pauses:?}");
}

#[test]
fn what_is_allocated_during_concurrent_cycles_is_not_guessed() {
    let mut jvm = Jvm::new("java".as_ref(), "Z", "Collect", &[]);
    let (trace, _) = trace(jvm.command(), "-s --concurrent");
    let summary = trace.only("summary");
    let totals = ["allocated_bytes", "collected_bytes"].map(|total| summary.get(total));
    assert_eq!(totals, [None; 2], "{summary}");
    let largest = trace.spans().iter().map(|cycle| cycle.number("heap_before_bytes")).max();
    assert_eq!(Some(summary.number("max_heap_bytes")), largest);
}

/// So many workers would take Node a quarter of a minute to start, so these are replayed.
#[test]
fn each_of_300_workers_allocates_on_its_own_heap() {
    let (trace, _) = node::run("node".as_ref(), &[], &[], "");
    let of_one = node::collections(&trace);
    let size = |i: usize, field| of_one[i].number(field);
    let growth = (1..of_one.len())
        .map(|i| size(i, "heap_before_bytes") as i64 - size(i - 1, "heap_after_bytes") as i64);
    let allocated = growth.sum::<i64>();

    let mut recording = format!("{}\n", trace.only("start"));
    for &collection in &of_one {
        for worker in 0..300 {
            let mut copy = collection.clone();
            copy["tid"] = (collection.number("tid") + worker).into();
            recording += &format!("{copy}\n");
        }
    }
    let dir = scratch();
    let path = dir.path().join("recording");
    fs::write(&path, recording).unwrap();
    let replayed = Trace::parse(&run(ugc("-S --format json --replay").arg(path)), String::new());
    assert_eq!(replayed.only("summary")["allocated_bytes"], 300 * allocated);
}
