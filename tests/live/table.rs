//! The classic table, its options, and the ways in which a trace ends.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
};

use nix::sys::signal::Signal;
use regex::Regex;
use ugc_tests::{Child, Fields, Trace, attach, command, rows, run, scratch, ugc};

use crate::{python, tell};

const SLOW: &str = "import time; C = type('C', (), {'__del__': lambda _: time.sleep(0.3)}); c = C(); c.c = c; del c; gc.collect(1)";

/// The table for a quick collection, a slow one and another quick one, and then the target's exit.
fn table(options: &str) -> String {
    let mut target = python();
    let tracer = attach(&target, options);
    ["gc.collect(0)", SLOW, "gc.collect(0)"].iter().for_each(|code| tell(&mut target, code));
    let pid = target.pid();
    target.finish();
    tracer.finish().succeeded().stdout.replace(&format!("process {pid}"), "process PID")
}

#[test]
fn it_is_bccs() {
    let table = table("");
    let lines: Vec<&str> = table.lines().collect();
    assert_eq!(
        lines[..2],
        [
            "Tracing garbage collections in python process PID... Ctrl-C to quit.",
            "START    TIME (us) DESCRIPTION"
        ]
    );
    assert_eq!(lines.len(), 5, "{table}");
    for (line, fields) in lines[2..].iter().zip(rows(&table)) {
        let [start, time] = [0, 1].map(|column| fields[column].parse::<f64>().unwrap());
        assert_eq!(
            *line,
            format!(
                "{start:<8.3} {time:<8.2} gen {} GC collected {} objects",
                fields[3], fields[6]
            )
        );
    }
    let [_, slow, last] = &rows(&table)[..] else { panic!("{table}") };
    let number = |text: &str| text.parse::<f64>().unwrap();
    assert!(
        number(slow[1]) >= 300e3 && number(last[0]) - number(slow[0]) >= 0.299,
        "START is the begin: {table}"
    );
}

#[test]
fn options_choose_rows_and_units() {
    for options in ["-m -M 250", "-m -M 0.25s", "-m -x -F generation=1"] {
        let table = table(options);
        let [row] = &rows(&table)[..] else { panic!("{options}: {table}") };
        assert!(
            table.contains("TIME (ms)") && (300.0..300e3).contains(&row[1].parse::<f64>().unwrap()),
            "{table}"
        );
    }
    assert_eq!(rows(&table("-F GEN")).len(), 0);
    assert_eq!(rows(&table("-n 2")).len(), 2);
    let quiet = run(ugc("-q -T -n 3 --").args([crate::PYTHON, "-c", "import gc; gc.collect()"]));
    let stamped = Regex::new(r"^20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z [\d.]+ +gen").unwrap();
    assert_eq!(
        quiet.lines().map(|line| stamped.is_match(line)).collect::<Vec<_>>(),
        [true; 3],
        "{quiet}"
    );
}

#[test]
fn signals_a_duration_and_a_closed_pipe_end_it_cleanly() {
    let mut target = python();
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let tracer = attach(&target, "");
        tell(&mut target, "gc.collect()");
        let finished = tracer.end_with(signal).succeeded();
        assert_eq!((rows(&finished.stdout).len(), &*finished.stderr), (1, ""));
    }
    attach(&target, "-d 0.1").finish().succeeded();

    let (reader, writer) = std::io::pipe().unwrap();
    let tracer = Child::spawn_with_stdout(&mut ugc(&target.pid().to_string()), writer);
    BufReader::new(reader).read_line(&mut String::new()).unwrap();
    assert_eq!(tracer.finish().succeeded().stderr, "");
}

#[test]
fn its_name_implies_a_language() {
    let (dir, target) = (scratch(), python());
    let named = |name: &str| {
        symlink(ugc("").get_program(), dir.path().join(name)).unwrap();
        Child::spawn(&mut command!(dir.path().join(name), "-d", "0.01", target.pid().to_string()))
            .finish()
    };
    assert!(named("pythongc").succeeded().stdout.contains("in python process"));
    named("javagc").assert_failed(1, &["runs python, not java"]);
}

#[test]
fn the_plan_and_the_program_can_be_seen() {
    let target = python();
    let shown = run(&mut ugc(&format!("--ebpf {}", target.pid())));
    let verbose = attach(&target, "-v -d 0.01").finish().succeeded();
    for text in [&shown, &verbose.stderr] {
        assert!(
            text.contains("python:gc__start as Start, semaphore") && text.contains(": exit"),
            "{text}"
        );
    }
    assert_eq!(verbose.stdout.lines().count(), 2);
}

#[test]
fn a_list_gives_version_route_and_facts() {
    let ruby = Child::ready(&mut command!("/usr/bin/ruby", ugc_tests::program("collect.rb")));
    let listed = run(&mut ugc(&format!("--list {}", ruby.pid())));
    let version = run(&mut command!("/usr/bin/ruby", "-e", "print RUBY_VERSION"));
    for text in
        [&format!("ruby {version}"), "route         usdt", "cycle, kind, generation, reason"]
    {
        assert!(listed.contains(text), "{text}: {listed}");
    }
}

#[test]
fn a_list_in_json_has_a_record_for_each_pid() {
    let (target, other) = (python(), Child::spawn(&mut command!("cat")));
    let pids = [target.pid(), other.pid()].map(|pid| pid.to_string());
    let finished = Child::spawn(ugc("--list --format json").args(&pids)).finish();
    assert_eq!(finished.status.code(), Some(1));
    let listed = Trace::parse(&finished.stdout, finished.stderr);
    let of = |pid: u32| *listed.of_type("list").iter().find(|it| it["pid"] == pid).unwrap();

    let version = "import platform; print(platform.python_version())";
    let version = run(&mut command!(crate::PYTHON, "-c", version));
    let found = ["language", "version", "route", "service"].map(|it| of(target.pid()).text(it));
    assert_eq!(found, ["python", version.trim(), "usdt", "obey.py"]);
    assert_eq!(of(target.pid())["facts"][0], "duration");
    assert!(of(other.pid()).text("error").contains("no known runtime"), "{listed:?}");
    Child::spawn(ugc("--list --format csv").arg(&pids[0]))
        .finish()
        .assert_failed(2, &["text or JSON"]);
}
