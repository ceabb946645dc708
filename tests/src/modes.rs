//! Traces one run of a program in each mode and format at once, with a tracer for each.

use std::{fs, process::Command};

use serde_json::Value;

use crate::{
    Child, Fields, Finished, Screen, Trace, address_of, attach, matches,
    namespace::{Namespace, child_of, interrupt},
    rows, run, scratch,
    servers::get,
    stop,
    ugc::{start, ugc},
    wait_until, wrapped,
};

/// Counts the pauses in an output.
type Count = fn(&str) -> usize;

const OUTPUTS: [(&str, Count); 7] = [
    ("", table_rows),
    ("-x -T --why", table_rows),
    ("--format json", |json| Trace::parse(json, String::new()).pauses().len()),
    ("--format json -S -i 100ms", summed_pauses),
    ("--format csv --where type=gc", |csv| csv.lines().count() - 1),
    ("--format trace", trace_events),
    ("--format html", reported_pauses),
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

    // A service's series go with its last process, so it gets a second one, which never runs.
    let twin = Child::ready(&mut wrapped(&["env"], program));
    stop(twin.pid());
    let mut exporter = attach(&twin, &format!("--listen 0 --by service {pid}"));
    let (address, dir) = (address_of(&mut exporter), scratch());
    let [table, file] = ["table", "recording"].map(|name| dir.path().join(name));
    let top = Screen::running(ugc(&format!("--top {pid} -o")).arg(&table));
    top.wait_for("1 traced");

    target.send("go");
    let expected = logged(&target.finish().succeeded());
    assert!(expected > 0, "the runtime logged no pause");
    for (tracer, options, count) in tracers {
        let Finished { stdout, stderr, .. } = tracer.finish().succeeded();
        let warnings = Trace::parse("", stderr).stderr;
        assert_eq!((count(&stdout), &*warnings), (expected, ""), "ugc {options}\n{stdout}");
    }
    top.wait_for("status 0");
    assert_eq!(table_rows(&fs::read_to_string(table).unwrap()), expected, "under --top");
    assert_eq!(exported_pauses(&address), expected, "in the metrics");

    let recording = interrupt(whole_host).succeeded().stdout;
    fs::write(&file, &recording).unwrap();
    let replayed = run(ugc("--format json --replay").arg(file));
    let [live, replayed] = [recording, replayed].map(|json| Trace::parse(&json, String::new()));
    assert_eq!(live.pauses().len(), expected, "without a PID");
    assert_eq!(replayed.pauses(), live.pauses());
}

/// Waits until only one process of the service is left.
fn exported_pauses(address: &str) -> usize {
    let has_one = |metrics: &String| matches(metrics, r"ugc_process_traced\S* (\d+)") == [["1"]];
    let metrics = wait_until("ugc sees the exit", || get(address, "/metrics").filter(has_one));
    let counts = matches(&metrics, r"ugc_gc_pause_seconds_count\{.*\} (\d+)").into_iter();
    counts.map(|[count]| count.parse::<usize>().unwrap()).sum()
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

fn reported_pauses(page: &str) -> usize {
    let [data] = matches(page, r#"id="data">(.*?)</script>"#)[0];
    let data: Value = serde_json::from_str(data).unwrap();
    data["services"][0]["summary"]["all_pauses"].number("count") as usize
}

fn trace_events(json: &str) -> usize {
    let trace: Value = serde_json::from_str(json).unwrap();
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "gc").count()
}
