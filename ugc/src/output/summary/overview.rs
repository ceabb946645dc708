//! A batch of summaries for people. It leads with the answer: for several, one table, and then the
//! findings. Every line but the titles is indented, so that a script can tell it from a row.

use super::{
    shared,
    text::{self, name},
};
use crate::{
    analysis::units::{per_minute, percent, size, time},
    output::grid::{self, known, paragraph},
    record::Summary,
    sys::text::word,
};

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
    let are_processes = batch.iter().any(|summary| summary.pid.is_some());
    let mut text = format!(
        "\nOverview of {} {}, worst first, {}\n\n{}\nFindings\n\n{}",
        batch.len(),
        if are_processes { "processes" } else { "services" },
        text::from_to(batch),
        table(batch, if are_processes { "PID" } else { "PROCS" }),
        findings(batch),
    );
    text.extend(batch.iter().filter(|_| !is_brief).map(|s| text::title(s) + &details(s)));
    text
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
    let mut legend = [legend, if has_resident { of_resident } else { "" }].concat();
    if batch.iter().any(|it| it.processes > Some(1)) {
        legend += &format!(" {}", text::OF_SEVERAL);
    }
    let table = grid::aligned(&grid::new(&head, batch.iter().map(row)), &[0, 1, head.len() - 1]);
    format!("{table}\n{}", paragraph("", &legend))
}

/// Each finding that is particular to a summary, and then one line for each that many share.
fn findings(batch: &[Summary]) -> String {
    let mut text = String::new();
    for summary in batch {
        let pid = summary.pid.map(|pid| format!(" ({pid})")).unwrap_or_default();
        let own = summary.findings.iter().filter(|finding| !shared::is_shared(finding));
        text.extend(own.map(|own| paragraph(&format!("{}{pid}: ", name(summary)), &own.text)));
    }
    text.extend(shared::findings(batch).iter().map(|finding| paragraph("", &finding.text)));
    text
}
