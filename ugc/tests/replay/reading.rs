//! Reading recordings, good and bad, into each format.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{SCHEMA_1, SECOND_RELEASE, records, replay, saved, ugc};

fn pause(start: u64, duration: u64, text: &str) -> Value {
    json!({
        "type": "gc", "pid": 7, "tid": 7, "comm": text, "language": "custom", "start_ns": start,
        "duration_ns": duration, "pause": true, "name": text, "description": text, "reason": text,
    })
}

#[test]
fn a_summary_of_the_first_release_has_the_figures_that_it_saved() {
    let saved = records(SCHEMA_1).pop().unwrap();
    let replayed = replay("--format json --concurrent -S", SCHEMA_1).of_type("summary").remove(0);
    let mut expected = saved.as_object().unwrap().clone();
    // It does not say that it began with the program, so the heap at its first pause is left out.
    let allocated = saved["allocated_bytes"].as_u64().unwrap() - 7_262_208;
    let mutator_cpu = saved["cpu_ns"].as_f64().unwrap() - saved["gc_cpu_ns"].as_f64().unwrap();
    expected["allocated_bytes"] = json!(allocated);
    expected["allocated_bytes_per_second"] = json!((allocated as f64 * 1e9 / mutator_cpu) as u64);
    for (name, figure) in expected {
        assert_eq!(replayed[&name], figure, "{name}");
    }
}

/// Each batch of records is parsed into the memory of an earlier one, on any of several threads.
#[test]
fn a_long_recording_keeps_its_order_and_no_record_keeps_a_part_of_another() {
    let is_span = |line: &&str| line.contains(r#""duration_ns""#);
    let (spans, others): (Vec<_>, Vec<_>) = SECOND_RELEASE.split_inclusive('\n').partition(is_span);
    let process = others[1];
    let line =
        |n: usize| if n.is_multiple_of(101) { process } else { spans[n * n % 9973 % spans.len()] };
    let recording: String = (0..20_000).map(line).collect();
    let outcome = replay("--format json --concurrent --all-stops", &recording);
    assert!(outcome.stdout == recording, "{}", outcome.stderr);

    let outcome = replay("-q --stalls", format!("{recording}oops\n{recording}"));
    outcome.assert_refused("line 20001 is not a record");
    assert!(outcome.stdout == replay("-q --stalls", &recording).stdout);
}

#[test]
fn rows_are_written_while_a_pipe_stays_open() {
    let mut ugc = Command::new(env!("CARGO_BIN_EXE_ugc"));
    ugc.args(["--replay", "-", "-q", "-n", "2"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut ugc = ugc.spawn().unwrap();
    let mut input = ugc.stdin.take().unwrap();
    let mut rows = BufReader::new(ugc.stdout.take().unwrap()).lines();
    let lines = format!("{}\n{}\n", pause(1, 2, "first"), pause(5, 2, "second"));
    let (head, tail) = lines.split_at(lines.len() - 9);
    for (part, row) in [(head, "first"), (tail, "second")] {
        input.write_all(part.as_bytes()).unwrap();
        assert!(rows.next().unwrap().unwrap().ends_with(row));
    }
    assert!(ugc.wait().unwrap().success());
}

#[test]
fn a_recording_reads_the_same_after_other_tools() {
    let with_more = records(SCHEMA_1).into_iter().map(|mut record| {
        record["added"] = json!({"deep": [1]});
        format!("{record}\n{{\"type\":\"later\"}}\n")
    });
    let expected = replay("-x -s", SCHEMA_1).stdout;
    for variant in [
        SCHEMA_1.replace('\n', "\r\n"),
        SCHEMA_1.replace('\n', "\n \n\n"),
        format!("\u{feff}{SCHEMA_1}"),
        SCHEMA_1.trim_end().to_owned(),
        with_more.collect(),
        records(SCHEMA_1).iter().map(|record| format!("{record:#}\n")).collect(),
    ] {
        let outcome = replay("-x -s", variant);
        assert_eq!((outcome.status, &*outcome.stderr, &outcome.stdout), (0, "", &expected));
    }

    let only_collections: String =
        SCHEMA_1.split_inclusive('\n').filter(|line| line.contains(r#""type":"gc""#)).collect();
    let kinds = |recording: &str| {
        records(&replay("-S --format json", recording).stdout).last().unwrap()["kinds"].clone()
    };
    assert_eq!(kinds(&only_collections), kinds(SCHEMA_1));
}

#[test]
fn a_last_line_cut_anywhere_is_a_warning() {
    let (first, last) = (pause(1, 2, "whole"), pause(5, 2, "cut é \"\u{1}").to_string());
    for length in (1..last.len()).step_by(3) {
        let outcome =
            replay("-q", [format!("{first}\n").as_bytes(), &last.as_bytes()[..length]].concat());
        assert_eq!(
            (outcome.status, outcome.stdout.lines().count()),
            (0, 1),
            "{length}: {}",
            outcome.stderr
        );
        assert!(outcome.stderr.contains("line 2, the last, is cut short"));
    }
}

#[test]
fn any_other_bad_line_is_an_error_with_its_number() {
    let good = pause(1, 2, "a");
    for (bad, cause) in [
        (r#"{"type":"gc","pid":7"#.to_owned(), "not a record"),
        (r#"{"type":"gc","pid":7}"#.to_owned(), "missing field `tid`"),
        (good.to_string().replace("tid", "pid"), "duplicate field `pid`"),
        (r#"{"pid":7}"#.to_owned(), "missing field `type`"),
        (r#"{"type":"start","schema":2,"time":5}"#.to_owned(), "schema is 2"),
        (pause(1, 2, "a").to_string().replace(":2,", ":-2,"), "expected u64"),
        ("x".repeat(2 << 20), "limit of 1 MiB"),
    ] {
        let outcome = replay("-s", format!("{good}\n\n{bad}\n{good}\n"));
        assert!(
            outcome.status == 1
                && outcome.stderr.contains("line 3")
                && outcome.stderr.contains(cause),
            "{}",
            outcome.stderr
        );
        assert!(!outcome.stdout.contains("Summary") && !outcome.stderr.contains("zcat"));
    }
    assert!(replay("", "").stderr.contains("holds no record"));
    assert!(replay("", SCHEMA_1.repeat(2)).stderr.contains("second recording"));
}

#[test]
fn a_file_that_is_no_recording_gets_its_remedy() {
    let mut cases = vec![
        (replay("--format csv", SCHEMA_1).stdout.into_bytes(), "other formats cannot"),
        (replay("--format trace", SCHEMA_1).stdout.into_bytes(), "other formats cannot"),
        (replay("", SCHEMA_1).stdout.into_bytes(), "other formats cannot"),
        (vec![0x1f; 2 << 20], "`zcat FILE |"),
        (json!(records(SCHEMA_1)).to_string().into_bytes(), "`jq -c '.[]' FILE"),
        (
            format!("\u{feff}{SCHEMA_1}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "iconv",
        ),
    ];
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/schema-1.jsonl");
    cases.push((Command::new("gzip").args(["-c", path]).output().unwrap().stdout, "`zcat FILE |"));
    for (file, remedy) in cases {
        replay("", file).assert_refused(remedy);
    }
}

#[test]
fn a_name_may_be_longer_than_the_formatter_can_pad() {
    // The second is shown as 70,000 characters.
    for long in ["x".repeat(70_000), "\t".repeat(35_000)] {
        let pool = json!([{"name": long, "used_before_bytes": 1, "used_after_bytes": 1}]);
        for (field, value) in [("name", json!(long)), ("next_phase", json!(long)), ("pools", pool)]
        {
            let mut record = pause(1, 2, "a");
            record[field] = value;
            for options in ["-x -s", "-s --format json", "--format csv", "--format html"] {
                assert_eq!(replay(options, record.to_string()).status, 0, "{field} {options}");
            }
        }
    }
}

/// One pause in each of `count` processes. `then` gives what follows each.
fn crowd(count: u32, duration: u64, then: impl Fn(u32) -> String) -> String {
    let line = pause(0, duration, "a").to_string();
    let of = |pid| line.replace(r#""pid":7"#, &format!(r#""pid":{pid}"#));
    (1..=count).map(|pid| format!("{}\n{}", of(pid), then(pid))).collect()
}

#[test]
fn only_the_processes_that_a_summary_follows_at_once_are_limited() {
    let (count, nothing) = (32_769, |_| String::new());
    let at_once = crowd(count, 1, nothing);
    replay("-S", &at_once).assert_refused("line 32769: a summary or --top has a limit of 32768");
    assert_eq!(replay("-q", &at_once).stdout.lines().count(), count as usize);

    let in_turn = crowd(count, 1, |pid| format!("{}\n", json!({"type": "exit", "pid": pid})));
    assert_eq!(
        replay("-S --format json", in_turn).stdout.matches("summary").count(),
        count as usize
    );

    let gap = format!("{}{}", crowd(1001, 1, nothing), pause(u64::MAX, 0, "a"));
    replay("-S -i 1", gap).assert_refused("give -i a longer interval");
}

#[test]
fn no_summary_is_dropped_however_many_end_at_once() {
    let summaries = replay(
        "-S --hist",
        crowd(32_768, 1, |_| String::new()).replace(r#""a""#, &format!("{:?}", "a".repeat(99))),
    );
    assert!(summaries.stdout.len() > 16 << 20, "a live trace would hold this much");
    assert_eq!((summaries.stdout.matches("Summary").count(), &*summaries.stderr), (32_768, ""));
}

#[test]
fn memory_is_limited_within_the_other_limits_too() {
    // So long a pause makes each process's histogram as large as it can be.
    replay("-S", crowd(32_000, 1 << 62, |_| String::new())).assert_refused("limit of 1 GiB");
}

#[test]
fn the_two_recordings_of_a_comparison_share_one_limit_of_memory() {
    let [large, small] = [11_000, 1].map(|count| crowd(count, 1 << 62, |_| String::new()));
    let before = saved(&large);
    let compare = |after| ugc(&format!("--compare {} -", before.path().display()), after);
    assert_eq!(compare(small).status, 0);
    compare(large).assert_refused("limit of 1 GiB");
}

#[test]
fn trace_events_have_their_facts_also_where_the_firefox_profiler_reads_them() {
    let mut stall = pause(5, 2, "allocation");
    (stall["type"], stall["scope"], stall["gc"]) = ("stall".into(), "thread".into(), true.into());
    let mut collection = pause(1, 2, "full GC");
    collection["heap_after_bytes"] = 9.into();
    let recording = format!("{collection}\n{stall}\n{}", json!({"type": "lost", "count": 3}));

    let trace: Value = serde_json::from_str(&replay("--format trace", recording).stdout).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] != "M");
    let all: Vec<&Value> = events.map(|event| &event["args"]).collect();
    let expected = [
        (
            "heap_after_bytes",
            json!(9),
            "full GC heap_after_bytes=9 language=custom pause=true reason=full_GC",
        ),
        (
            "scope",
            json!("thread"),
            "allocation gc=true language=custom reason=allocation scope=thread",
        ),
        ("count", json!(3), "collections are missing here count=3"),
    ];
    assert_eq!(all.len(), expected.len());
    for (args, (fact, value, shown)) in all.iter().zip(expected) {
        assert_eq!([&args[fact], &args["data"][fact]], [&value; 2]);
        assert_eq!(args["data"]["detail"], shown);
    }
    assert_eq!(all[0]["detail"], "full GC");
}

#[test]
fn text_from_a_target_stays_text_in_every_format() {
    let text = "=1+1,\"x\"\n\u{1b}[2J\u{9b}";
    let recording = pause(1, 2, text).to_string();
    for options in [
        "-x -s",
        "--by service -s",
        "--format json -s",
        "--format csv",
        "--format trace",
        "--format html",
    ] {
        assert!(!replay(options, &recording).stdout.contains(['\u{1b}', '\u{9b}']), "{options}");
    }
    assert_eq!(replay("-q -x", &recording).stdout.lines().count(), 1);
    assert_eq!(records(&replay("--format json", &recording).stdout)[0]["comm"], text);
    let events: Value = serde_json::from_str(&replay("--format trace", &recording).stdout).unwrap();
    assert_eq!(events["traceEvents"][2]["args"]["detail"], text);

    let table = replay("--format csv", &recording).stdout;
    let row = csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!((&row[1], &row[4], &row[9]), ("2", r#"'=1+1,"x"\n\u{1b}[2J\u{9b}"#, ""));
}

#[test]
fn nested_and_concurrent_spans_add_no_paused_time_and_lost_hits_are_stated() {
    let mut cycle = pause(0, 900, "cycle");
    cycle["pause"] = false.into();
    let lines = [
        pause(110, 20, "inner"),
        pause(100, 50, "outer"),
        json!({"type": "lost", "count": 3}),
        cycle,
    ];
    let recording: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let summary =
        records(&replay("-S --concurrent --format json", &recording).stdout).pop().unwrap();
    assert_eq!([&summary["gc_ns"], &summary["elapsed_ns"], &summary["lost_hits"]], [50, 900, 3]);
    assert!(replay("-S", &recording).stdout.contains("3 events were lost"));
    assert!(!replay("-s", &recording).stdout.contains("cycle"));

    let events: Value = serde_json::from_str(&replay("--format trace", &recording).stdout).unwrap();
    let gap = events["traceEvents"].as_array().unwrap().last().unwrap();
    assert_eq!(
        [&gap["name"], &gap["ts"], &gap["args"]["count"]],
        [&json!("lost hits"), &json!(0.15), &json!(3)]
    );
}

#[test]
fn each_thread_of_node_has_its_own_heap_though_the_recording_does_not_say_so() {
    let allocated = |language: &str| {
        let lines = [(7, 100, 40), (8, 500, 300), (7, 90, 10)].map(|(tid, before, after)| {
            let mut record = pause(1, 2, "a");
            (record["language"], record["tid"]) = (language.into(), tid.into());
            record["heap_before_bytes"] = before.into();
            record["heap_after_bytes"] = after.into();
            format!("{record}\n")
        });
        let summary = records(&replay("-S --format json", lines.concat()).stdout).pop().unwrap();
        summary["allocated_bytes"].clone()
    };
    assert_eq!(allocated("node"), 90 - 40);
    assert_eq!(allocated("java"), (500 - 40) + (90 - 300));
}

#[test]
fn java_has_a_row_for_each_pool_or_each_pause() {
    let pauses = records(SCHEMA_1)
        .into_iter()
        .filter(|record| record["name"] == "G1 Young Generation")
        .count();
    let count = |options: &str| {
        replay(&format!("-q {options}"), SCHEMA_1).stdout.matches("G1 Young Generation").count()
    };
    assert_eq!(
        [count(""), count("--rows pause"), count("-F Eden"), count("--rows pause -F Eden")],
        [pauses * 8, pauses, pauses, pauses]
    );
    assert_eq!([count("-n 1"), count("-l node")], [8, 0]);
}

const OUTPUTS: [&str; 6] = [
    "-x -T --hist --concurrent",
    "--format json -i 1000s",
    "--format csv -T",
    "--format trace",
    "--format html",
    "-S --by service --since 0.3 --until 1",
];

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        cases: 150,
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_number_in_a_recording_causes_a_panic(
        changes in prop::collection::vec(
            (
                any::<prop::sample::Index>(),
                any::<prop::sample::Index>(),
                prop::sample::select(vec![0, 1, 1 << 31, 1 << 63, u64::MAX]),
            ),
            1..12,
        ),
        options in prop::sample::select(&OUTPUTS),
    ) {
        let mut all = records(SCHEMA_1);
        for (line, field, number) in changes {
            let record = line.get_mut(&mut all).as_object_mut().unwrap();
            let mut numbers: Vec<_> = record.values_mut().filter(|value| value.is_u64()).collect();
            **field.get_mut(&mut numbers) = number.into();
        }
        let recording: String = all.iter().map(|record| format!("{record}\n")).collect();
        let outcome = replay(options, recording);
        prop_assert!(outcome.status <= 1, "{}", outcome.stderr);
    }
}
