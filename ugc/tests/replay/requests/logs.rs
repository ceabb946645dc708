//! The logs of servers. `tests/live/requests/formats.rs` checks what they mean against real ones.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{ask, assert_says, counts, file, plain, seconds};
use crate::{
    Outcome,
    recording::{EPOCH, MS, Recording, SECOND},
    replay, saved,
};

/// Makes a line of a request's end and its milliseconds.
type Row = fn(Timestamp, u64) -> String;

const JMETER_HEADER: &str = "timeStamp,elapsed,label,responseCode,responseMessage,threadName,\
    dataType,success,failureMessage,bytes,sentBytes,grpThreads,allThreads,URL,Latency,IdleTime,Connect\n";

fn start(end: Timestamp, ms: u64) -> Timestamp {
    end - SignedDuration::from_millis(ms as i64)
}

fn envoy(end: Timestamp, ms: u64) -> String {
    let start = start(end, ms);
    format!(
        r#"[{start:.3}] "GET /a HTTP/1.1" 200 - 0 2 {ms} 1 "-" "curl/8" "6192" "shop" "10.0.0.7:80""#
    )
}

fn istio(end: Timestamp, ms: u64) -> String {
    envoy(end, ms).replace(" 200 - ", r#" 200 - via_upstream - "-" "#)
        + " inbound|80|| 127.0.0.6:518 10.0.0.7:80 10.0.0.9:419 - default"
}

fn istio_json(end: Timestamp, ms: u64) -> String {
    let start = format!("{:.3}", start(end, ms));
    json!({"start_time": start, "duration": ms, "response_code": 200, "path": "/a"}).to_string()
}

fn caddy(end: Timestamp, ms: u64) -> String {
    format!(
        r#"{{"level":"info","ts":{}0001,"logger":"http.log.access.log0","msg":"handled request","request":{{"uri":"/a","headers":{{"Accept":["*/*"]}}}},"duration":0.{ms:03},"size":2,"status":200}}"#,
        seconds(end)
    )
}

fn jmeter(end: Timestamp, ms: u64) -> String {
    let start = start(end, ms).as_millisecond();
    format!(
        r#"{start},{ms},"Add, pay",200,OK,Users 1-1,text,true,,468,231,1,1,http://shop/a,1,0,1"#
    )
}

fn combined(time: Timestamp) -> String {
    let time = (time - SignedDuration::from_hours(5)).strftime("%d/%b/%Y:%T -0500");
    format!(
        r#"10.0.0.9 - - [{time}] "GET /a?b={{1}} HTTP/1.1" 200 612 "-" "Mozilla/5.0 (KHTML, like \"9.999\")""#
    )
}

fn nginx(end: Timestamp, ms: u64) -> String {
    format!("{} 0.{ms:03}", combined(end))
}

fn ingress_nginx(end: Timestamp, ms: u64) -> String {
    format!("{} 81 0.{ms:03} [shop-cart-80] [] 10.0.0.7:80 612 0.001 200 6f1e", combined(end))
}

fn apache(end: Timestamp, ms: u64) -> String {
    format!("{} {ms}000", combined(start(end, ms)))
}

#[track_caller]
fn assert_reads_as_the_table(log: impl AsRef<[u8]>) {
    let [answer, expected] = [ask("--format json", &log), ask("--format json", plain())];
    let head = String::from_utf8_lossy(&log.as_ref()[..300]);
    assert_eq!(answer.of_type("requests"), expected.of_type("requests"), "{head}");
}

#[test]
fn logs_with_exact_times_read_as_the_same_requests_in_a_table() {
    let rows: [Row; 8] = [
        envoy,
        istio,
        istio_json,
        |end, ms| istio_json(end, ms).replace(&format!(":{ms},"), &format!(":\"{ms}\",")),
        caddy,
        jmeter,
        |end, ms| format!("{} end={}", ingress_nginx(end, ms), seconds(end)),
        |end, ms| format!("{}us end={}", apache(end, ms), seconds(end)),
    ];
    for row in rows {
        assert_reads_as_the_table(file("", row));
        assert_eq!(ask("", file("", row)).stderr, "");
    }
    assert_reads_as_the_table(file(JMETER_HEADER, jmeter));
    let with_its_line = |end, ms| format!("{end}\t{ms}ms\t{}", combined(end));
    assert_reads_as_the_table(file("time\tduration\tline\n", with_its_line));
}

/// Envoy 1.40 wrote these, the last two in Istio's formats. By its own clock, the client sent the
/// first request at 35.503 s, and had the answer at 37.007 s.
#[test]
fn envoys_own_logs_agree_with_its_client() {
    let recording =
        Recording::lasting(20).process("shop").pauses(20 * SECOND, 1504 * MS, |_| json!({}));
    let recording = recording.lines().replace("2026-03-01T14:00:00Z", "2027-01-04T15:46:25.503Z");
    for name in ["envoy.log", "istio.log", "istio.jsonl"] {
        let options = format!("--format json --requests tests/replay/requests/samples/{name}");
        let answer = &replay(&options, &recording).of_type("requests")[0];
        let figures = ["count", "p99_ns", "p99_without_gc_ns"].map(|name| &answer[name]);
        assert_eq!(figures, [2, 1501 * MS, 121 * MS], "{name}");
    }
}

#[test]
fn what_collects_a_log_does_not_change_it() {
    let wrappers: [fn(String) -> String; 6] = [
        |line| format!("[pod/cart-7d9f8/istio-proxy] 2026-03-01T15:00:00.123456789Z {line}"),
        |line| format!("2026-03-01T15:00:00.123456789Z stdout F {line}"),
        |line| format!("web-1  | {line}"),
        |line| format!("Mar 01 15:00:00 web1 server[812]: {line}"),
        |line| json!({"log": line + "\n", "stream": "stdout"}).to_string(),
        |line| json!({"MESSAGE": line, "_PID": "812"}).to_string(),
    ];
    for (wrap, row) in wrappers.iter().flat_map(|wrap| [istio as Row, caddy].map(|row| (wrap, row)))
    {
        assert_reads_as_the_table(file("", |end, ms| wrap(row(end, ms))));
    }
    let log = file("", envoy);
    let gzip = |part: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(part.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let joined = [gzip(&log[..5000]), gzip(&log[5000..])].concat();
    assert_reads_as_the_table(&joined);
    ask("", &joined[..joined.len() - 20]).assert_refused("cannot read the requests");
}

#[test]
fn each_kind_of_line_that_is_left_out_is_told() {
    let end = Timestamp::from_second(EPOCH as i64 + 20).unwrap();
    let chatter = "2026-03-01T14:00:00.1Z\tinfo\tready\n".repeat(10_000);
    for (lines, words) in [
        (chatter, "10000 lines of the log with no request, the first at line 1"),
        (istio(end, 900).replace("inbound|", "outbound|"), "1 line of the log with no inbound"),
        (istio(end, 900).replace(" 200 ", " 101 "), "with a whole connection"),
        (istio(end, 900).replace(r#""GET /a HTTP/1.1" 200"#, r#""- - -" 0"#), "whole connection"),
        (istio(end, 900).replace("-03-", "-13-"), "with a malformed request"),
        (combined(end), "with no duration"),
        (nginx(end, 900), "in another format"),
    ] {
        let log = file(&format!("{lines}\n"), istio);
        assert_reads_as_the_table(&log);
        let stderr = ask("", log).stderr;
        assert!(stderr.contains(words) && stderr.lines().count() == 1, "{stderr}");
    }
    let sum =
        jmeter(end, 900).replace("OK", "\"Number of samples in transaction : 2, failing : 0\"");
    let log = file(&format!("{JMETER_HEADER}{sum}\n"), jmeter);
    assert_reads_as_the_table(&log);
    assert!(ask("", log).stderr.contains("sum of a transaction, the first at line 2"));

    let gateway =
        file("", |end, ms| istio(end, ms).replace("inbound|80", &format!("outbound|{ms}")));
    assert_reads_as_the_table(&gateway);
    assert!(ask("", gateway).stderr.contains("upstreams, such as outbound|120||, outbound|5||"));
}

#[test]
fn a_log_whose_format_was_improved_is_read_from_there_on() {
    let exact = |end, ms| format!("{} end={}", nginx(end, ms), seconds(end));
    assert_reads_as_the_table(file(&file("", nginx).repeat(2), exact));
}

#[test]
fn a_log_without_durations_gets_the_setting_that_adds_them() {
    let rows: [(Row, &str); 4] = [
        (|end, _| combined(end), "$request_time end=$msec"),
        // Apache's `combinedio`, and nginx's `$gzip_ratio`.
        (|end, _| combined(end) + " 81 612", "%Dus"),
        (|end, _| combined(end) + " \"2.53\"", "%(L)s"),
        (|end, ms| istio_json(end, ms).replace("duration", "size"), "\"%DURATION%\""),
    ];
    for (row, setting) in rows {
        let outcome = ask("", file("", row));
        outcome.assert_refused("no field is known to be a duration");
        outcome.assert_refused(setting);
    }
}

#[test]
fn columns_cut_from_istios_log_are_refused_until_a_header_explains_them() {
    for separator in [",", " ", "\t"] {
        let cut = |end, ms| format!("[{:.3}]{separator}{ms}", start(end, ms));
        let header = format!("start{separator}duration_ms");
        for head in [String::new(), format!("time{separator}duration\n")] {
            ask("", file(&head, cut)).assert_refused(&format!("`{}`", header.escape_default()));
        }
        assert_reads_as_the_table(file(&format!("{header}\n"), cut));
    }
    let unknown = |end, ms| istio_json(end, ms).replace("response_code", "code");
    ask("", file("", unknown)).assert_refused("have no unit");
    assert_reads_as_the_table(file("start,duration_ms\n", unknown));
    let fractions = file("", |end, ms| format!("{end},{ms}.5"));
    ask("", fractions).assert_refused("too long to be taken for seconds");
}

#[test]
fn names_like_jmeters_do_not_make_a_table_jmeters() {
    ask("", file("timestamp,duration_ms\n", |end, ms| format!("{end},{ms}")))
        .assert_refused("no header");
    ask("", plain().replace("time,duration", "timestamp,elapsed")).assert_refused("have fractions");
    let grouped = file("end;duration_us\n", |end, ms| format!("{end};{ms}.000"));
    ask("", grouped)
        .assert_refused("line 2: the point in \"120.000\" may mark decimals or thousands");
}

#[test]
fn starts_that_pass_for_ends_are_found_by_their_order() {
    // Each slow request is logged after a quick one that started later.
    let line = |second| format!("{0}.550,0.005\n{0}.490,0.120\n", EPOCH + second);
    let log = String::from_iter((1..9).map(line));
    ask("", &log).assert_refused("by their order they are the starts");
    assert_eq!(counts("-M 100", format!("start,duration\n{log}")), json!([16, 8, 8, 8]));
    assert_eq!(counts("-M 100", format!("end,duration\n{log}")), json!([16, 8, 0, 8]));
}

/// The process pauses for 150 ms in each `period` of seconds, and a request of 160 ms ends
/// `offset_ms` after each of the first twenty. Ten a second are quick.
fn ask_in_whole_seconds(head: &str, row: Row, period: u64, offset_ms: u64) -> Outcome {
    let recording = Recording::lasting(300).process("shop").plain_pauses(period * SECOND, 150 * MS);
    let slow = (0..20).map(|n| (n * period * 1000 + period * 500 + 150 + offset_ms, 160));
    let mut requests = Vec::from_iter(slow.chain((20..2900).map(|n| (n * 100 + 70, 5))));
    requests.sort_unstable();
    let at = |ms: u64| Timestamp::from_millisecond((EPOCH * 1000 + ms) as i64).unwrap();
    let lines = requests.into_iter().map(|(end, ms)| row(at(end), ms) + "\n");
    let log = saved(head.to_owned() + &String::from_iter(lines));
    replay(&format!("--format json --requests {}", log.path().display()), recording.lines())
}

fn verdict_in_whole_seconds(head: &str, row: Row, offset_ms: u64) -> Value {
    ask_in_whole_seconds(head, row, 13, offset_ms).of_type("requests")[0].clone()
}

#[test]
fn whole_seconds_give_a_verdict_only_where_it_holds() {
    let rows: [(Row, &str); 8] = [
        (nginx, "$msec"),
        (ingress_nginx, "log-format-upstream"),
        (apache, "msec_frac"),
        (|end, ms| format!("{} {ms}000", combined(end)), "msec_frac"),
        (|end, ms| format!("{} {ms}", combined(end)), "%Dms"),
        (|end, ms| format!("{} \"-\" uct=\"0.001\" rt=0.{ms:03}000", combined(end)), "$msec"),
        (|end, ms| format!("{},0.{ms:03}", end.as_second()), "with milliseconds"),
        (
            |end, ms| format!("{}.000,0.{ms:03}", (end.as_millisecond() + 500) / 1000),
            "with milliseconds",
        ),
    ];
    for (row, setting) in rows {
        let in_pauses = verdict_in_whole_seconds("", row, 5);
        assert_says(&in_pauses, "explain most");
        assert_says(&in_pauses, "this is inferred");
        assert_eq!([&in_pauses["slow"], &in_pauses["p99_ns"]], [20, 5 * MS]);
        assert_says(&verdict_in_whole_seconds("", row, 4000), "look elsewhere");
        // With a pause in each second, any request may have met one.
        for offset_ms in [5, 300] {
            let outcome = ask_in_whole_seconds("", row, 1, offset_ms);
            outcome.assert_refused("too coarse for a verdict");
            outcome.assert_refused(setting);
        }
    }
}

#[test]
fn a_unit_that_size_cannot_tell_is_left_to_a_header() {
    let either: Row = |end, ms| format!("{} {}", combined(end), ms * 10);
    let whole_seconds: Row = |end, ms| format!("{} {}", combined(end), ms / 100);
    ask("", file("", either)).assert_refused("may be microseconds, as from Apache");
    ask("", file("", whole_seconds)).assert_refused("may be whole seconds");
    for (header, p99_ns) in [("end,duration_us\n", 50_000), ("start,duration_ms\n", 50 * MS)] {
        assert_eq!(verdict_in_whole_seconds(header, either, 4000)["p99_ns"], p99_ns);
    }
    let guessed = ask_in_whole_seconds("", apache, 13, 5).stderr;
    assert!(
        guessed.contains("for microseconds, so the median request lasts 5.000 ms"),
        "{guessed}"
    );
}

#[test]
fn a_log_that_a_spreadsheet_saved_reads_the_same() {
    fn cell(text: &str) -> String {
        format!("\"{}\"", text.replace('"', "\"\""))
    }
    let rows: [Row; 5] = [
        |end, ms| cell(&nginx(end, ms)) + ",,\r",
        |end, ms| cell(&nginx(end, ms)) + ";;\r",
        |end, ms| Vec::from_iter(nginx(end, ms).split(',').map(cell)).join(","),
        |end, ms| {
            let time = combined(end)[13..41].replace(' ', ",");
            format!("10.0.0.9,-,-,{time},GET /a HTTP/1.1,200,612,-,curl 8,{}", ms as f64 / 1e3)
        },
        |end, ms| {
            let (time, seconds) = (combined(end)[13..41].replace(' ', ";"), ms as f64 / 1e3);
            format!(
                "10.0.0.9;-;-;{time};GET /a HTTP/1.1;200;612;{}",
                seconds.to_string().replace('.', ",")
            )
        },
    ];
    for row in rows {
        assert_eq!(
            verdict_in_whole_seconds("\u{feff}", row, 5),
            verdict_in_whole_seconds("", nginx, 5)
        );
    }
    assert_reads_as_the_table(file("", |end, ms| cell(&caddy(end, ms))));
    let results = file(JMETER_HEADER, jmeter).replace(',', ";").replace("true", "TRUE");
    assert_reads_as_the_table(format!("\u{feff}Results\r\n{}", results.replace('\n', "\r\n")));
    let rounded = |end, ms| format!("1.77237E+12{}", &jmeter(end, ms)[13..]);
    for head in ["", JMETER_HEADER] {
        ask("", file(head, rounded)).assert_refused("scientific notation");
    }
}

#[test]
fn a_line_has_a_limit() {
    ask("", file("", envoy) + &"x".repeat(2 << 20)).assert_refused("line 1009 is over the limit");
}
