//! The table of the full-screen view. A narrow terminal gets fewer columns.

use ratatui::{
    layout::Constraint,
    style::Stylize,
    text::Line,
    widgets::{Row, Table},
};

use crate::{
    analysis::{
        group::{By, Subject},
        memory::{Growth, Source},
        top::{Entry, HISTORY},
        units,
    },
    output::grid::known,
    record::ExitCause,
    sys::text::word,
};

/// Each column's title, and the least and the most that it is wide. Figures have a fixed width, so
/// that they do not move about.
const COLUMNS: [(&str, usize, usize); 15] = [
    ("PID", 7, 7),
    ("LANG", 4, 12),
    ("COMM", 4, 15),
    ("SERVICE", 7, 24),
    ("%GC", 6, 6),
    ("GC/s", 7, 7),
    ("P99", 8, 8),
    ("WORST", 8, 8),
    ("%STOP", 6, 6),
    ("STALLED", 7, 8),
    ("LIVE", 9, 13),
    ("OUTSIDE", 9, 9),
    ("MiB/MIN", 7, 7),
    ("LIMIT", 9, 9),
    ("LEFT", 4, 16),
];
const NAME_COLUMNS: usize = 4;
/// The columns that a narrow terminal loses, in this order, until the sparkline has room for
/// [`MIN_BARS`] bars.
const DISPENSABLE: [&str; 7] = ["COMM", "OUTSIDE", "%GC", "GC/s", "P99", "LIMIT", "LANG"];
/// The same, while no process is running out of memory.
const DISPENSABLE_IF_CALM: [&str; 8] =
    ["COMM", "OUTSIDE", "LIMIT", "LEFT", "%GC", "GC/s", "P99", "LANG"];
const MIN_BARS: usize = 5;

pub fn table(entries: &[Entry], by: By, width: u16, now: u64) -> Table<'static> {
    let cells: Vec<_> = entries.iter().map(|entry| cells(entry, now)).collect();
    let width_of = |column: usize| {
        let (_, least, most) = COLUMNS[column];
        cells.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).clamp(least, most)
    };
    let room_for_bars = |shown: &[usize]| {
        usize::from(width).saturating_sub(shown.iter().map(|&column| width_of(column) + 1).sum())
    };
    let mut shown = Vec::from_iter(0..COLUMNS.len());
    let is_calm = cells.iter().all(|[.., left]| left == "-");
    for &title in if is_calm { &DISPENSABLE_IF_CALM[..] } else { &DISPENSABLE } {
        if room_for_bars(&shown) < MIN_BARS || (title, by) == ("COMM", By::Service) {
            shown.retain(|&column| COLUMNS[column].0 != title);
        }
    }
    let bars = (room_for_bars(&shown) as u64).min(HISTORY);

    let row = |cells: &[String], last: String| {
        let lines = shown.iter().map(|&column| match column < NAME_COLUMNS {
            true => Line::from(cells[column].clone()),
            false => Line::from(cells[column].clone()).right_aligned(),
        });
        Row::new(lines.chain([Line::from(last).right_aligned()]))
    };
    let rows = entries.iter().zip(&cells).map(|(entry, cells)| match entry.running() {
        0 => row(cells, "exited".into()),
        _ => row(cells, sparkline(&entry.stopped_each_second(now, bars))),
    });
    let mut titles = COLUMNS.map(|(title, ..)| title.to_owned());
    if by == By::Service {
        titles[0] = "PROCS".into();
    }
    let of_bars =
        ["STOPPED EACH SECOND", "STOPS"].into_iter().find(|title| title.len() as u64 <= bars);
    let widths = shown.iter().map(|&column| Constraint::Length(width_of(column) as u16));
    Table::new(rows, widths.chain([Constraint::Fill(1)]))
        .header(row(&titles, of_bars.unwrap_or_default().into()).reversed())
}

/// A bar for each of `times`, scaled to the highest.
fn sparkline(times: &[u64]) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = times.iter().copied().max().unwrap_or(0).max(1);
    times.iter().map(|time| BARS[(time * 8).div_ceil(highest) as usize]).collect()
}

fn cells(entry: &Entry, now: u64) -> [String; COLUMNS.len()] {
    let Entry { group, owner, recent, .. } = entry;
    let [p99, worst] =
        [0.99, 1.0].map(|q| known(entry.pauses.map(|pauses| pauses.quantile(q)), units::time));
    // Mark assists are a sum, which names no thread.
    let stalled = match recent.stalled_threads {
        Some(0) if recent.stalled_share == 0.0 => "-".into(),
        Some(0) | None => units::percent(recent.stalled_share),
        Some(threads) => format!("{threads}x{:.0}%", recent.stalled_share / threads as f64 * 100.0),
    };
    let outlook = entry.outlook(now);
    let main = outlook.live_heap().or(outlook.part(Source::Resident));
    let live = |growth: Growth| match growth.source {
        Source::Resident => format!("rss {}", units::size(growth.last.bytes)),
        _ => units::size(growth.last.bytes),
    };
    let leak_rate = outlook.leak_bytes_per_second();
    let left = match entry.ran_out() {
        Some(ExitCause::OomKilled) => "OOM-killed".into(),
        Some(_) => "exhausted".into(),
        None => known(outlook.seconds_left().filter(|_| entry.running() > 0), units::time_range),
    };
    [
        match group.subject {
            Subject::Process(pid) => pid.to_string(),
            Subject::Service(_) => entry.running().to_string(),
        },
        word(&group.language).into(),
        word(&owner.comm).into(),
        word(&owner.service.full_name()).into(),
        units::percent(recent.gc_share),
        format!("{:.1}", recent.pauses_per_second),
        p99,
        worst,
        units::percent(recent.stopped_share),
        stalled,
        known(main, live),
        known(outlook.part(Source::Outside), |outside| units::size(outside.last.bytes)),
        known(leak_rate.or(main.and_then(|it| it.bytes_per_second)), units::per_minute),
        known(outlook.forecast, |forecast| units::size(forecast.limit_bytes)),
        left,
    ]
}
