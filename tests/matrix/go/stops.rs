//! Stops that are not GC, stops that do not end, and assists, with `stops.go`.

use std::{path::Path, thread};

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Child, Fields, Trace, assert_upheld, attach, command,
    runtimes::go::{self, compile},
    scratch,
};

use super::{NEWEST, STRIPPED};

const READ_MEM_STATS: &str = "read mem stats (runtime.ReadMemStats)";
const ALL_STOPS: &str = "--format json --all-stops";
/// The probes at both ends of a stop lie just outside Go's own readings of the clock.
const PROBES_NS: u64 = 50_000;

/// With six Ps, Go has both a dedicated and a fractional worker.
fn start(executable: &Path, debug: &str) -> Child {
    let mut program = command!(executable, "stops");
    Child::ready(program.envs([("GODEBUG", debug), ("GOGC", "off"), ("GOMAXPROCS", "6")]))
}

fn stalls<'a>(trace: &'a Trace, name: &str) -> Vec<&'a Value> {
    trace.of_type("stall").into_iter().filter(|stall| stall["name"] == name).collect()
}

pub fn others(trace: &Trace) -> Vec<&Value> {
    stalls(trace, "stop")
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

    let mut unplaced = durations;
    for [low, high] in buckets {
        if let Some(n) = unplaced.iter().position(|ns| (low..high + PROBES_NS).contains(ns)) {
            unplaced.remove(n);
        }
    }
    let verdict = match unplaced[..] {
        [] => Ok(format!("{} stops", others(trace).len())),
        _ => Err(format!("{unplaced:?} are too long, in {both}")),
    };
    assert_upheld(&format!("{label}, other stops"), verdict);
}

pub fn check_unended(executable: &Path) {
    thread::scope(|scope| {
        scope.spawn(|| hold_twice(executable, "hold GC", "GC sweep termination", true));
        scope.spawn(|| hold_twice(executable, "hold ReadMemStats", READ_MEM_STATS, false));
    });
}

/// One trace ends during a stop, another starts during it, and a third sees all of it. Then the
/// program is killed in a second stop.
fn hold_twice(executable: &Path, order: &str, description: &str, is_gc: bool) {
    let mut target = start(executable, "gctrace=1,asyncpreemptoff=1");
    let [mut whole, mut early] = [(); 2].map(|()| attach(&target, ALL_STOPS));
    let only_gc = attach(&target, "--format json");
    let wait_for_stop = |tracer: &mut Child| {
        let ongoing: Value = serde_json::from_str(&tracer.wait_for(r#""ongoing""#)).unwrap();
        assert!(ongoing["description"] == description && ongoing["gc"] == is_gc, "{ongoing}");
        assert!(ongoing.number("duration_ns") >= 1_000_000_000, "{ongoing}");
        ongoing
    };

    target.send(order);
    let first = wait_for_stop(&mut whole);
    wait_for_stop(&mut early);
    let early = Trace::from(early.end_with(Signal::SIGINT));
    let late = attach(&target, ALL_STOPS);
    target.send("");
    target.wait_for("released");
    let late = Trace::from(late.end_with(Signal::SIGINT));
    whole.wait_for("runtime.Stack");
    target.send(order);
    let second = wait_for_stop(&mut whole);
    let log = target.end_with(Signal::SIGKILL);
    let [whole, only_gc] = [whole, only_gc].map(|tracer| Trace::from(tracer.finish()));

    let partial = |trace: &Trace, description: &str, reason: &str| {
        let [stall] = stalls(trace, "partial")[..] else { panic!("{reason}: {trace:?}") };
        assert!(stall["reason"] == reason && stall["gc"] == is_gc, "{stall}");
        assert!(stall.text("description").contains(description), "{stall}");
        stall.number("duration_ns")
    };
    let held = if is_gc { whole.pauses()[0] } else { others(&whole)[0] };
    assert_eq!(held["start_ns"], first["start_ns"]);
    let head = partial(&early, description, "trace-ended");
    let at_attach = if is_gc { description } else { "unknown operation" };
    let tail = partial(&late, at_attach, "began-before-trace");
    assert!(head >= 1_000_000_000 && tail > 0 && head + tail < held.number("duration_ns"));
    assert!(partial(&whole, description, "process-died") >= second.number("duration_ns"));

    if is_gc {
        let logged = go::cycles(&log.stderr)[0].nanoseconds[0];
        assert!((held.number("duration_ns") as f64 / logged - 1.0).abs() < 0.05, "{held}");
        partial(&only_gc, description, "process-died");
    } else {
        let told = ["gc", "stall", "ongoing"].map(|kind| only_gc.of_type(kind).len());
        assert_eq!(told, [0; 3], "{only_gc:?}");
    }
}

/// A fatal error freezes the world, and never starts it again.
#[test]
fn a_panic_an_abort_or_an_exit_is_no_stop() {
    let dir = scratch();
    let executable = compile(&dir, NEWEST, &[STRIPPED]);
    for order in ["panic", "abort", "exit"] {
        let mut target = start(&executable, "");
        let tracer = attach(&target, ALL_STOPS);
        target.send(&format!("ReadMemStats\n{order}"));
        assert_eq!(target.finish().status.code(), Some(2), "{order}");
        let trace = Trace::from(tracer.finish());
        assert_eq!(trace.only("stall")["description"], format!("STALL stop {READ_MEM_STATS}"));
        assert!(trace.pauses().is_empty() && trace.of_type("ongoing").is_empty(), "{trace:?}");
    }
}
