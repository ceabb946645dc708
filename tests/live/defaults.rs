//! What a trace shows and counts without being asked.

use ugc_tests::{
    Child, Fields, Trace, attach, modes,
    runtimes::java::{Jvm, stalls::logged_stops},
    stall_rows, trace, wait_until,
};

use crate::stalls::java;

#[test]
fn each_long_stall_is_a_row_and_no_notice() {
    const SLOW: &str = "STALL safepoint for ParallelGCSystemGC";
    let mut jvm = Jvm::new(java(), "Parallel", "Stops", &["-Xbatch"]);
    let mut target = Child::ready(jvm.command());
    let tracers =
        ["-m -M 10", "-m", "--format csv", "--where type=gc"].map(|it| attach(&target, it));
    // The collection may come before the loop, or after another stop has waited for that.
    let slow = wait_until("two safepoints are slow", || {
        target.send("loop 300000000");
        target.wait_for("done");
        let stops = logged_stops(&jvm.log()).into_iter().filter(|stop| stop.reaching_ns > 100e6);
        let of_gc = stops.filter(|stop| stop.name.as_deref() == Some("ParallelGCSystemGC"));
        Some(of_gc.count()).filter(|&count| count >= 2)
    });
    target.finish().succeeded();

    let [with_minimum, table, csv, of_gc] = tracers.map(|tracer| tracer.finish().succeeded());
    for shown in [&with_minimum, &table, &csv] {
        assert!(shown.stdout.matches(SLOW).count() >= slow, "{shown:?}");
        assert!(!shown.stderr.contains("STALL") && !shown.stderr.contains("stall"), "{shown:?}");
    }
    let is_long = |row: &Vec<&str>| row[1].parse::<f64>().unwrap() >= 10.0;
    assert!(stall_rows(&table.stdout).iter().all(is_long), "{table:?}");
    assert!(of_gc.stdout.contains("PS MarkSweep") && !of_gc.stdout.contains("STALL"), "{of_gc:?}");
}

/// A JVM that builds a large heap before it is ready, and afterwards hardly allocates.
fn with_large_heap() -> Jvm {
    let mut jvm = Jvm::new(java(), "Serial", "Stall", &[]);
    jvm.command().arg("idle");
    jvm
}

/// Requires that `allocated_bytes` is what the log gives for the traced pauses, with or without the
/// heap before the first, and that the rate is of the same bytes.
fn assert_allocated(trace: &Trace, jvm: &Jvm, counts_first_heap: bool) {
    let logged = Vec::from_iter(jvm.pauses().iter().map(|pause| pause.heap.unwrap()));
    let logged = &logged[logged.len() - trace.pauses().len()..];
    let growth = logged.array_windows().map(|[[_, after], [before, _]]| before - after);
    let expected = growth.sum::<u64>() + if counts_first_heap { logged[0][0] } else { 0 };
    let summary = trace.only("summary");
    let allocated = summary.number("allocated_bytes");
    // The log cuts each size to whole MiB.
    assert!(allocated.abs_diff(expected) < (logged.len() as u64) << 20, "{expected}: {summary}");
    let mutator_ns = summary.number("cpu_ns") - summary.number("gc_cpu_ns");
    let rate = allocated as f64 * 1e9 / mutator_ns as f64;
    assert_eq!(summary.number("allocated_bytes_per_second"), rate as u64);
}

#[test]
fn the_heap_at_the_attach_is_not_allocated_in_the_trace() {
    let mut jvm = with_large_heap();
    let (trace, _) = trace(jvm.command(), "-s");
    assert!(trace.pauses()[0].number("heap_before_bytes") > 32 << 20);
    assert_allocated(&trace, &jvm, false);
}

#[test]
fn all_of_a_commands_heap_is_allocated_in_the_trace() {
    let mut jvm = with_large_heap();
    let (trace, _) = modes::trace_as_command(jvm.command(), "-s");
    assert_eq!(trace.pauses().len(), jvm.pauses().len());
    assert_allocated(&trace, &jvm, true);
}
