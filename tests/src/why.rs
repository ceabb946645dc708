//! The bottleneck of a pause, which a test causes for real.

use std::path::Path;

use serde_json::Value;

use crate::{Child, Fields, Trace, attach, command, median, program};

/// Runs a case of `bottlenecks.py`, and checks the CPU time against what it measured. `disk` is a
/// folder for the case that needs one.
pub fn pauses(python: &Path, case: &str, disk: &str, disturb: impl FnOnce(u32)) -> Trace {
    let mut target = Child::ready(&mut command!(python, program("bottlenecks.py"), case, disk));
    let tracer = attach(&target, "--why -s --format json");
    disturb(target.pid());
    target.send("go");
    let log = target.finish().succeeded().stdout;
    let trace = Trace::from(tracer.finish());

    let measured: Vec<f64> =
        log.lines().filter_map(|line| line.strip_prefix("cpu ")?.parse().ok()).collect();
    assert_eq!(trace.pauses().len(), measured.len());
    let error = median(
        trace
            .pauses()
            .iter()
            .zip(&measured)
            .map(|(pause, own)| (pause.number("cpu_ns") as f64 / own - 1.0).abs()),
    );
    let duration =
        median(trace.pauses().iter().map(|pause| pause.number("duration_ns") as f64 / 1e6));
    println!("{case}: pauses of {duration:.1} ms, CPU time off by {:.1}%", error * 100.0);
    assert!(error <= 0.1, "{measured:?}: {:?}", trace.pauses());
    trace
}

/// Other programs may disturb a pause or two.
#[track_caller]
pub fn assert_mostly<'a>(trace: &'a Trace, bottleneck: &str) -> Vec<&'a Value> {
    let all = trace.pauses();
    let named: Vec<&Value> =
        all.iter().copied().filter(|pause| pause["bottleneck"] == bottleneck).collect();
    assert!(named.len() * 2 > all.len(), "not {bottleneck}: {all:?}");
    named
}
