//! The runtimes' own counts of their collections, which ugc compares with what it sees.

use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    Child, Fields, Trace, address_of, attach, matches, run, servers::get, stop, ugc, wait_until,
};

const MISSED: &str = r"missed at least (\d+) collection";

fn listed_count(target: &Child) -> u64 {
    let listed = run(ugc("--list --format json").arg(target.pid().to_string()));
    serde_json::from_str::<Value>(&listed).unwrap().number("collections")
}

/// The count of a program that keeps collecting, at least after the line `busy`, rises once for each
/// pause called `name`, or for each at all. A stop may cut one collection at either end.
pub fn assert_rises_with_pauses(busy: &mut Command, name: Option<&str>) {
    let mut target = Child::ready(busy);
    target.send("busy");
    stop(target.pid());
    let (before, mut tracer) = (listed_count(&target), attach(&target, "--format json"));
    target.signal(Signal::SIGCONT);
    (0..40).for_each(|_| drop(tracer.wait_for(r#""type":"gc""#)));
    stop(target.pid());
    let counted = listed_count(&target) - before;
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    let is_counted = |pause: &&Value| name.is_none_or(|name| pause["name"] == name);
    let seen = trace.pauses().into_iter().filter(is_counted).count() as u64;
    assert!(counted >= 5 && counted.abs_diff(seen) <= 1, "{counted} counted, {seen} seen");
    assert!(!trace.stderr.contains("missed"), "{}", trace.stderr);
}

/// After a line on its stdin, `program` must collect for ever where ugc has no probe, and after each
/// collection print `count` and its runtime's own figure.
pub fn assert_shortfall_is_reported(program: &mut Command) {
    let mut target = Child::ready(program);
    let mut plain = attach(&target, "");
    let mut summed = attach(&target, "--format json -s --listen 0");
    let (address, gauge) = (address_of(&mut summed), r#"cause="shortfall"} 1"#);
    assert!(!get(&address, "/metrics").unwrap().contains(gauge));
    target.send("go");
    let missed = |text: &str| matches(text, MISSED).last().map(|[n]| n.parse::<u64>().unwrap());
    for tracer in [&mut plain, &mut summed] {
        while missed(&tracer.wait_for_stderr("missed at least")) < Some(30) {}
    }
    wait_until("the metrics show it", || get(&address, "/metrics")?.contains(gauge).then_some(()));
    let log = target.end_with(Signal::SIGKILL).stdout;
    let counts = Vec::from_iter(matches(&log, r"count (\d+)").iter().map(|[n]| n.parse().unwrap()));
    let (first, last): (u64, u64) = (counts[0], counts[counts.len() - 1]);

    let trace = Trace::from(summed.finish());
    let gap = trace.of_type("gap").into_iter().rfind(|gap| gap["cause"] == "shortfall").unwrap();
    for said in [gap.text("text"), &trace.stderr, &plain.finish().succeeded().stderr] {
        // The first line of the log comes after one collection, and the kill before the last line.
        assert!(
            (30..=last - first + 2).contains(&missed(said).unwrap()),
            "{first}..{last}: {said}"
        );
    }
    let findings = trace.only("summary")["findings"].to_string();
    assert_eq!(missed(&findings), missed(gap.text("text")), "{findings}");
    assert!(!findings.contains("nothing-wrong"), "{findings}");
    assert!(trace.replay("--brief").contains("Not everything was seen: ugc has missed at least"));
}
