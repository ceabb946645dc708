//! What a replay shows and counts without being asked.

use serde_json::{Value, json};

use crate::{
    recording::{MIB, MS, Recording, SECOND, a_minute_of},
    replay,
};

/// Two pauses of 20 ms, and stalls of 1 ms, 10 ms and twice 50 ms.
fn stalling() -> String {
    let paused = a_minute_of("shop").plain_pauses(30 * SECOND, 20 * MS);
    let stalled = [1, 10, 50, 50].into_iter().zip(1..).fold(paused, |run, (length, second)| {
        let stall = json!({
            "type": "stall", "start_ns": second * SECOND, "duration_ns": length * MS,
            "name": "allocation", "description": "STALL allocation", "scope": "thread", "gc": true,
        });
        run.with(second * SECOND, stall)
    });
    stalled.lines()
}

#[test]
fn a_long_stall_is_a_row_and_no_notice() {
    for (options, expected) in [
        ("", [2, 3]),
        ("-M 0", [2, 4]),
        ("-M 30", [0, 2]),
        ("-n 2", [0, 2]),
        ("--stalls", [2, 4]),
        ("--where type=gc", [2, 0]),
        ("--where type=stall", [0, 3]),
    ] {
        for format in ["text", "csv"] {
            let outcome = replay(&format!("--format {format} {options}"), stalling());
            let rows = |text| outcome.stdout.lines().filter(|row| row.contains(text)).count();
            let shown = (["young", "STALL"].map(rows), &*outcome.stderr);
            assert_eq!(shown, (expected, ""), "{format} {options}");
        }
    }
}

#[test]
fn a_pause_that_has_not_ended_gets_one_warning() {
    let held = (1..=3).fold(a_minute_of("shop"), |run, seconds| {
        let ongoing = json!({
            "type": "ongoing", "start_ns": 0, "duration_ns": seconds * SECOND,
            "description": "full", "scope": "process", "gc": true,
        });
        run.with(seconds * SECOND, ongoing)
    });
    let stderr = replay("-M 2s", held.lines()).stderr;
    assert_eq!(
        stderr,
        "ugc: warning: process 1 (java) has been in a pause for 2.000 s, and still is: full\n"
    );
}

#[test]
fn the_heap_counts_as_allocated_only_in_a_trace_from_the_start() {
    let allocated = |from_start: bool, options: &str| {
        let process = json!({"type": "process", "time_ns": 0, "from_start": from_start});
        let sizes = |_| json!({"heap_before_bytes": 1010 * MIB, "heap_after_bytes": 1000 * MIB});
        let run = Recording::lasting(60).with(0, process).pauses(10 * SECOND, MS, sizes);
        let summaries =
            replay(&format!("-S --format json {options}"), run.lines()).of_type("summary");
        Value::from_iter(summaries.iter().map(|it| it["allocated_bytes"].as_u64().map(|n| n / MIB)))
    };
    assert_eq!(allocated(false, ""), json!([50]));
    assert_eq!(allocated(false, "-i 30"), json!([20, 30]));
    assert_eq!(allocated(false, "--until 10"), json!([null]));
    assert_eq!(allocated(true, ""), json!([1060]));
    assert_eq!(allocated(true, "--since 30"), json!([20]));
}
