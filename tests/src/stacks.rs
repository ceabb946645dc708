//! Stacks, against the runtimes' own backtraces at the same calls.
//!
//! A program of `programs/stacks` logs a line on stderr for each collection that it asks for:
//! `explicit`, and then its frames as `function|file|line`, with tabs between. Python also logs
//! each `automatic` one. The others say at which frame the program `allocates`.

use std::{path::Path, process::Command};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    Child, Fields, Trace, attach, command, program,
    runtimes::{go, java::Jvm},
    scratch, stop,
};

const MAX_FRAMES: usize = 64;

/// A stack as the programs log it.
pub fn frames(record: &Value) -> Vec<String> {
    let stack = record["stack"].as_array().unwrap_or_else(|| panic!("no stack in {record}"));
    let frame = |frame: &Value| {
        let line = frame["line"].as_u64().map(|line| line.to_string()).unwrap_or_default();
        format!("{}|{}|{line}", frame.text("function"), frame["file"].as_str().unwrap_or_default())
    };
    stack.iter().map(frame).collect()
}

fn logged<'a>(log: &'a str, kind: &str) -> Vec<Vec<&'a str>> {
    let lines = log.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix('\t'));
    lines.map(|line| line.split('\t').collect()).collect()
}

/// A logged frame as `at` spells it.
fn as_at(frame: &str) -> String {
    let [function, file, line] = frame.split('|').collect::<Vec<_>>()[..] else {
        panic!("{frame}")
    };
    format!("{function}({file}:{line})")
}

/// `entry` are the functions by which the runtime gets from the program's call to its collector.
/// A collection may be several pauses, so a stack that comes twice in a row counts once.
fn assert_equal(pauses: &[&Value], entry: &[&str], mut logged: Vec<Vec<&str>>) {
    let mut pauses = pauses.to_vec();
    pauses.dedup_by_key(|pause| &pause["stack"]);
    logged.dedup_by(|a, b| a.iter().take(MAX_FRAMES).eq(b.iter().take(MAX_FRAMES)));
    for (pause, logged) in pauses.iter().zip(&logged) {
        let traced = frames(pause);
        let (inner, own) = traced.split_at(entry.len().min(traced.len()));
        let inner: Vec<_> = inner.iter().filter_map(|frame| frame.split('|').next()).collect();
        let room = MAX_FRAMES - entry.len();
        assert_eq!(own, &logged[..logged.len().min(room)], "{inner:?}");
        assert_eq!(inner, entry);
        assert_eq!(pause["stack_truncated"] == true, logged.len() > room, "{pause}");
        assert_eq!(pause.text("at"), as_at(logged[0]));
    }
    assert!(
        !logged.is_empty() && pauses.len() == logged.len(),
        "{} of {}",
        pauses.len(),
        logged.len()
    );
}

/// Returns the trace, and what the program has logged. ugc is kept from reading anything until the
/// program has exited, so no name can come from its memory after the hit.
fn check(program: &mut Command, entry: &[&str]) -> (Trace, String) {
    let mut target = Child::ready(program);
    let tracer = attach(&target, "--format json --stack --all-stops");
    stop(tracer.pid());
    target.send("go");
    let log = target.finish().succeeded();
    let trace = Trace::from(tracer.end_with(Signal::SIGCONT));
    assert!(
        !["no stack:", "no explicit:"].iter().any(|it| trace.stderr.contains(it)),
        "{}",
        trace.stderr
    );
    assert_equal(&pauses(&trace, true), entry, logged(&log.stderr, "explicit"));
    (trace, log.stderr + &log.stdout)
}

pub fn pauses(trace: &Trace, explicit: bool) -> Vec<&Value> {
    trace.pauses().into_iter().filter(|pause| pause["explicit"] == explicit).collect()
}

/// Some automatic collections, at the least, must be at the line that fills the heap.
fn assert_allocator_is_named(trace: &Trace, log: &str) {
    let allocator = as_at(logged(log, "allocates")[0][0]);
    let automatic = pauses(trace, false);
    let named = automatic.iter().filter(|pause| pause["at"] == *allocator).count();
    assert!(named >= 2, "no {allocator} in {automatic:#?}");
}

pub fn check_go(toolchain: &Path, settings: &[&str]) {
    let dir = scratch();
    check_compiled_go(&go::compile_together(&dir, &["stacks/stacks.go"], toolchain, settings));
}

pub fn check_compiled_go(executable: &Path) {
    let (trace, log) = check(&mut command!(executable), &["runtime.GC"]);
    // It reads the statistics of its memory three lines before it allocates.
    let (function, line) = logged(&log, "allocates")[0][0].rsplit_once('|').unwrap();
    let reader = as_at(&format!("{function}|{}", line.parse::<u32>().unwrap() - 3));
    let stops = trace.stalls("stop");
    assert!(stops.iter().any(|stop| stop["at"] == reader), "no {reader} in {stops:?}");
    assert_allocator_is_named(&trace, &log);
}

pub fn check_python(python: &mut Command) {
    let (trace, log) = check(python.arg(program("stacks/stacks.py")), &[]);
    assert_equal(&pauses(&trace, false), &[], logged(&log, "automatic"));
    assert_eq!(pauses(&trace, true).len(), logged(&log, "explicit").len());
}

pub fn check_php(php: &Path, flags: &[&str]) {
    let mut php = command!(php);
    let (trace, log) =
        check(php.args(flags).arg(program("stacks/stacks.php")), &["gc_collect_cycles"]);
    assert_allocator_is_named(&trace, &log);
}

pub fn check_ruby(ruby: &Path, flags: &[&str]) {
    check_ruby_in(command!(ruby, "--disable-gems").args(flags));
}

pub fn check_ruby_in(ruby: &mut Command) {
    let (trace, log) = check(ruby.arg(program("stacks/stacks.rb")), &["start"]);
    assert_allocator_is_named(&trace, &log);
}

/// How a JVM runs the program's methods.
#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    Interpreted,
    C1,
    C2,
}

pub fn check_java(java: &Path, collector: &str, code: Code) {
    const COMPILED: [&str; 5] = [
        "-Xcomp",
        "-XX:CompileCommand=compileonly,Stacks*::*",
        "-XX:CompileCommand=compileonly,java.lang.System::gc",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+PrintInlining",
    ];
    let flags = match code {
        Code::Interpreted => vec!["-Xint"],
        Code::C1 => [&COMPILED[..], &["-XX:TieredStopAtLevel=1"]].concat(),
        Code::C2 => [&COMPILED[..], &["-XX:-TieredCompilation"]].concat(),
    };
    let mut jvm = Jvm::new(java, collector, "stacks/Stacks", &flags);
    let (trace, log) = check(jvm.command(), &["java.lang.Runtime.gc", "java.lang.System.gc"]);
    let is_inlined = |line: &str| {
        let verdict = line.split_once("Stacks::inlined (4 bytes)").filter(|_| line.contains('@'));
        verdict.is_some_and(|(_, verdict)| ["", "inline", "inline (hot)"].contains(&verdict.trim()))
    };
    assert_eq!(log.lines().any(is_inlined), code != Code::Interpreted);
    if !["Z", "Shenandoah"].contains(&collector) {
        assert_allocator_is_named(&trace, &log);
    }
}
