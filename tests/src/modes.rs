//! Traces one run of a program in each mode and format at once, with a tracer for each.

use std::{fs, process::Command};

use serde_json::Value;

use crate::{
    Child, Fields, Finished, Trace,
    namespace::{Namespace, child_of, interrupt},
    rows, run, scratch,
    ugc::{start, ugc},
    wrapped,
};

/// Counts the pauses in an output.
type Count = fn(&str) -> usize;

const OUTPUTS: [(&str, Count); 6] = [
    ("", table_rows),
    ("-x -T --why", table_rows),
    ("--format json", |json| Trace::parse(json, String::new()).pauses().len()),
    ("--format json -S -i 100ms", summed_pauses),
    ("--format csv", |csv| csv.lines().count() - 1),
    ("--format trace", trace_events),
];

/// `logged` counts the pauses in what the program wrote.
pub fn assert_each_shows_every_pause(program: &Command, logged: impl Fn(&Finished) -> usize) {
    let namespace = Namespace::create();
    let mut target = Child::ready(&mut namespace.inside(program));
    let (parent, pid) = (target.pid(), child_of(target.pid()));
    let by_pid = OUTPUTS.map(|(options, count)| (format!("{options} {pid}"), count));
    let as_descendant: (String, Count) = (format!("-f {parent}"), table_rows);
    let tracers: Vec<_> = (by_pid.into_iter().chain([as_descendant]))
        .map(|(options, count)| (start(&mut ugc(&options)), options, count))
        .collect();
    let whole_host = namespace.ugc("--format json");

    target.send("go");
    let expected = logged(&target.finish().succeeded());
    assert!(expected > 0, "the runtime logged no pause");
    for (tracer, options, count) in tracers {
        let Finished { stdout, stderr, .. } = tracer.finish().succeeded();
        let warnings = Trace::parse("", stderr).stderr;
        assert_eq!((count(&stdout), &*warnings), (expected, ""), "ugc {options}\n{stdout}");
    }

    let (dir, recording) = (scratch(), interrupt(whole_host).succeeded().stdout);
    let file = dir.path().join("recording");
    fs::write(&file, &recording).unwrap();
    let replayed = run(ugc("--format json --replay").arg(file));
    let [live, replayed] = [recording, replayed].map(|json| Trace::parse(&json, String::new()));
    assert_eq!(live.pauses().len(), expected, "without a PID");
    assert_eq!(replayed.pauses(), live.pauses());
}

/// Has ugc start `program`, whose stdin is then closed at once. Returns the trace, and what the
/// program wrote.
pub fn trace_as_command(program: &Command, options: &str) -> (Trace, Finished) {
    let (dir, tracer) = (scratch(), ugc(""));
    let file = dir.path().join("trace");
    let words = [tracer.get_program().to_str().unwrap(), "--format", "json"];
    let more = options.split_whitespace().chain(["-o", file.to_str().unwrap(), "--"]);
    let words = Vec::from_iter(words.into_iter().chain(more));
    let finished = Child::spawn(&mut wrapped(&words, program)).finish().succeeded();
    let warnings = finished.stderr.split_inclusive('\n').filter(|line| line.starts_with("ugc: "));
    (Trace::parse(&fs::read_to_string(file).unwrap(), warnings.collect()), finished)
}

fn table_rows(table: &str) -> usize {
    rows(table).len()
}

fn summed_pauses(json: &str) -> usize {
    let trace = Trace::parse(json, String::new());
    let summaries = trace.of_type("summary").into_iter();
    let kinds = summaries.flat_map(|summary| summary["kinds"].as_array().unwrap());
    kinds.map(|kind| kind.number("count") as usize).sum()
}

fn trace_events(json: &str) -> usize {
    let trace: Value = serde_json::from_str(json).unwrap();
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "gc").count()
}
