//! What the page says, in which order, and whether it fits on paper and on a phone.

use serde_json::{Value, json};
use ugc_tests::scratch;

use super::{HOUR, MS, SECOND, open, process, tile};

const FRAME: &str =
    "org.apache.jsp.WEB_002dINF.views.checkout.basket.work_jsp._jspService(work_jsp.java:127)";

/// Gives each record of a type these fields too.
fn with(records: Vec<String>, kind: &str, fields: &Value) -> Vec<String> {
    let change = |line: String| {
        let mut record: Value = serde_json::from_str(&line).unwrap();
        if record["type"] == kind {
            record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        }
        record.to_string()
    };
    records.into_iter().map(change).collect()
}

/// A process that has used 30 s of CPU time, and its collector 0.1.
fn busy(pid: u64, service: &str, seconds: u64, pause_ns: u64) -> Vec<String> {
    let pauses = (0..seconds).map(|second| (second * SECOND, pause_ns));
    let mut records = process(pid, service, seconds * SECOND, pauses);
    let cpu = json!({
        "type": "cpu", "pid": pid, "language": "custom", "time_ns": seconds * SECOND,
        "cpu_ns": 30 * SECOND, "collector_cpu_ns": 100 * MS,
    });
    records.insert(records.len() - 1, cpu.to_string());
    with(records, "gc", &json!({"name": "full", "description": "full", "reason": null}))
}

/// So many healthy services, and then one that calls for long collections.
fn host(healthy: u64) -> Vec<String> {
    let call = json!({"reason": "System.gc()", "explicit": true, "at": FRAME});
    let sick = with(busy(99, "payments-checkout-api", 60, 300 * MS), "gc", &call);
    (1..=healthy).flat_map(|pid| busy(pid, &format!("calm-{pid}"), 60, MS)).chain(sick).collect()
}

#[test]
fn on_paper_each_line_is_whole_and_each_chart_is_under_its_own_heading() {
    let dir = scratch();
    let mut browser = open(&dir, host(6));
    let shown = browser.texts("main")[0].matches("(work_jsp.java:127)").count();
    let paper = browser.print();
    assert!(shown >= 12);
    assert_eq!(paper.concat().matches("(work_jsp.java:127)").count(), shown, "{paper:?}");

    let names = browser.texts(".service h2");
    let headings = Vec::from_iter(names.iter().map(|it| it.replace("custom", " custom")));
    let mut owners = Vec::new();
    for page in &paper {
        for (at, _) in page.match_indices("Pauses by length") {
            let above = headings.iter().filter_map(|it| Some((page[..at].rfind(it)?, it)));
            owners.push(above.max().unwrap_or_else(|| panic!("no heading: {page}")).1.clone());
        }
    }
    assert_eq!(owners, headings);
}

#[test]
fn on_a_phone_nothing_is_off_the_screen_or_squeezed() {
    let dir = scratch();
    let mut browser = open(&dir, host(2));
    browser.become_phone();
    let all =
        "[...document.querySelectorAll('main *')].map((it) => it.getBoundingClientRect().right)";
    assert!(browser.evaluate(&format!("Math.max(...{all})")).as_f64().unwrap() <= 390.0);
    for text in [".findings li > :last-child", ".worst td:last-child", ".triggers td"] {
        let [[left, _], [right, _]] = [0.0, 1.0].map(|across| browser.place_in(text, across, 0.0));
        assert!(right - left > 300.0, "{text}");
    }
}

#[test]
fn the_sick_service_comes_first_and_the_healthy_share_a_line() {
    let dir = scratch();
    let mut browser = open(&dir, host(24));
    assert_eq!(browser.texts(".findings .tag"), ["explicit-gc", "nothing-wrong"]);
    assert_eq!(browser.texts(".findings .clear")[0].matches("calm-").count(), 24);
    assert!(browser.texts("h2")[1].starts_with("payments-checkout-api"));
    assert_eq!(browser.texts(".service .clear").len(), 24);
}

#[test]
fn each_figure_of_13_processes_says_what_it_is() {
    let dir = scratch();
    let mut browser = open(&dir, (1..=13).flat_map(|pid| busy(pid, "shop", 42, 20 * MS)));
    let stopped = ["2.0%", "mean of 13 processes", "10.9 s summed over them"];
    assert_eq!(tile(&mut browser, "Time stopped"), stopped);
    assert_eq!(tile(&mut browser, "Pauses")[..2], ["546", "sum of 13 processes"]);
    assert_eq!(tile(&mut browser, "Live heap")[1], "worst of 13 processes");
    assert!(browser.texts(".tile, .block > b").iter().all(|it| it.contains("13 processes")));
    assert!(browser.texts(".findings li")[0].contains("13 processes stood still for a mean of"));
}

#[test]
fn a_long_trace_has_dates_and_hours() {
    let dir = scratch();
    let mut browser = open(&dir, process(1, "shop", 12 * HOUR + SECOND, [(HOUR, SECOND)]));
    let ticks = browser.evaluate("charts[0].plot.axes[0]._values.filter((it) => it.length > 5)");
    assert_eq!(ticks, json!(["14:00\n2026-03-01", "00:00\n2026-03-02"]));
    assert!(browser.texts(".findings li")[0].contains("of 12 h"));
}

#[test]
fn the_heaps_limit_is_drawn_even_if_another_is_nearer() {
    let mut records =
        with(busy(1, "shop", 9, MS), "process", &json!({"heap_limit_bytes": 2_u64 << 30}));
    let memory = json!({
        "type": "memory", "pid": 1, "time_ns": SECOND, "rss_bytes": 900 << 20,
        "limit": "cgroup", "limit_bytes": 1 << 30, "limit_used_bytes": 900 << 20,
    });
    records.insert(2, memory.to_string());
    let dir = scratch();
    let mut browser = open(&dir, records);
    let keys = browser.texts(".key");
    assert!(
        keys.ends_with(&["Limit of its cgroup: 1 GiB".into(), "Limit of its heap: 2 GiB".into()]),
        "{keys:?}"
    );
    let dashed =
        "charts[1].lines().filter((it) => it.isDashed).map((it) => it.runs[0][0][1] / 2 ** 30)";
    assert_eq!(browser.evaluate(dashed), json!([1, 2]));
}

#[test]
fn a_cause_is_one_or_the_page_says_that_there_is_none() {
    let dir = scratch();
    let mut browser = open(&dir, busy(1, "shop", 3, MS));
    assert_eq!(browser.texts(".worst th"), ["Length", "Began", "Service", "What"]);
    assert_eq!(browser.texts(".worst p"), ["No cause of these was recorded."]);

    let why = json!({"explicit": true, "bottleneck": "cpu-throttled", "throttled_ns": 80 * MS});
    let mut browser = open(&dir, with(busy(1, "shop", 1, 90 * MS), "gc", &why));
    assert_eq!(
        browser.texts(".worst td:last-child"),
        ["the program asked for a collection\ncpu-throttled: 80.00 ms out of CPU quota"]
    );
}
