//! Choosing by service, fact and time, and adding up by service.

use serde_json::json;

use crate::{
    recording::{MS, SECOND, a_minute_of},
    replay,
};

/// Two workers of `shop`, and `mail`, of whose pauses each tenth is major.
fn host() -> String {
    let kind =
        |n| json!({"kind": if n % 10 == 0 { "major" } else { "minor" }, "reason": "No room"});
    let first = a_minute_of("shop").plain_pauses(SECOND, 10 * MS);
    let second = first.process("shop").plain_pauses(SECOND, 30 * MS);
    second.process("mail").pauses(SECOND, MS, kind).lines()
}

#[test]
fn each_option_chooses_its_collections() {
    for (options, expected) in [
        ("--match sho", [60, 60, 0]),
        ("2 3", [0, 60, 60]),
        ("--where kind=major", [0, 0, 6]),
        ("--where reason=No_room --where kind=minor", [0, 0, 54]),
        ("--where service=shop --where duration_ns=30000000", [0, 60, 0]),
        ("--where pause=true --where language=java --where route=usdt", [60; 3]),
        ("--since 50", [10; 3]),
        ("--since 2026-03-01T15:00:10+01:00 --until 0.5m", [20; 3]),
        // The pause of process 2 lasts from 0.5 s to 0.53 s.
        ("--since 520ms --until 1s", [0, 1, 0]),
    ] {
        let rows = replay(&format!("--format json {options}"), host()).of_type("gc");
        let counts = [1, 2, 3].map(|pid| rows.iter().filter(|row| row["pid"] == pid).count());
        assert_eq!(counts, expected, "{options}");
    }
}

#[test]
fn a_choice_of_nothing_is_no_silent_all_clear() {
    for (options, words) in [
        ("--match shoe", "services such as mail, shop"),
        ("9", "no process in the recording was chosen"),
        ("--where bottleneck=blocked", "no record had `bottleneck`"),
        ("--where colour=red", "colour is not a field"),
        ("--where kind=mayor", "kind is never `mayor`: give one of minor, major"),
        ("--where bottleneck=cpu", "one of gc-work, cpu-contention"),
        ("--where type=pause", "one of gc, stall"),
        ("--where scope=all", "one of process, thread"),
        ("--where language=Java", "one of java"),
        ("--where route=symbol", "one of usdt, symbols, code"),
        ("--where explicit=yes", "true or false"),
        ("--where duration_ns=10ms", "a whole number"),
        ("--where promotion_rate=half", "a number"),
        ("--since 61", "after the end of the recording"),
        ("--until 2026-03-01T13:00:00Z", "before the recording starts"),
        ("--since 2026-03-01T24:30:00", "give a local time"),
        ("--since 9 --until 8", "must be before"),
    ] {
        let stderr = replay(options, host()).stderr;
        assert!(stderr.contains(words), "{options}: {stderr}");
    }
}

#[test]
fn a_summary_of_a_window_covers_just_that_time() {
    let summaries = replay("-S --format json --since 10 --until 30 1", host()).of_type("summary");
    let figures = ["start_ns", "elapsed_ns", "gc_ns"].map(|name| summaries[0][name].as_u64());
    assert_eq!(figures, [10 * SECOND, 20 * SECOND, 200 * MS].map(Some));
}

#[test]
fn a_services_pauses_add_up_and_its_share_is_that_of_its_average_process() {
    let summaries = replay("-S --by service --format json", host()).of_type("summary");
    let [shop, _mail] = &summaries[..] else { panic!("{summaries:?}") };
    let figures = ["service", "pid", "processes", "gc_ns", "stopped_fraction"].map(|n| &shop[n]);
    assert_eq!(json!(figures), json!(["shop", null, 2, 2400 * MS, 0.02]));
    assert_eq!(shop["all_pauses"]["count"], 120);
}

#[test]
fn rows_name_the_service_when_asked() {
    assert!(replay("-x -n 1 3", host()).stdout.contains(" service=mail"));
    assert!(replay("--by service -n 1 3", host()).words().contains("3 java mail young"));
}
