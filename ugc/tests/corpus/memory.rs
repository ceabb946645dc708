//! Each leak is found, at its rate and with its time left, and nothing else is taken for one.

use serde_json::Value;

use crate::{Recording, answers, memory_truth::MemoryTruth};

const MIB: f64 = (1 << 20) as f64;
const POSSIBLE: &str = "possible-leak";
/// The shares of a process's remaining life after which its time left is asked for.
const MOMENTS: [f64; 3] = [0.35, 0.55, 0.75];

fn summary(recording: &Recording<MemoryTruth>, until: Option<f64>) -> Value {
    let until = until.map(|seconds| format!("--until={seconds}"));
    let arguments = Vec::from_iter(["--replay", "-", "-S"].into_iter().chain(until.as_deref()));
    answers("summary", &arguments, recording).remove(0)
}

fn names(summary: &Value) -> Vec<&str> {
    summary["findings"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

fn is_of_growth(name: &&str) -> bool {
    name.ends_with("-growth")
}

fn faults(recording: &Recording<MemoryTruth>) -> Vec<String> {
    let MemoryTruth::Verdict { finding, live_bytes, bytes_per_second } = &recording.truth else {
        return Vec::new();
    };
    let (whole, mut faults) = (summary(recording, None), Vec::new());
    let mut said = names(&whole);
    println!("{:28} {}", recording.name, said.join(" "));
    said.retain(|name| is_of_growth(name) || [POSSIBLE, "nothing-wrong"].contains(name));
    if said != [finding] {
        faults.push(format!("has {said:?}, not {finding}: {}", whole["findings"][0]["text"]));
    }
    let figure = |name: &str| whole[name].as_f64().unwrap_or(0.0);
    if let Some(truth) = bytes_per_second.map(|it| it as f64).filter(|_| finding == "heap-growth") {
        let (rate, live) = (figure("live_bytes_per_second"), figure("live_last_bytes"));
        // ZGC leaves a page alone until a quarter of it is garbage.
        let highest = if recording.name.starts_with("zgc/") { 4.0 / 3.0 } else { 1.2 };
        if !(0.8..highest).contains(&(rate / truth))
            || (live / live_bytes[1] as f64 - 1.0).abs() > 0.25
        {
            let [rate, truth, live, after] =
                [rate, truth, live, live_bytes[1] as f64].map(|it| it / MIB);
            faults.push(format!(
                "has {live:.0} MiB at {rate:.2} a second, not {after:.0} at {truth:.2}"
            ));
        }
    }
    if recording.name.ends_with("/healthy") {
        let seconds = (10..(figure("elapsed_ns") / 1e9) as u32).step_by(5).map(f64::from);
        let has_alarm =
            |&until: &f64| names(&summary(recording, Some(until))).iter().any(is_of_growth);
        faults.extend(seconds.filter(has_alarm).map(|until| format!("leaks after {until} s")));
    }
    faults
}

#[test]
fn each_gets_its_true_verdict() {
    let of = |it: &Recording<_>| {
        Vec::from_iter(faults(it).iter().map(|fault| format!("{} {fault}", it.name)))
    };
    let faults = Vec::from_iter(Recording::all("memory").iter().flat_map(of));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// What may be said of the leak that has killed a program.
fn leaks_of(name: &str) -> &'static [&'static str] {
    match name.split_once('/').unwrap() {
        ("python", _) => &["resident-growth"],
        ("zgc", run) if run.starts_with("cgroup") => &["native-growth"],
        // It may be killed before it has ever marked.
        ("g1", run) if run.starts_with("cgroup") => &["heap-growth", POSSIBLE],
        _ => &["heap-growth"],
    }
}

#[test]
fn a_death_leads_its_summary_and_came_in_the_time_that_was_left() {
    let (mut hits, mut misses, mut silent, mut widths) = (0, 0, 0, Vec::new());
    for recording in Recording::all("memory") {
        let MemoryTruth::Death { limit, cause, seconds } = &recording.truth else { continue };
        let whole = summary(&recording, None);
        let (said, leaks) = (names(&whole), leaks_of(&recording.name));
        let found = Vec::from_iter(said.iter().filter(|it| is_of_growth(it) || **it == POSSIBLE));
        let is_right = said[0] == cause && matches!(found[..], [it] if leaks.contains(it));
        assert!(is_right, "{} has {said:?}", recording.name);
        for until in (20..*seconds as u32).step_by(2) {
            let summary = summary(&recording, Some(until.into()));
            let is_false =
                |it: &&str| *it == "nothing-wrong" || (is_of_growth(it) && !leaks.contains(it));
            assert!(!names(&summary).iter().any(is_false), "{} at {until} s", recording.name);
        }
        let mut row = format!("{:28}", recording.name);
        for until in MOMENTS.map(|share| share * seconds) {
            let (summary, left) = (summary(&recording, Some(until)), seconds - until);
            let range = &summary["seconds_to_limit_range"];
            let Some((low, high)) = range[0].as_f64().zip(range[1].as_f64()) else {
                silent += 1;
                row += &format!("{:>28}", names(&summary)[0]);
                continue;
            };
            let is_hit = (low..=high).contains(&left) && summary["limit"] == **limit;
            *(if is_hit { &mut hits } else { &mut misses }) += 1;
            widths.push((high - low) / left);
            row += &format!(
                "{left:10.0} in {low:3} to {high:3} {:4}",
                if is_hit { "" } else { "miss" }
            );
        }
        println!("{row}");
    }
    widths.sort_by(f64::total_cmp);
    let width = widths[widths.len() / 2];
    println!(
        "{hits} hits, {misses} misses, {silent} without a time; the median width is {width:.2}"
    );
    assert!(misses * 9 <= hits && silent * 4 <= hits && width < 1.0);
}
