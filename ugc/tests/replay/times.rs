//! The ways to type `--since` and `--until`.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use tempfile::TempDir;

use crate::{
    Outcome, command,
    recording::{EPOCH, MS, Recording, SECOND},
    replay, run,
};

/// An hour ahead of UTC in winter. It needs no database of zones.
const ZONE: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

/// A pause in the middle of each minute.
fn hours(count: u64) -> String {
    Recording::lasting(count * 3600).process("shop").plain_pauses(60 * SECOND, MS).lines()
}

fn between(path: &str, [since, until]: [&str; 2], stdin: &str) -> Outcome {
    let mut ugc = command("-q -T --replay");
    run(ugc.args([path, "--since", since, "--until", until]).env("TZ", ZONE), stdin)
}

/// The time of the first row, and the number of rows.
#[track_caller]
fn rows(outcome: &Outcome) -> (&str, usize) {
    assert!(outcome.status == 0 && !outcome.stdout.is_empty(), "{}", outcome.stderr);
    (&outcome.stdout[..16], outcome.stdout.lines().count())
}

#[test]
fn a_time_is_local_unless_it_has_a_zone() {
    let (recording, since_1970) = (hours(14), [600, 1200].map(|it| format!("@{}", EPOCH + it)));
    for bounds in [
        ["15:10", "15:20"],
        ["15:10:00", "15:20:00.5"],
        ["2026-03-01 15:10", "15:20"],
        ["2026-03-01T15:10", "2026-03-01 15:20:00"],
        ["2026-03-01 14:10Z", "2026-03-01T09:20:00-05:00"],
        [&since_1970[0], &since_1970[1]],
        ["10m", "1200"],
    ] {
        assert_eq!(rows(&between("-", bounds, &recording)), ("2026-03-01T14:10", 10), "{bounds:?}");
    }
    for (bounds, first, count) in [
        (["23:50", "0:10"], "2026-03-01T22:50", 20),
        (["3:12", "03:15"], "2026-03-02T02:12", 3),
        (["14:59", "15:05"], "2026-03-01T14:00", 5),
        (["2026-03-02", "00:30"], "2026-03-01T23:00", 30),
    ] {
        assert_eq!(rows(&between("-", bounds, &recording)), (first, count), "{bounds:?}");
    }
}

#[test]
fn in_a_history_a_time_of_day_is_the_last_such_time() {
    let now = Timestamp::from_second(Timestamp::now().as_second() / 60 * 60).unwrap();
    let ago = |minutes| now - SignedDuration::from_mins(minutes);
    let recording = hours(72).replace("2026-03-01T14:00:00Z", &ago(72 * 60).to_string());
    let folder = TempDir::new().unwrap();
    let path = folder.path().to_str().unwrap();
    assert_eq!(replay(&format!("-S --history {path}"), recording).status, 0);

    let zone = TimeZone::posix(ZONE).unwrap();
    let (local, offset) = (|it| zone.to_datetime(ago(it)), |it| zone.to_offset(ago(it)));
    // Four hours back, since a time within an hour of a change to winter time comes twice.
    let minutes = (240..).step_by(120).find(|&it| offset(it + 70) == offset(it - 80)).unwrap();
    let [since, until] = [minutes, minutes - 10].map(|it| local(it).strftime("%H:%M").to_string());
    let found = between(path, [&since, &until], "");
    assert_eq!(rows(&found), (&ago(minutes).to_string()[..16], 10));
    for bounds in [["-2h", "-90m"], ["2h ago", "-1h 30m"]] {
        assert_eq!(rows(&between(path, bounds, "")).1, 30);
    }
    assert!(rows(&between(path, ["yesterday 00:00", "now"], "")).1 >= 23 * 60);
}

#[test]
fn what_is_no_time_is_refused_with_the_forms_that_are() {
    for text in ["25:00", "3pm", "2026-02-30 10:00", "-soon", "@x", "01/02/2027"] {
        let outcome = between("-", [text, "now"], "");
        assert!(
            outcome.status == 2 && outcome.stderr.contains("such as 03:12"),
            "{}",
            outcome.stderr
        );
    }
    let elsewhere = run(command("--replay - --since 03:12").env("TZ", "Mars/Olympus"), hours(1));
    assert!(
        elsewhere.status == 2 && elsewhere.stderr.contains("TZ=Mars/Olympus"),
        "{}",
        elsewhere.stderr
    );
}
