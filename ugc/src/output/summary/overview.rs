//! A batch of summaries for people. It leads with the answer: for several, one table, and then the
//! findings. Every line but the titles is indented, so that a script can tell it from a row.

use std::collections::{BTreeMap, HashMap};

use super::text;
use crate::{
    analysis::{
        findings::LEAK_UNTOLD,
        group::Service,
        units::{count, per_minute, percent, size, time},
    },
    output::grid::{self, known, paragraph},
    record::Summary,
    sys::text::word,
};

/// Names are shown up to this long in the table. Each summary's title has the whole.
const MAX_NAME_CHARACTERS: usize = 48;

/// `is_brief` leaves out each summary's tables.
pub fn render(batch: &[Summary], is_brief: bool) -> String {
    let details = |summary| if is_brief { String::new() } else { text::tables(summary) };
    if let [summary] = batch {
        let findings = summary.findings.iter().map(|finding| paragraph("", &finding.text));
        return format!(
            "{}\n{}{}",
            text::title(summary),
            String::from_iter(findings),
            details(summary)
        );
    }
    let start = batch.iter().map(|s| s.start_ns).min().unwrap_or(0);
    let end = batch.iter().map(|s| s.start_ns.saturating_add(s.elapsed_ns)).max().unwrap_or(0);
    let are_processes = batch.iter().any(|summary| summary.pid.is_some());
    let mut text = format!(
        "\nOverview of {} {}, worst first, {}\n\n{}\nFindings\n\n{}",
        batch.len(),
        if are_processes { "processes" } else { "services" },
        text::from_to(start, end),
        table(batch, if are_processes { "PID" } else { "PROCS" }),
        findings(batch),
    );
    text.extend(batch.iter().filter(|_| !is_brief).map(|s| text::title(s) + &details(s)));
    text
}

fn name(summary: &Summary) -> String {
    let name = Service::of(summary).full_name();
    word(&name).chars().take(MAX_NAME_CHARACTERS).collect()
}

fn table(batch: &[Summary], id_title: &str) -> String {
    let row = |s: &Summary| {
        let stalled = (s.thread_stalled_ns > 0).then_some(s.thread_stalled_ns);
        let (memory, rate) = match s.live_last_bytes {
            None if s.rss_first_bytes.is_some() => {
                (format!("rss {}", known(s.rss_bytes, size)), s.rss_bytes_per_second)
            }
            live => (known(live, size), s.live_bytes_per_second),
        };
        let alarms = s.findings.iter().filter(|finding| finding.alarm).map(|finding| finding.name);
        vec![
            name(s),
            word(&s.language).into(),
            s.processes.or(s.pid.map(u64::from)).unwrap_or(0).to_string(),
            s.all_pauses.as_ref().map_or(0, |pauses| pauses.count).to_string(),
            known(s.collector_cpu_fraction, percent),
            known(s.stopped_fraction, percent),
            known(s.all_pauses.as_ref().map(|pauses| pauses.p99_ns), time),
            known(s.longest_stop_ns(), time),
            known(stalled, time),
            memory,
            known(rate.map(|rate| rate as f64), per_minute),
            word(&Vec::from_iter(alarms).join(",")).into(),
        ]
    };
    let head = [
        "SERVICE", "LANG", id_title, "PAUSES", "%CPU", "%STOP", "P99", "WORST", "STALLED", "LIVE",
        "MiB/MIN", "ALARMS",
    ];
    let has_resident =
        batch.iter().any(|it| it.live_last_bytes.is_none() && it.rss_first_bytes.is_some());
    let legend = "%CPU is the collector's share of the CPU time. LIVE is the heap after major collections, and MiB/MIN its growth.";
    let of_resident = " Where that is not known they are of resident memory, marked rss.";
    let legend = [legend, if has_resident { of_resident } else { "" }].concat();
    let table = grid::aligned(&grid::new(&head, batch.iter().map(row)), &[0, 1, head.len() - 1]);
    format!("{table}\n{}", paragraph("", &legend))
}

/// Each finding that is particular to a summary, and then one line for each that many share.
fn findings(batch: &[Summary]) -> String {
    const SHARED: [&str; 3] = ["incomplete", "nothing-wrong", "too-little-data"];
    let mut text = String::new();
    for summary in batch {
        let pid = summary.pid.map(|pid| format!(" ({pid})")).unwrap_or_default();
        let own = summary.findings.iter().filter(|finding| !SHARED.contains(&finding.name));
        text.extend(own.map(|own| paragraph(&format!("{}{pid}: ", name(summary)), &own.text)));
    }
    let mut sizes = HashMap::<String, u64>::new();
    batch.iter().for_each(|summary| *sizes.entry(name(summary)).or_default() += 1);
    let list = |summaries: Vec<&Summary>| {
        let mut names = Vec::from_iter(summaries.into_iter().map(name));
        names.sort();
        let listed = names.chunk_by(String::eq).map(|same| {
            let (name, some) = (&same[0], same.len() as u64);
            match sizes[name] {
                1 => name.clone(),
                all if all == some => format!("{name} ({})", count(all, "process")),
                all => format!("{some} of the {all} processes of {name}"),
            }
        });
        Vec::from_iter(listed).join(", ")
    };
    let mut gaps = BTreeMap::<&str, Vec<&Summary>>::new();
    for summary in batch {
        for gap in summary.findings.iter().filter(|finding| finding.name == "incomplete") {
            gaps.entry(&gap.text).or_default().push(summary);
        }
    }
    for (gap, concerned) in gaps {
        let whose =
            if concerned.len() == batch.len() { String::new() } else { list(concerned) + ": " };
        text += &paragraph(&whose, gap);
    }
    for (finding, caveat, verdict) in [
        ("nothing-wrong", "", "Nothing is wrong with the collector's CPU time or its pauses in"),
        ("nothing-wrong", LEAK_UNTOLD, "It takes a longer trace to rule out a leak in"),
        ("too-little-data", "", "Too little was seen to judge"),
    ] {
        let has_it = |summary: &&Summary| {
            summary.findings.iter().any(|it| it.name == finding && it.text.contains(caveat))
        };
        let alike = Vec::from_iter(batch.iter().filter(has_it));
        if !alike.is_empty() {
            text += &paragraph("", &format!("{verdict} {}.", list(alike)));
        }
    }
    text
}
