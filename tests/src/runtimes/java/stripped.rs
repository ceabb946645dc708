//! JVMs that have neither symbols nor USDT probes, against their logs.

use super::{Jvm, Logged};
use crate::{Fields, Trace, substitute::Substitute, trace};

/// The roles that only symbols lead to, or lead to in another function.
pub const PROBED_OTHERWISE: [&str; 8] = [
    "Cycle",
    "EvacuationFailed",
    "HeapSummary",
    "HumongousFreed",
    "Region",
    "StopBegin",
    "Synchronized",
    "Wait",
];

/// Returns the trace, the JVM and what its program printed.
pub fn run(java: &Substitute, collector: &str) -> (Trace, Jvm, String) {
    let java = java.launcher();
    let mut jvm =
        Jvm::new(&java, collector, "Collect", &super::lengthening_flags(&java, collector));
    let (trace, output) = trace(jvm.command(), "");
    assert_eq!(trace.only("process").text("route"), "code");
    (trace, jvm, output.stdout)
}

/// Only what the warnings name is missing.
pub fn check(java: &Substitute, release: u32, collector: &str) {
    let label = format!("stripped java {release} {collector}");
    let (trace, jvm, output) = run(java, collector);
    super::check_pauses(&label, &trace.pauses(), &jvm);
    if !["Z", "Shenandoah"].contains(&collector) {
        super::check_pools(&label, &trace, &output);
    }
    let missing = ["no heap for G1", "no evacuation failure", "no stalls of single threads"];
    let warnings: Vec<&str> = trace.stderr.lines().collect();
    assert_eq!(warnings.len(), missing.len(), "{warnings:?}");
    assert!(warnings.iter().zip(missing).all(|(line, words)| line.contains(words)), "{warnings:?}");
}

/// G1's pools leave out a part of its heap, and Java 8's managers do not show their names.
pub fn check_without_heap(java: &Substitute, release: u32, collector: &str) {
    let label = format!("stripped java {release} {collector}");
    let (trace, jvm, _) = run(java, collector);
    let logged = super::check_durations(&label, &trace.pauses(), &jvm);
    assert!(logged.iter().any(|pause| pause.title.contains("emark")) || collector != "G1");
    for (pause, Logged { title, .. }) in trace.pauses().iter().zip(&logged) {
        assert_eq!(pause.get("heap_before_bytes"), None, "{label}");
        assert_ne!(pause.text("name"), "VM operation", "{label}");
        if !title.contains("emark") && !title.contains("leanup") {
            let reason = format!("({})", pause.text("reason"));
            assert!(title.contains(&reason), "{label}: {title}: {pause}");
            let kind = if title.contains("Full") { "major" } else { "minor" };
            assert_eq!(pause["kind"].as_str(), (release > 8).then_some(kind), "{label}: {title}");
        }
    }
}
