//! Zooming: what the page says of a period, and how the address keeps it.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use ugc_tests::{browser::Browser, command, run, scratch, ugc};

use super::{
    HOUR, MS, RECORDING, SECOND, TIMELINE, address, is_drawn_in, open, page_of, pause, process,
    tile, tooltip, visit,
};

const FIVE_MINUTES: &str = "#since=2026-03-01T17:00:00Z&until=2026-03-01T17:05:00Z";
const NAME: &str = "2026-03-01 17:00:00 to 17:05:00 UTC";

/// A pause of 2 ms in the middle of each period. But one at 15:00 takes 190 ms, and one at 17:01
/// takes 92.
fn six_hours(period_ns: u64) -> Vec<String> {
    let pauses = (0..6 * HOUR / period_ns).map(|number| {
        let length = match number * period_ns {
            HOUR => 190,
            time if time == 3 * HOUR + 60 * SECOND => 92,
            _ => 2,
        };
        (number * period_ns + period_ns / 2, length * MS)
    });
    process(1, "shop", 6 * HOUR, pauses)
}

#[test]
fn figures_follow_the_period_or_say_that_they_do_not() {
    let dir = scratch();
    let mut browser = open(&dir, six_hours(10 * SECOND));
    assert_eq!(tile(&mut browser, "Pauses"), ["2,160", "0.1 a second"]);
    assert!(browser.texts(".scope, .period").is_empty());

    visit(&mut browser, FIVE_MINUTES);
    assert_eq!(browser.texts(".period b"), [format!("Showing {NAME} · 5 min")]);
    assert_eq!(tile(&mut browser, "Pauses"), ["30", "0.1 a second", "this period"]);
    assert_eq!(tile(&mut browser, "Time stopped"), ["0.1%", "150 ms in all", "this period"]);
    assert_eq!(tile(&mut browser, "Worst stop"), ["92 ms", "this period"]);
    assert_eq!(browser.texts(".worst td b")[..2], ["92 ms", "2 ms"]);
    let others = ".tile:nth-child(n + 4), .findings h2, .columns figcaption, .block";
    let others = browser.texts(others);
    assert!(others.len() >= 6 && others.iter().all(|it| it.contains("whole trace")), "{others:?}");

    let paper = browser.print();
    assert!(paper.iter().all(|page| page.contains(NAME)), "{paper:?}");
    for label in ["Findings whole trace", "Pauses by length whole trace", "this period"] {
        assert!(paper.concat().contains(label), "{label}: {paper:?}");
    }
}

#[test]
fn a_pause_that_has_not_ended_counts_in_its_period() {
    let stuck = json!({
        "type": "ongoing", "pid": 1, "tid": 1, "comm": "shop", "language": "custom", "pause": true,
        "start_ns": 10 * SECOND, "duration_ns": 50 * SECOND,
        "description": "", "scope": "process", "gc": true,
    });
    let dir = scratch();
    let mut browser = open(&dir, [pause(1, "\"shop\"", SECOND, MS), stuck.to_string()]);
    visit(&mut browser, "#since=20&until=30");
    assert_eq!(tile(&mut browser, "Time stopped")[..2], ["100.0%", "10 s in all"]);
}

#[test]
fn thinning_is_plain_to_see_and_its_command_shows_every_pause() {
    let (dir, records) = (scratch(), six_hours(250 * MS));
    let mut browser = open(&dir, records.clone());
    visit(&mut browser, FIVE_MINUTES);
    let keys = browser.texts(".hatched");
    let (drawn, all) = keys[0].strip_prefix("Thinned: ").unwrap().split_once(" of about ").unwrap();
    let all: u64 = all.replace([',', ' '], "").strip_suffix("aredrawn").unwrap().parse().unwrap();
    assert!(drawn.parse::<u64>().unwrap() < 100 && all.abs_diff(1200) <= 3, "{keys:?}");
    assert_eq!(keys[1], "Thinned: lowest to highest");
    assert!(tile(&mut browser, "Pauses")[0].starts_with("≈ 1,"));

    // Each stroke of the heap's line joins two sizes that followed each other.
    let times = records.iter().filter_map(|record| {
        let record: Value = serde_json::from_str(record).unwrap();
        let start = record["start_ns"].as_u64()?;
        Some([start, start + record["duration_ns"].as_u64()?])
    });
    let order = BTreeMap::from_iter(times.flatten().zip(0..));
    let runs: Vec<Vec<[u64; 2]>> =
        serde_json::from_value(browser.evaluate("charts[1].lines()[0].runs")).unwrap();
    let strokes = Vec::from_iter(runs.iter().flat_map(|run| run.windows(2)));
    assert!(strokes.len() > 1000);
    assert!(strokes.iter().all(|ends| order[&ends[1][0]] == order[&ends[0][0]] + 1));

    let line = &browser.texts(".thinning code")[0];
    let script = format!("ugc() {{ \"$0\" \"$@\"; }}; {line}");
    run(command!("sh", "-c", script).arg(ugc("").get_program()).current_dir(dir.path()));
    let mut finer = Browser::open(&dir.path().join("period.html"));
    assert!(finer.texts("header p")[0].starts_with(NAME));
    assert_eq!(tile(&mut finer, "Pauses")[0], "1,200");
    assert!(finer.texts(".hatched, .thinning").is_empty());
}

#[test]
fn a_recording_from_a_pipe_has_no_path_to_give() {
    let dir = scratch();
    let page = page_of(&dir, six_hours(60 * SECOND).into_iter());
    let script = "cat \"$1\" | \"$0\" --replay /dev/stdin --by process --format html -o \"$2\"";
    let (program, recording) = (ugc("").get_program().to_owned(), dir.path().join(RECORDING));
    run(command!("sh", "-c", script).arg(program).arg(recording).arg(&page));
    let mut browser = Browser::open(&page);
    visit(&mut browser, FIVE_MINUTES);
    assert_eq!(
        browser.texts(".period code"),
        ["ugc --replay RECORDING --since 2026-03-01T17:00:00Z --until 2026-03-01T17:05:00Z \
          --by process --format html -o period.html"]
    );
}

#[test]
fn pauses_without_records_and_times_without_ugc_are_marked() {
    let dir = scratch();
    let pauses = [10, 20, 200, 210].map(|second| (second * SECOND, 9 * MS));
    let totals = json!({
        "type": "gc-totals", "pid": 1, "tid": 1, "comm": "shop", "language": "custom", "pause": true,
        "name": "shop", "description": "shop", "start_ns": 0, "duration_ns": 2 * SECOND,
        "totals": {
            "count": 500, "end_ns": 60 * SECOND, "min_ns": MS, "max_ns": 8 * MS,
            "first_bucket": 48, "buckets": [500],
        },
    });
    let gap = json!({
        "type": "gap", "cause": "not-recorded", "text": "", "start_ns": 120 * SECOND,
        "end_ns": 180 * SECOND,
    });
    let mut records = process(1, "shop", 240 * SECOND, pauses);
    records.splice(3..3, [totals, gap].map(|record| record.to_string()));

    let mut browser = open(&dir, records);
    assert_eq!(browser.texts(".hatched"), ["Thinned: 4 of 504 are drawn"]);
    for (across, said) in [(0.2, "500 not drawn"), (0.6, "Not traced for 60 s")] {
        let place = browser.place_in(TIMELINE, across, 0.5);
        browser.hover(place);
        assert!(tooltip(&mut browser).starts_with(said));
    }
    assert_eq!(
        browser.evaluate("charts[1].lines()[0].runs.map((it) => it.length)"),
        json!([2, 2, 4])
    );

    visit(&mut browser, "#since=0&until=180");
    assert_eq!(tile(&mut browser, "Pauses")[..2], ["502", "4.2 a second"]);
    assert!(browser.texts(".thinning")[0].contains("the recording has only totals"));
    assert!(browser.texts(".thinning code").is_empty());
    visit(&mut browser, "#since=130&until=170");
    assert_eq!(tile(&mut browser, "Pauses")[..2], ["–", "not traced"]);
}

#[test]
fn the_page_of_a_history_counts_a_flood_and_shows_a_restart() {
    let dir = scratch();
    let [recording, history, page] =
        ["gc.jsonl", "history", "gc.html"].map(|it| dir.path().join(it));
    for (time, count) in [("14:00:00", 20_000), ("14:03:00", 10)] {
        let start = json!({"type": "start", "schema": 1, "time": format!("2026-03-01T{time}Z")});
        let records = process(1, "shop", 60 * SECOND, (1..=count).map(|n| (n * 2 * MS, MS / 10)));
        fs::write(&recording, format!("{start}\n{}\n", records.join("\n"))).unwrap();
        run(ugc("-S --replay").arg(&recording).arg("--history").arg(&history));
    }
    run(ugc("--format html --replay").arg(&history).arg("-o").arg(&page));

    let mut browser = Browser::open(&page);
    visit(&mut browser, "#since=0&until=50");
    assert_eq!(tile(&mut browser, "Pauses")[0].replace(',', ""), "20000");
    assert!(browser.texts(".thinning")[0].contains("the recording has only totals"));
    visit(&mut browser, "#since=70&until=170");
    assert_eq!(tile(&mut browser, "Pauses")[..2], ["–", "not traced"]);
}

/// The minutes after 14:00 at which the period in the address begins and ends.
fn minutes(browser: &mut Browser) -> Vec<i64> {
    let times = "[...new URLSearchParams(location.hash.slice(1)).values()].map(Date.parse)";
    let minutes = format!("{times}.map((ms) => Math.round((ms - Date.UTC(2026, 2, 1, 14)) / 6e4))");
    serde_json::from_value(browser.evaluate(&minutes)).unwrap()
}

#[test]
fn a_drag_may_slip_off_the_chart_and_back_and_reload_keep_their_meaning() {
    let dir = scratch();
    let pauses = (0..60).map(|minute| ((minute * 60 + 30) * SECOND, MS + minute * MS));
    let mut browser = open(&dir, process(1, "shop", HOUR, pauses));
    let [from, slip, to] = [(0.25, 0.5), (0.3, 1.9), (0.5, 3.0)]
        .map(|(across, down)| browser.place_in(TIMELINE, across, down));
    browser.hover(from);
    browser.mouse("mousePressed", from, "left");
    browser.mouse("mouseMoved", slip, "left");
    browser.mouse("mouseMoved", to, "left");
    browser.mouse("mouseReleased", to, "left");
    assert_eq!(minutes(&mut browser), [15, 30]);

    let pauses = |browser: &mut Browser| tile(browser, "Pauses").swap_remove(0);
    browser.reload();
    assert_eq!(pauses(&mut browser), "15");
    browser.click(".when a");
    assert_eq!(
        [pauses(&mut browser), tile(&mut browser, "Worst stop").swap_remove(0)],
        ["1", "30 ms"]
    );
    assert!(is_drawn_in(&mut browser, "major"));
    for (steps, count) in [(-1, "15"), (-1, "60"), (1, "15")] {
        browser.go(steps);
        assert_eq!(pauses(&mut browser), count);
    }
    browser.click(".findings a");
    assert_eq!(minutes(&mut browser), [15, 30]);
    browser.click("button + button");
    assert_eq!([address(&mut browser), pauses(&mut browser)], ["", "60"]);

    let [from, to] = [0.25, 0.5].map(|across| browser.place_in(TIMELINE, across, 0.5));
    browser.mouse("mousePressed", from, "left");
    browser.mouse("mouseMoved", to, "left");
    browser.press("Escape");
    browser.mouse("mouseReleased", to, "left");
    assert_eq!(address(&mut browser), "");

    for nonsense in ["#since=noon", "#since=90&until=30", "#since=2031-01-01T00:00:00Z", "#%"] {
        visit(&mut browser, nonsense);
        assert_eq!(pauses(&mut browser), "60", "{nonsense}");
    }
}

#[test]
fn a_time_that_the_clock_has_read_twice_is_named_by_its_offset() {
    let step = json!({"type": "clock", "time_ns": HOUR, "time": "2026-03-01T14:00:00Z"});
    let mut records = process(1, "shop", 2 * HOUR, [(HOUR + 60 * SECOND, 10 * MS)]);
    records.insert(1, step.to_string());
    let dir = scratch();
    let mut browser = open(&dir, records);
    browser.click(".when a");
    assert_eq!(address(&mut browser), "#since=3659.500&until=3660.510");
    assert_eq!(tile(&mut browser, "Pauses")[0], "1");
}
