//! `--requests`.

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
        ("1772373605250,0.1", "not milliseconds"),
        ("1.77237E+09,0.1", "scientific notation"),
        ("1772373605.25,\"1,250\"", "decimals or thousands"),
        ("1772373605,250,0,1", "more cells"),
        ("1772373605.25,-1", "is not a duration"),
    ] {
        let outcome = ask("", format!("time,duration\n1772373601.5,0.1\n\n{row}\n"));
        outcome.assert_refused("line 4: ");
        outcome.assert_refused(words);
    }
    ask("", "when,length,path\n1,2,3\n").assert_refused("no header");
    ask("", "time,duration\n2026-03-01T14:00:05+01:00,0.1\n").assert_refused("time zone");
}
