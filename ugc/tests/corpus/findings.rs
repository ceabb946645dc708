//! No all-clear for a sick program, and no alarm for a healthy one.

use serde::Deserialize;

use crate::{
    Recording, answers,
    truth::{Label, Truth},
};

const ALL_CLEAR: &str = "nothing-wrong";

#[derive(Deserialize)]
struct Summary {
    collector_cpu_fraction: Option<f64>,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    name: String,
    alarm: bool,
    text: String,
    advice: Option<serde_json::Value>,
}

fn summaries(recording: &Recording) -> Vec<Summary> {
    let summaries = answers("summary", &["--replay", "-", "-S", "--by", "service"], recording);
    summaries.into_iter().map(|summary| serde_json::from_value(summary).unwrap()).collect()
}

fn faults(truth: &Truth, findings: &[&Finding]) -> Vec<String> {
    let label = truth.setup.label;
    let is_named = |finding: &Finding, names: &str| names.split('|').any(|it| it == finding.name);
    let is_false = |finding: &&&Finding| {
        let contradicts_label = if label == Label::Healthy {
            finding.alarm || finding.advice.is_some()
        } else {
            finding.name == ALL_CLEAR
        };
        let contradicts_host = finding.name == "cpu-contention" && !truth.setup.is_host_busy;
        contradicts_label
            || contradicts_host
            || truth.forbidden.iter().any(|names| is_named(finding, names))
    };
    let false_ones = findings.iter().filter(is_false);
    let mut faults = Vec::from_iter(false_ones.map(|it| format!("has {}: {}", it.name, it.text)));

    let implied = match label {
        Label::Sick => None,
        Label::Healthy => Some(ALL_CLEAR),
        Label::Unseen => Some("incomplete"),
    };
    let required = truth.required.iter().map(String::as_str).chain(implied);
    let lacking = required.filter(|names| !findings.iter().any(|it| is_named(it, names)));
    faults.extend(lacking.map(|names| format!("lacks {names}")));
    let alarms = String::from_iter(findings.iter().filter(|it| it.alarm).map(|it| &*it.text));
    let unsaid = truth.phrases.iter().filter(|phrase| !alarms.contains(*phrase));
    faults.extend(unsaid.map(|phrase| format!("does not say {phrase:?}: {alarms}")));
    let advised = findings.iter().filter(|it| it.advice.is_some() && it.name != "too-many-threads");
    if advised.count() > 1 {
        faults.push(format!("has two cures for the collector's work: {alarms}"));
    }
    if label == Label::Sick && !findings.iter().any(|finding| finding.alarm) {
        faults.push("has no alarm".to_owned());
    }
    faults
}

fn print_row(recording: &Recording, summaries: &[Summary]) {
    let verdicts = summaries.iter().map(|summary| {
        let share = summary.collector_cpu_fraction.map(|it| format!("{:.1}%", it * 100.0));
        let names = Vec::from_iter(summary.findings.iter().map(|finding| &*finding.name));
        format!("{:>5} GC, {}", share.as_deref().unwrap_or("-"), names.join(" "))
    });
    let Recording { name, truth, .. } = recording;
    println!("{name:34} log: {}  ugc: {}", truth.figures, Vec::from_iter(verdicts).join("; "));
}

#[test]
fn each_recording_gets_its_true_verdict() {
    let (mut misses, mut results) = (Vec::new(), Vec::new());
    for recording in <Recording>::all("recordings") {
        let summaries = summaries(&recording);
        print_row(&recording, &summaries);
        let findings = Vec::from_iter(summaries.iter().flat_map(|summary| &summary.findings));
        let faults = faults(&recording.truth, &findings);
        results.push((recording.truth.setup.label, faults.is_empty()));
        misses.extend(faults.iter().map(|fault| format!("{} {fault}", recording.name)));
    }
    for label in [Label::Sick, Label::Healthy, Label::Unseen] {
        let count = |is_right| results.iter().filter(|&&it| it == (label, is_right)).count();
        println!("{label:?}: {} of {} are right", count(true), count(true) + count(false));
    }
    assert!(misses.is_empty(), "\n{}", misses.join("\n"));
}
