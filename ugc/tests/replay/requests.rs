//! `--requests`.

mod logs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    Outcome,
    recording::{EPOCH, MS, SECOND, a_minute_of},
    replay, saved,
};

/// The process stands still from 0.5 s to 0.6 s of each second.
fn ask(options: &str, file: impl AsRef<[u8]>) -> Outcome {
    let (file, recording) = (saved(file), a_minute_of("shop").plain_pauses(SECOND, 100 * MS));
    replay(&format!("--requests {} {options}", file.path().display()), recording.lines())
}

fn counts(options: &str, file: impl AsRef<[u8]>) -> Value {
    let answer = &ask(&format!("--format json {options}"), file).of_type("requests")[0];
    json!(["count", "slow", "slow_in_pause", "fast_in_pause"].map(|name| &answer[name]))
}

/// The end and the length of each request, in milliseconds. Six of the eight slow ones are in a
/// pause, and one of the thousand fast ones.
fn requests() -> Vec<(u64, u64)> {
    let slow = (1..=8).map(|second| (second * 1000 + if second <= 6 { 610 } else { 400 }, 120));
    let fast = (0..999).map(|n| (10_700 + n / 25 * 1000 + n % 25 * 10, 5));
    slow.chain([(9_502, 5)]).chain(fast).collect()
}

fn file(head: &str, row: impl Fn(Timestamp, u64) -> String) -> String {
    let start = Timestamp::from_second(EPOCH as i64).unwrap();
    let at = |end| start + SignedDuration::from_millis(end as i64);
    let rows = requests().into_iter().map(|(end, length)| row(at(end), length) + "\n");
    head.to_owned() + &String::from_iter(rows)
}

fn seconds(time: Timestamp) -> String {
    time.strftime("%s%.3f").to_string()
}

fn plain() -> String {
    file("time,duration\n", |end, ms| format!("{},0.{ms:03}", seconds(end)))
}

#[test]
fn slow_and_fast_requests_are_counted_apart() {
    assert_eq!(counts("", plain()), json!([1008, 8, 6, 1]));
    assert_eq!(counts("-M 121", plain()), json!([1008, 0, 0, 7]));
    assert_eq!(counts("-M 120 --since 4 --until 10", plain()), json!([6, 5, 3, 1]));
    let text = ask("", plain()).words();
    for part in ["explain most of the slow requests", "slow 8 6 75.0% fast 1000 1 0.1%"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn long_requests_that_merely_meet_a_pause_are_not_blamed_on_it() {
    let text = ask("-M 1s", file("", |end, _| format!("{end},1.0"))).words();
    assert!(text.contains("explain few") && text.contains("100.0%"), "{text}");
}

#[test]
fn a_file_as_servers_and_spreadsheets_save_it_reads_the_same() {
    let utf_16 = format!("\u{feff}{}", plain().replace(',', "\t"));
    let texts = [
        format!("\u{feff}{}", plain().replace('\n', "\r\n")),
        format!("Slow requests\n\n{},\n\n", plain()),
        plain().replace(',', ";").replace('.', ","),
        plain().replace("time,duration\n", ""),
        plain().replace('\n', "\r"),
        format!("# By hand\n{}time,duration\n", plain()),
        file("End time,Duration (ms)\n", |end, ms| format!("{},{ms}", end.as_millisecond())),
        file("Path,Duration,TIME\n", |end, ms| format!("\"/a,b\",{ms} ms,{end}")),
        file("time\tduration\n", |end, ms| format!("{}\t{ms}000us", end.strftime("%F %T%.f%:z"))),
    ];
    let utf_16 = utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in texts.map(String::into_bytes).into_iter().chain([utf_16]) {
        assert_eq!(counts("", &variant), json!([1008, 8, 6, 1]), "{:?}", &variant[..60]);
    }
}

#[test]
fn an_ambiguous_file_is_an_error_with_its_line() {
    for (row, words) in [
        ("2026-03-01 14:00:05.250,0.1", "has no zone"),
        ("01/03/2026 14:00,0.1", "is not a time"),
        ("46082.58,0.1", "is not a time"),
        ("1.77237E+09,0.1", "scientific notation"),
        ("1772373605.25,\"1,250\"", "decimals or thousands"),
        ("1772373605,250,0,1", "more cells"),
        ("1772373605.25,\"0.1", "quote is not closed"),
        ("1772373605.25,-1", "is not a duration"),
    ] {
        let outcome = ask("", format!("time,duration\n1772373601.5,0.1\n\n{row}\n"));
        outcome.assert_refused("line 4: ");
        outcome.assert_refused(words);
    }
    ask("", "when,length,path\n1,2,3\n").assert_refused("no header");
    ask("", "time,duration\n2026-03-01T14:00:05+01:00,0.1\n").assert_refused("time zone");
}

/// Two workers, which know themselves as 71 and 72, and their master. Only the first ever pauses.
fn ask_of_two_workers(file: String) -> (Value, String) {
    let worker =
        |ns_pid| json!({"type": "process", "service": "shop", "ns_pid": ns_pid, "ppid": 3});
    let recording = (a_minute_of("shop").with(0, worker(71)).plain_pauses(SECOND, 100 * MS))
        .process("shop")
        .with(0, worker(72))
        .process("shop");
    answer_of(recording.lines(), "", file)
}

fn answer_of(recording: String, options: &str, file: String) -> (Value, String) {
    let file = saved(file);
    let options = format!("--format json {options} --requests {}", file.path().display());
    let outcome = replay(&options, recording);
    (outcome.of_type("requests")[0].clone(), outcome.stderr)
}

fn served_by(head: &str, pid: &str) -> String {
    file(head, |end, ms| format!("{},0.{ms:03},{pid}", seconds(end)))
}

#[track_caller]
fn assert_says(answer: &Value, words: &str) {
    assert!(answer["text"].as_str().unwrap().contains(words), "{answer}");
}

#[test]
fn only_the_pauses_of_the_worker_that_the_log_names_count() {
    for (pid, figures, words) in [
        ("1", [6, 6, 6, 0], "explain most"),
        ("<71>", [6, 6, 6, 0], "explain most"),
        ("72", [0, 0, 0, 0], "look elsewhere"),
        ("-", [6, 6, 6, 0], "Add a `pid` column"),
        ("", [6, 6, 6, 0], "Add a `pid` column"),
        ("3", [6, 6, 8, 1008], "lacks the worker of 1008 requests"),
    ] {
        for head in ["", "time,duration,PID\n"] {
            let (answer, stderr) = ask_of_two_workers(served_by(head, pid));
            let names = ["slow_in_pause", "slow_from_pause", "slow_from_pause_max", "untraced"];
            assert_eq!(json!(names.map(|name| &answer[name])), json!(figures), "{pid}: {answer}");
            assert_says(&answer, words);
            assert_eq!(stderr, "");
        }
    }
}

#[test]
fn a_cell_that_is_no_pid_is_ignored_with_one_warning() {
    let (answer, stderr) = ask_of_two_workers(served_by("time,duration,pid\n", "A-17"));
    assert_eq!(answer, ask_of_two_workers(plain()).0);
    assert!(stderr.contains("line 2 of the requests: \"A-17\" is not a PID"), "{stderr}");
    assert_eq!(stderr.lines().count(), 1);
    ask("", served_by("", "/path")).assert_refused("no header");
}

#[test]
fn what_was_not_recorded_forbids_looking_elsewhere() {
    let one_untraced = served_by("", "72") + &format!("{}.250,0.005,99\n", EPOCH + 1);
    let lossy = a_minute_of("shop").with(0, json!({"type": "lost", "count": 1})).lines();
    for ((answer, _), words) in [
        (ask_of_two_workers(one_untraced), "lacks the worker of 1 request"),
        (answer_of(lossy.clone(), "", plain()), "lacks some collections"),
        (answer_of(lossy, "", plain()), "without GC would be at most 5.000 ms"),
    ] {
        assert_says(&answer, "ugc cannot tell");
        assert_says(&answer, words);
    }
}

#[test]
fn a_process_that_is_always_much_stopped_does_not_explain_its_slow_requests() {
    let recording = a_minute_of("shop").plain_pauses(100 * MS, 40 * MS);
    let log = (1..=20).map(|n| format!("{}.{:03},1.0\n", EPOCH + 2 * n, 37 * n));
    let (answer, _) = answer_of(recording.lines(), "-M 1s", log.collect());
    assert_eq!([&answer["slow_from_pause"], &answer["slow_beyond_chance"]], [20, 0]);
    assert_says(&answer, "no better than chance");
    assert_says(&answer, "is 1.000 s, and without GC would be 600.0 ms.");
}
