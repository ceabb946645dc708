//! Go's stops that are not GC, and its assists, against what `stops.go` logs.

use std::path::Path;

use serde_json::Value;

use super::go;
use crate::{Child, Fields, Trace, assert_upheld, attach, command, guest};

pub const READ_MEM_STATS: &str = "read mem stats (runtime.ReadMemStats)";
pub const ALL_STOPS: &str = "--format json --all-stops";
/// The probes at both ends of a stop lie just outside Go's own readings of the clock.
const PROBES_NS: u64 = 50_000;

/// With six Ps, Go has both a dedicated and a fractional worker.
pub fn start(executable: &Path, debug: &str) -> Child {
    let mut program = command!(executable, "stops");
    Child::ready(program.envs([("GODEBUG", debug), ("GOGC", "off"), ("GOMAXPROCS", "6")]))
}

pub fn others(trace: &Trace) -> Vec<&Value> {
    trace.stalls("stop")
}

/// The two words after `first`, on each line that starts with it.
fn printed<'a>(stdout: &'a str, first: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    stdout.lines().filter_map(move |line| line.strip_prefix(first)?.trim().split_once(' '))
}

/// The stops that a call makes, by the runtime's source.
fn stops_in(call: &str, release: &str, has_cgo: bool) -> &'static [&'static str] {
    match call {
        "ReadMemStats" => &[READ_MEM_STATS],
        "Stack" => &["all goroutines stack trace (runtime.Stack)"],
        "GoroutineProfile" if release < "1.19" => &["goroutine profile"],
        "GoroutineProfile" if release < "1.21" => &["goroutine profile"; 2],
        "GoroutineProfile" => &["goroutine profile", "goroutine profile cleanup"],
        "WriteHeapDump" => &["write heap dump (runtime/debug.WriteHeapDump)"],
        "GOMAXPROCS" => &["GOMAXPROCS"],
        "trace.Start" => &["start trace"],
        "trace.Stop" if release < "1.22" => &["stop trace"],
        "AllThreadsSyscall" if !has_cgo && release >= go::FIRST_WITH_METRICS => {
            &["AllThreadsSyscall"]
        }
        "trace.Stop" | "AllThreadsSyscall" => &[],
        _ => panic!("an unknown call: {call}"),
    }
}

pub fn check_every_reason(label: &str, release: &str, executable: &Path, has_cgo: bool) {
    let mut target = start(executable, "gctrace=1");
    let tracer = attach(&target, &format!("{ALL_STOPS} --concurrent --why -s"));
    target.send("every reason");
    let log = target.finish().succeeded();
    let trace = Trace::from(tracer.finish());
    assert_eq!(trace.stderr, "", "{label}");

    let mut stops = others(&trace).into_iter();
    for (call, nanoseconds) in printed(&log.stdout, "call") {
        let mut stopped = 0;
        for description in stops_in(call, release, has_cgo) {
            let stop = stops.next().unwrap_or_else(|| panic!("{label}: no stop for {call}"));
            assert_eq!(stop.text("description"), format!("STALL stop {description}"), "{label}");
            assert!(stop["gc"] == false && stop["scope"] == "process", "{label}: {stop}");
            assert!(stop["bottleneck"].is_string(), "{label}: {stop}");
            stopped += stop.number("duration_ns");
        }
        assert!(stopped <= nanoseconds.parse().unwrap(), "{label}: {call} took {nanoseconds} ns");
    }
    assert_eq!(stops.next(), None, "{label}");
    assert!(others(&trace).len() > 20, "{label}: {}", log.stdout);
    if release >= "1.22" {
        assert_durations_fit_buckets(label, &trace, &log.stdout);
    }
    go::assert_stalls_follow_marking(label, &trace, &["stop"]);

    go::assert_facts_agree(label, &trace, &go::cycles(&log.stderr));
    let marked = go::named(&trace, "mark termination");
    let total = |field| marked.iter().map(|record| record.number(field)).sum::<u64>();
    assert!(total("assist_ns") > 0 && total("background_mark_ns") > 0, "{label}: {}", log.stderr);
    assert_eq!(trace.only("summary").number("thread_stalled_ns"), total("assist_ns"), "{label}");
}

/// Each stop needs a place of its own in the runtime's histogram. One that is too long gets a
/// retrial, because a thread can lose its CPU between a probe and Go's clock.
fn assert_durations_fit_buckets(label: &str, trace: &Trace, stdout: &str) {
    let bounds = |bounds: (&str, &str)| <[_; 2]>::from(bounds).map(|ns| ns.parse().unwrap());
    let buckets: Vec<[u64; 2]> = printed(stdout, "bucket").map(bounds).collect();
    let mut durations: Vec<_> = others(trace).iter().map(|s| s.number("duration_ns")).collect();
    durations.sort_unstable();
    let both = format!("{label}: {durations:?} against {buckets:?}");
    assert_eq!(durations.len(), buckets.len(), "{both}");
    assert!(durations.iter().zip(&buckets).all(|(duration, [low, _])| duration >= low), "{both}");

    let (mut unplaced, probes_ns) = (durations, PROBES_NS * guest::slowdown() as u64);
    for [low, high] in buckets {
        if let Some(n) = unplaced.iter().position(|ns| (low..high + probes_ns).contains(ns)) {
            unplaced.remove(n);
        }
    }
    let verdict = match unplaced[..] {
        [] => Ok(format!("{} stops", others(trace).len())),
        _ => Err(format!("{unplaced:?} are too long, in {both}")),
    };
    assert_upheld(&format!("{label}, other stops"), verdict);
}
