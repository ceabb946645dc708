//! What the full-screen view shows: processes ranked by their share of the last seconds in GC.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::Stylize,
    text::Line,
    widgets::{Row, Table},
};

use crate::{
    diagnostics,
    output::{
        summary::{Coverage, Durations},
        units,
    },
    record::{Collection, Record},
    text::{printable, word},
};

const SECOND: u64 = 1_000_000_000;
/// The share and the rate are those of this many seconds.
const WINDOW: u64 = 10;
/// The seconds that a sparkline can show.
const HISTORY: u64 = 120;
const COLUMNS: [(&str, u16); 7] =
    [("PID", 7), ("LANG", 12), ("COMM", 15), ("%GC", 6), ("GC/s", 7), ("P99", 8), ("WORST", 8)];

#[derive(Default)]
pub struct Board {
    processes: BTreeMap<(u32, Arc<str>), Activity>,
    lost: u64,
    now: u64,
}

#[derive(Default)]
struct Activity {
    comm: Arc<str>,
    since: u64,
    has_exited: bool,
    pauses: Durations,
    /// Each recent second that had a pause: its number, its count and its paused time.
    seconds: VecDeque<(u64, u64, Coverage)>,
}

impl Board {
    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Process(p) => {
                let activity = Activity {
                    comm: p.comm.clone(),
                    since: p.time_ns.unwrap_or(0),
                    ..Activity::default()
                };
                self.processes.insert((p.pid, p.language.clone()), activity);
            }
            Record::Gc(c) if c.pause => {
                self.processes.entry((c.pid, c.language.clone())).or_default().add(c)
            }
            Record::Lost(lost) => self.lost = self.lost.saturating_add(lost.count),
            Record::Exit(usage) => {
                let exited = self.processes.iter_mut().filter(|((pid, _), _)| *pid == usage.pid);
                exited.for_each(|(_, activity)| activity.has_exited = true);
            }
            _ => {}
        }
    }

    pub fn advance_to(&mut self, now: u64) {
        self.now = now;
        // A process that has exited stays for as long as it counts in the window.
        self.processes.retain(|_, activity| !activity.has_exited || activity.recent(now).1 > 0.0);
    }

    pub fn draw(&self, frame: &mut Frame, takes_keys: bool) {
        let now = self.now;
        let [head, body, foot] =
            Layout::vertical([Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)])
                .areas(frame.area());
        let quit = if takes_keys { "q quits" } else { "Ctrl-C goes to the command" };
        let title = format!(
            "ugc: {} traced, {} s, {} hits lost. %GC and GC/s cover {WINDOW} s. {quit}",
            self.processes.len(),
            now / SECOND,
            self.lost
        );
        frame.render_widget(Line::from(title), head);
        frame.render_widget(
            Line::from(
                printable(diagnostics::latest_held().unwrap_or_default().trim_end()).into_owned(),
            ),
            foot,
        );

        let used: u16 = COLUMNS.iter().map(|(_, width)| width + 1).sum();
        let spark_width = u64::from(body.width.saturating_sub(used)).min(HISTORY);
        let mut ranked: Vec<_> = self
            .processes
            .iter()
            .map(|(key, activity)| (activity.recent(now), key, activity))
            .collect();
        ranked.sort_by(|a, b| b.0.0.total_cmp(&a.0.0));
        let rows = ranked.into_iter().take(body.height.into()).map(
            |((share, rate), (pid, language), activity)| {
                let pauses = &activity.pauses;
                let [p99, worst] = [0.99, 1.0].map(|q| {
                    if pauses.count == 0 { "-".into() } else { units::time(pauses.quantile(q)) }
                });
                let names = [pid.to_string(), word(language).into(), word(&activity.comm).into()]
                    .map(Line::from);
                let figures = [units::percent(share), format!("{rate:.1}"), p99, worst]
                    .map(|text| Line::from(text).right_aligned());
                let history = if activity.has_exited {
                    "exited".into()
                } else {
                    activity.sparkline(now, spark_width)
                };
                Row::new(
                    names.into_iter().chain(figures).chain([Line::from(history).right_aligned()]),
                )
            },
        );
        let titles = COLUMNS.iter().enumerate().map(|(i, &(title, _))| {
            if i < 3 { Line::from(title) } else { Line::from(title).right_aligned() }
        });
        let widths = COLUMNS
            .map(|(_, width)| Constraint::Length(width))
            .into_iter()
            .chain([Constraint::Fill(1)]);
        let header =
            Row::new(titles.chain([Line::from("PAUSED EACH SECOND").right_aligned()])).reversed();
        frame.render_widget(Table::new(rows, widths).header(header), body);
    }
}

impl Activity {
    fn add(&mut self, pause: &Collection) {
        self.comm = pause.comm.clone();
        self.pauses.add(pause.duration_ns);
        let last = pause.end_ns() / SECOND;
        for second in (pause.start_ns / SECOND).max(last.saturating_sub(HISTORY))..=last {
            let position = self.seconds.partition_point(|(other, ..)| *other < second);
            if self.seconds.get(position).is_none_or(|(other, ..)| *other != second) {
                self.seconds.insert(position, (second, 0, Coverage::default()));
            }
            let (_, count, paused) = &mut self.seconds[position];
            *count += u64::from(second == last);
            paused.add(
                pause.start_ns.max(second * SECOND),
                pause.end_ns().min((second * SECOND).saturating_add(SECOND)),
                0,
            );
        }
        self.seconds.drain(..self.seconds.len().saturating_sub(HISTORY as usize));
    }

    /// The share of time in GC, and the pauses per second.
    fn recent(&self, now: u64) -> (f64, f64) {
        let first = (now / SECOND).saturating_sub(WINDOW);
        let length = now.saturating_sub((first * SECOND).max(self.since)).max(1) as f64;
        let recent = self.seconds.iter().filter(|(second, ..)| *second >= first);
        let (count, paused) =
            recent.fold((0, 0), |(count, paused), (_, n, time)| (count + n, paused + time.time()));
        ((paused as f64 / length).min(1.0), count as f64 * SECOND as f64 / length)
    }

    /// A bar for each second, scaled to the highest, with the latest on the right.
    fn sparkline(&self, now: u64, width: u64) -> String {
        const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let paused = |second| {
            self.seconds
                .iter()
                .find(|(other, ..)| *other == second)
                .map_or(0, |(.., time)| time.time())
        };
        let end = now / SECOND + 1;
        let times: Vec<u64> = (end.saturating_sub(width)..end).map(paused).collect();
        let highest = times.iter().copied().max().unwrap_or(0).max(1);
        times.iter().map(|time| BARS[(time * 8).div_ceil(highest) as usize]).collect()
    }
}
