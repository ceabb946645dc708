//! What changes during a trace: the processes that are left out, and the program that one runs.

use serde_json::{Value, json};

use crate::{
    recording::{MS, SECOND, a_minute_of},
    replay,
};

fn fields(records: &[Value], names: &[&str]) -> Value {
    records
        .iter()
        .map(|record| Value::from_iter(names.iter().map(|&n| record[n].clone())))
        .collect()
}

/// Five processes are left out at 11 s, and two more at 21 s. All have exited at 31 s.
fn sampled_pool() -> String {
    let pool =
        a_minute_of("shop").plain_pauses(SECOND, MS).process("shop").plain_pauses(SECOND, MS);
    let changes = [(11, 5, 5), (15, 4, 5), (21, 6, 7), (31, 0, 7)];
    let pool = changes.into_iter().fold(pool, |pool, (second, processes, total)| {
        let time = second * SECOND;
        pool.with(
            time,
            json!({"type": "untraced", "time_ns": time, "processes": processes, "total": total}),
        )
    });
    pool.lines()
}

#[test]
fn a_summary_counts_the_processes_left_out_in_its_time() {
    for (options, expected) in [
        ("", json!([[7], [7]])),
        ("--by service", json!([[7]])),
        ("--by service -i 10", json!([[0], [5], [6], [6], [0], [0]])),
        ("--by service --since 16 --until 20", json!([[4]])),
        ("--by service --since 40", json!([[0]])),
    ] {
        let all = replay(&format!("-S --format json {options}"), sampled_pool()).of_type("summary");
        assert_eq!(fields(&all, &["untraced_processes"]), expected, "{options}");
    }
    assert_eq!(replay("--format json", sampled_pool()).of_type("untraced").len(), 4);
}

#[test]
fn a_sample_gets_no_all_clear() {
    for options in ["-S", "--brief --by service", "--format html"] {
        let text = replay(options, sampled_pool()).words();
        assert!(text.contains("left out 7 processes"), "{text}");
        assert!(!text.contains("Nothing is wrong"), "{text}");
    }
}

/// One process, which is `launcher` for 10 s and then `shop`.
fn launched(pause_period_ns: u64) -> String {
    let exec = json!({"type": "process", "time_ns": 10 * SECOND, "service": "shop"});
    a_minute_of("launcher").with(10 * SECOND, exec).plain_pauses(pause_period_ns, MS).lines()
}

#[test]
fn a_process_that_runs_another_program_counts_for_its_service_from_then_on() {
    let summaries = |options: &str, pause_period_ns| {
        let all = replay(&format!("-S --format json {options}"), launched(pause_period_ns));
        fields(&all.of_type("summary"), &["service", "elapsed_ns", "gc_ns"])
    };
    let (launcher, shop) =
        (json!(["launcher", 10 * SECOND, 10 * MS]), json!(["shop", 50 * SECOND, 50 * MS]));
    assert_eq!(summaries("--by service", SECOND), json!([shop, launcher]));
    assert_eq!(summaries("--match launcher", SECOND), json!([launcher]));
    assert_eq!(summaries("--match shop", SECOND), json!([shop]));
    assert_eq!(summaries("", SECOND), json!([["shop", 60 * SECOND, 60 * MS]]));
    assert_eq!(summaries("--by service", 30 * SECOND), json!([["shop", 50 * SECOND, 2 * MS]]));
    let rows = replay("-x", launched(SECOND)).stdout;
    assert_eq!(
        ["service=launcher", "service=shop"].map(|name| rows.matches(name).count()),
        [10, 50]
    );
}
