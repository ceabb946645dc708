//! A suspend, or a step of the system's clock, in the middle of a recording.

use jiff::Timestamp;
use serde_json::json;

use crate::{
    Outcome,
    recording::{EPOCH, MS, SECOND, a_minute_of},
    replay, saved,
};

const HOUR: i64 = 3600;

/// The process stands still from 0.5 s to 0.6 s of each second. At 30 s the clock takes `step`.
fn stepped(step: i64) -> String {
    let time = Timestamp::from_second(EPOCH as i64 + 30 + step).unwrap();
    let clock = json!({"type": "clock", "time_ns": 30 * SECOND, "time": time});
    a_minute_of("shop").with(30 * SECOND, clock).plain_pauses(SECOND, 100 * MS).lines()
}

#[test]
fn rows_have_the_time_that_the_clock_showed() {
    for (step, after) in [(HOUR, "T15:00:30.500000Z"), (-HOUR, "T13:00:30.500000Z")] {
        for format in ["text", "csv"] {
            let copy = replay("--format json", stepped(step)).stdout;
            let shown = replay(&format!("-q -T --format {format}"), copy).stdout;
            let rows = Vec::from_iter(shown.lines());
            assert!(rows[29].contains("T14:00:29.500000Z") && rows[30].contains(after), "{shown}");
        }
    }
}

#[test]
fn a_period_follows_the_clock() {
    for (step, period, seconds) in [
        (HOUR, "--since 2026-03-01T15:00:50Z", 50..60),
        (HOUR, "--since 2026-03-01T14:00:20Z --until 2026-03-01T15:00:40Z", 20..40),
        (HOUR, "--until 2026-03-01T14:30:00Z", 0..30),
        (HOUR, "--since 45 --until 50", 45..50),
        (-10, "--since 2026-03-01T14:00:40Z", 50..60),
    ] {
        let pauses = replay(&format!("--format json {period}"), stepped(step)).of_type("gc");
        let shown = pauses.iter().map(|pause| pause["start_ns"].as_u64().unwrap() / SECOND);
        assert_eq!(Vec::from_iter(shown), Vec::from_iter(seconds), "{period}");
    }
    let row = replay("-q -T -n 1 --since 40", stepped(HOUR)).stdout;
    assert!(row.starts_with("2026-03-01T15:00:40.500000Z"), "{row}");
}

/// Asks about a request in each pause, logged by the clock of that moment.
fn ask(step: i64) -> Outcome {
    let end = |second| EPOCH as i64 + second + if second < 30 { 0 } else { step };
    let log = saved(String::from_iter((0..60).map(|second| format!("{}.610,0.12\n", end(second)))));
    replay(&format!("--format json -M 0 --requests {}", log.path().display()), stepped(step))
}

#[test]
fn requests_meet_their_pauses_unless_their_time_came_twice() {
    for (step, count) in [(HOUR, 60), (-HOUR, 60), (-10, 40)] {
        let outcome = ask(step);
        let answer = &outcome.of_type("requests")[0];
        let counts = ["count", "slow_in_pause", "outside"].map(|name| &answer[name]);
        assert_eq!(json!(counts), json!([count, count, 60 - count]), "{step}");
        assert_eq!(outcome.stderr.contains("set back"), count < 60, "{}", outcome.stderr);
    }
}
