//! The unit, the DaemonSet, the dashboard and the alerts' commands, with the real Prometheus.

mod incident;
mod shipped;

use std::fs;

use regex::{Captures, Regex};
use serde_json::Value;
use ugc_tests::{
    Child, Fields, address_of, attach, command, compile, namespace::Namespace, program, scratch,
    wait_until,
};

use crate::{
    PYTHON,
    host::python_in,
    prometheus::{Prometheus, contrib},
    python,
};

const LEAK: &str = "kept = [__import__('time').sleep(0.1) or b'x' * (1 << 20) for _ in range(600)]";

#[test]
fn each_query_of_the_dashboard_has_an_answer_from_the_daemon_sets_command() {
    let namespace = Namespace::create();
    let (mut leaking, _) = python_in(&namespace);
    leaking.send(LEAK);
    let mut stuck =
        Child::ready(&mut namespace.inside(&command!(PYTHON, program("long_pause.py"))));
    let script = "setInterval(() => { Array.from({ length: 1e5 }, () => ({})); gc() }, 200)";
    let node = command!("node", "--expose-gc", "--max-semi-space-size=1", "-e", script);
    let _node = Child::spawn(&mut namespace.inside(&node));
    let dir = scratch();
    let with_gap = command!(compile(&dir, "php_without_counters.c", &[]));
    let _with_gap = Child::ready(&mut namespace.inside(&with_gap));
    let mut tracer = Child::spawn(shipped::daemon_set(&namespace, &[]).arg("--listen=0"));
    let prometheus = Prometheus::scraping(&address_of(&mut tracer));
    prometheus.wait_for_value("sum(ugc_process_traced)", "4");
    stuck.send("600");

    let dashboard: Value = fs::read_to_string(contrib("dashboard.json")).unwrap().parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let variable = Regex::new(r"\$(instance|service|__rate_interval|__range)").unwrap();
    let value = |name: &Captures| if name[1].starts_with("__") { "1m" } else { ".*" };
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = variable.replace_all(target.text("expr"), value);
        let is_number = |series: &Value| series["value"][1].as_str().is_some_and(|n| n != "NaN");
        wait_until(&query, || prometheus.query(&query).filter(is_number));
    }
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    for query in variables.iter().filter_map(|v| v.text("query").strip_prefix("label_values(")) {
        let (series, label) = query.trim_end_matches(')').split_once(", ").unwrap();
        assert!(prometheus.query(series).unwrap()["metric"][label].is_string(), "{query}");
    }

    // A rule would never fire, and never fail, on a metric that ugc does not have.
    let rules = Vec::from_iter(prometheus.rules().iter().map(|rule| rule.text("query").to_owned()));
    for metric in Regex::new(r"ugc_\w+").unwrap().find_iter(&rules.join(" ")) {
        wait_until(metric.as_str(), || prometheus.query(metric.as_str()).filter(Value::is_object));
    }
}

#[test]
fn a_leak_fires_an_alert_and_its_steady_neighbour_does_not() {
    let (mut leaking, steady) = (python(), python());
    let mut tracer = attach(&leaking, &format!("--listen 0 {}", steady.pid()));
    // Each minute of the rules passes in a fifth of a second.
    let rules = fs::read_to_string(contrib("alerts.yml")).unwrap();
    let shorten = |minutes: &Captures| format!("{}ms", minutes[1].parse::<u32>().unwrap() * 200);
    let rules = Regex::new(r"\b(\d+)m\b").unwrap().replace_all(&rules, shorten);
    let prometheus = Prometheus::with_rules(&address_of(&mut tracer), &rules);
    prometheus.wait_for_value("count(ugc_resident_bytes)", "2");

    leaking.send(LEAK);
    prometheus.wait_for_alerts(&["MemoryLeak"], leaking.pid());
}
