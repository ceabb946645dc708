//! From an alert to its cause, by the command that it gives.

use std::{env, iter, path::Path};

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Cgroup, Child, Fields, address_of, command,
    namespace::{Namespace, child_of},
    program, run,
    servers::{Host, free_port, get},
    signal, ugc, wait_until,
};

use super::shipped;
use crate::{PYTHON, obedient, prometheus::Prometheus};

/// A shell or ugc could take this for more than a name.
const SERVICE: &str = "-bob's $(echo shop); `echo 2`";

/// Runs the command of `alert` as its reader would: in a shell, and in another time zone.
fn follow(alert: &Value, namespace: &Namespace) -> String {
    let binary = ugc("");
    let folder = Path::new(binary.get_program()).parent().unwrap().display();
    let mut shell = command!("sh", "-c", alert["annotations"].text("command"));
    shell.env("PATH", format!("{folder}:{}", env::var("PATH").unwrap())).env("TZ", "JST-9");
    run(&mut namespace.inside(&shell))
}

#[test]
fn the_command_of_an_alert_names_the_throttling_after_ugc_has_restarted() {
    let quota = Cgroup::limited_to(1_000, 100_000);
    let host = Host::create();
    let server = host.start("catalog", |port, _| {
        let mut node =
            command!("node", "--expose-gc", program("fleet/catalog.js"), port.to_string());
        node.env("OTEL_SERVICE_NAME", SERVICE);
        node
    });
    server.wait_until_ready(0);
    let _neighbour = Child::ready(&mut host.namespace.inside(&obedient(PYTHON)));
    let address = format!("127.0.0.1:{}", free_port());
    let start = || Child::spawn(shipped::unit(&host.namespace).args(["--listen", &address]));
    let (mut first, prometheus) = (start(), Prometheus::scraping(&address));
    prometheus.wait_for_value("sum(ugc_process_traced)", "2");

    quota.add(server.pids()[0]);
    let collect = || get(&server.address, "/collect")?.parse::<u64>().ok();
    wait_until("the server has timed a pause of 2 s", || collect().filter(|&ms| ms > 2000));
    // The row of a stall has no reason.
    let mut rows = iter::repeat_with(|| first.wait_for("bottleneck=cpu-throttled"));
    let row = rows.find(|row| row.contains(" reason=")).unwrap();
    assert!(row.contains(" service=-bob's"), "{row}");
    // The second alert is still waiting to see whether the alarm lasts.
    let alerts = || {
        let all = prometheus.alerts();
        let find = |name, label, value| {
            let is_it =
                |it: &&Value| it["labels"]["alertname"] == name && it["labels"][label] == value;
            all.iter().find(is_it).cloned()
        };
        Some([find("LongGcPauses", "over", "1")?, find("GcAlarm", "name", "cpu-throttled")?])
    };
    let before = wait_until("there are alerts", alerts);
    assert_eq!(before[0]["state"], "firing");

    signal(child_of(first.pid()), Signal::SIGTERM);
    first.finish().succeeded();
    prometheus.wait_for_value("up", "0");
    let _second = start();
    prometheus.wait_for_value("sum(ugc_process_traced)", "2");
    for alert in before.iter().chain(&alerts().unwrap()) {
        let answer = follow(alert, &host.namespace);
        assert!(answer.contains("throttled by its cgroup's CPU quota"), "{alert}: {answer}");
        assert!(answer.contains(SERVICE) && !answer.contains("obey.py"), "{alert}: {answer}");
    }
}

#[test]
fn the_command_of_each_alert_runs() {
    let namespace = Namespace::create();
    let _python =
        Child::ready(&mut namespace.inside(obedient(PYTHON).env("OTEL_SERVICE_NAME", SERVICE)));
    let mut tracer = Child::spawn(shipped::daemon_set(&namespace, &[]).arg("--listen=0"));
    let mut file = shipped::yaml("alerts.yml");
    let rules = file["groups"][0]["rules"].as_array_mut().unwrap();
    let count = rules.len();
    rules.iter_mut().for_each(|rule| rule["expr"] = "ugc_process_traced".into());
    let prometheus = Prometheus::with_rules(&address_of(&mut tracer), &file.to_string());
    let alerts = wait_until("each rule has an alert", || {
        Some(prometheus.alerts()).filter(|alerts| alerts.len() == count)
    });
    for alert in alerts {
        let answer = follow(&alert, &namespace);
        let is_of_journal = alert["labels"]["alertname"] == "GcNotTraced";
        assert!(is_of_journal || answer.contains(SERVICE), "{alert}: {answer}");
    }
}
