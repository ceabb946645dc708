//! The shipped alert rules, in the real Prometheus, which scrapes the real ugc.

use std::{
    fs,
    path::{Path, PathBuf},
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use ugc_tests::{
    Child, Fields, address_of, attach, command, run, scratch,
    servers::{free_port, get},
    wait_until,
};

use crate::{
    metrics::{pause, pausing_python, wait_until_untraced},
    python,
};

pub struct Prometheus {
    _server: Child,
    web: String,
    _dir: TempDir,
}

impl Prometheus {
    pub fn scraping(address: &str) -> Self {
        Self::with_rules(address, &fs::read_to_string(contrib("alerts.yml")).unwrap())
    }

    pub fn with_rules(address: &str, rules: &str) -> Self {
        let dir = scratch();
        fs::write(dir.path().join("alerts.yml"), rules).unwrap();
        let config = json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "200ms"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "ugc", "static_configs": [{"targets": [address]}]}],
        });
        fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
        let web = format!("127.0.0.1:{}", free_port());
        let mut server = command!("prometheus", "--web.listen-address", &web);
        server.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        Self { _server: Child::spawn(server.current_dir(&dir)), web, _dir: dir }
    }

    fn ask(&self, path: &str) -> Option<Value> {
        let mut answer: Value = serde_json::from_str(&get(&self.web, path)?).ok()?;
        Some(answer["data"].take())
    }

    /// The first series of an instant query, or null.
    pub fn query(&self, query: &str) -> Option<Value> {
        let query = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        Some(self.ask(&format!("/api/v1/query?query={query}"))?["result"][0].clone())
    }

    /// Each rule, once all have been evaluated anew.
    pub fn rules(&self) -> Vec<Value> {
        let group = || Some(self.ask("/api/v1/rules")?["groups"][0].take());
        let mut last = wait_until("Prometheus is up", group);
        // The first evaluation to end may have begun before this call.
        for _ in 0..2 {
            let is_later = |next: &Value| next["lastEvaluation"] != last["lastEvaluation"];
            last = wait_until("the rules are evaluated", || group().filter(is_later));
        }
        let rules: Vec<Value> = serde_json::from_value(last["rules"].take()).unwrap();
        assert!(rules.iter().all(|rule| rule["health"] == "ok"), "{rules:?}");
        rules
    }

    pub fn wait_for_value(&self, query: &str, value: &str) -> Value {
        wait_until(query, || self.query(query).filter(|series| series["value"][1] == value))
    }

    /// Each alert that is pending or firing.
    pub fn alerts(&self) -> Vec<Value> {
        let rules = self.rules();
        rules.iter().filter_map(|rule| rule["alerts"].as_array()).flatten().cloned().collect()
    }

    pub fn wait_for_alerts(&self, names: &[&str], pid: u32) {
        let expected = Vec::from_iter(names.iter().map(|name| format!("{name} for \"{pid}\"")));
        let describe = |alert: &Value| {
            format!("{} for {}", alert["labels"].text("alertname"), alert["labels"]["pid"])
        };
        wait_until(&format!("{expected:?}"), || {
            let alerts = self.alerts();
            let firing = alerts.iter().filter(|alert| alert["state"] == "firing");
            let mut firing = Vec::from_iter(firing.map(describe));
            firing.sort();
            (firing == expected).then_some(())
        });
    }
}

pub fn contrib(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../contrib").join(name)
}

#[test]
fn one_long_pause_in_a_quiet_process_fires_an_alert() {
    let mut target = pausing_python();
    let mut tracer = attach(&target, "--listen 0");
    let prometheus = Prometheus::scraping(&address_of(&mut tracer));
    prometheus.wait_for_value("ugc_process_traced", "1");
    assert_eq!(prometheus.alerts(), [] as [Value; 0]);

    pause(&mut target, 2.0);
    prometheus.wait_for_alerts(&["LongGcPauses"], target.pid());
}

#[test]
fn a_pause_fires_an_alert_while_it_lasts() {
    let mut target = pausing_python();
    let mut tracer = attach(&target, "--listen 0");
    let prometheus = Prometheus::scraping(&address_of(&mut tracer));
    target.send("600");
    prometheus.wait_for_alerts(&["GcPauseOngoing", "LongGcPauses"], target.pid());
}

#[test]
fn a_process_that_died_in_its_pause_before_its_first_scrape_fires_an_alert() {
    let (mut target, survivor) = (pausing_python(), python());
    let mut tracer = attach(&target, &format!("--listen 0 {}", survivor.pid()));
    let (address, pid) = (address_of(&mut tracer), target.pid());
    target.send("600");
    tracer.wait_for_stderr("has been in a pause");
    target.end_with(Signal::SIGKILL);
    wait_until_untraced(&address, pid);

    Prometheus::scraping(&address).wait_for_alerts(&["LongGcPauses"], pid);
}

#[test]
fn the_rules_pass_their_own_tests() {
    run(&mut command!("promtool", "check", "rules", contrib("alerts.yml")));
    run(&mut command!("promtool", "test", "rules", contrib("alerts.test.yml")));
}
