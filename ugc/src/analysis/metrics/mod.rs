//! The totals behind the metrics, for each process or for each service.
//!
//! Prometheus sees only the change between two samples of a counter, so the counters of lost time
//! exist, at 0, from the attach on. Series end with their last process. But a process often dies
//! right after a long pause, or for want of memory, so then those counters stay for long enough to
//! be scraped.

mod long_stops;
mod series;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use self::series::LabelGroup;
pub use self::{
    long_stops::LONG_STOPS,
    series::{BUCKETS, Histogram, Running, Series},
};
use super::{
    bound::{Bound, Reached},
    by_runtime::ByRuntime,
    directory::Directory,
    group::By,
    sums::add,
};
use crate::{
    record::{Record, TracedProcess, WallClock},
    sys::text::printable,
};

/// How long the counters outlive their process: twice Prometheus's default scrape interval.
const LINGER_NS: u64 = 120_000_000_000;

/// Identifies a process or a service.
pub type Labels = Arc<[(&'static str, String)]>;

#[derive(Default)]
pub struct Totals {
    by: By,
    clock: WallClock,
    labels: ByRuntime<Labels>,
    groups: HashMap<Labels, LabelGroup>,
    /// The groups whose processes have all exited, oldest first, each with the time of the last exit.
    lingering: VecDeque<(u64, Labels)>,
    pub lost_hits: u64,
    pub untraced_processes: u64,
    pub reached: Reached,
}

impl Totals {
    pub fn new(by: By) -> Self {
        Self { by, ..Self::default() }
    }

    pub fn record(&mut self, record: &Record, directory: &Directory) {
        self.clock.note(record);
        match record {
            Record::Process(process) => {
                self.add_process(process, directory);
                self.add_to_groups(record);
            }
            Record::Lost(lost) => add(&mut self.lost_hits, lost.count),
            Record::Untraced(untraced) => self.untraced_processes = untraced.processes,
            Record::Exit(usage) => {
                self.add_to_groups(record);
                for labels in self.labels.remove_process(usage.pid) {
                    self.leave(labels, usage.pid, usage.time_ns.unwrap_or(0));
                }
            }
            _ => self.add_to_groups(record),
        }
    }

    fn add_to_groups(&mut self, record: &Record) {
        for labels in self.labels.concerned_by(record) {
            if let Some(group) = self.groups.get_mut(labels) {
                group.add(record, &mut self.reached);
            }
        }
    }

    fn add_process(&mut self, process: &TracedProcess, directory: &Directory) {
        let TracedProcess { pid, ref language, .. } = *process;
        let (labels, now_ns) = (labels_of(process, self.by), process.time_ns.unwrap_or(0));
        match self.labels.insert(pid, language, labels.clone()) {
            Some(earlier) if earlier == labels => return,
            // It has gone on to run another program.
            Some(earlier) => self.leave(earlier, pid, now_ns),
            None => {}
        }
        self.lingering.retain(|(_, exited)| *exited != labels);
        if self.by == By::Process {
            // An earlier process may have had the same PID and name.
            self.groups.remove(&labels);
        }
        let group = self
            .groups
            .entry(labels)
            .or_insert_with(|| LabelGroup::new(self.clock.time_at(now_ns)));
        group.join(pid, directory.meanings(language));
    }

    fn leave(&mut self, labels: Labels, pid: u32, now_ns: u64) {
        let Some(group) = self.groups.get_mut(&labels) else { return };
        group.leave(pid);
        if group.series.running.is_some() {
            return;
        }
        if group.series.has_incident() {
            self.lingering.push_back((now_ns, labels));
        } else {
            self.groups.remove(&labels);
        }
    }

    /// Updates the figures that are too slow to work out for each record, or that change with time.
    pub fn refresh(&mut self, now_ns: u64) {
        for group in self.groups.values_mut() {
            group.refresh(now_ns);
        }
        let due = self.lingering.partition_point(|(at, _)| now_ns.saturating_sub(*at) >= LINGER_NS);
        let excess = self.lingering.len().saturating_sub(Bound::ExitedSeries.limit());
        if excess > due {
            self.reached.insert(Bound::ExitedSeries);
        }
        for (_, labels) in self.lingering.drain(..due.max(excess)) {
            self.groups.remove(&labels);
        }
    }

    /// Whether it holds the counters of a process that ran out of memory, and has gone.
    pub fn has_news_of_death(&self) -> bool {
        let mut exited = self.lingering.iter().filter_map(|(_, labels)| self.groups.get(labels));
        exited.any(|group| group.series.oom_kills > 0 || group.series.exhaustions > 0)
    }

    pub fn series(&self) -> impl Iterator<Item = (&Labels, &Series)> {
        self.groups.iter().map(|(labels, group)| (labels, &group.series))
    }
}

fn labels_of(process: &TracedProcess, by: By) -> Labels {
    let pid = process.pid.to_string();
    let of_process = |value| Option::filter(value, |_| by == By::Process);
    let all: [(_, Option<&str>); 7] = [
        ("pid", of_process(Some(&*pid))),
        ("language", Some(&process.language)),
        ("comm", of_process(Some(&*process.comm))),
        ("container", of_process(process.container.as_deref())),
        ("service", Some(&process.service)),
        ("pod", of_process(process.pod.as_deref())),
        ("pod_namespace", process.pod_namespace.as_deref()),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, printable(value?).into()))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::record::Span;

    fn process(pid: u32, service: &str) -> Record {
        let process = json!({"pid": pid, "comm": "a", "language": "b", "service": service});
        Record::Process(from_value(process).unwrap())
    }

    /// A process that pauses once, and exits.
    fn short_life(pid: u32, service: &str, pause_ms: u64) -> [Record; 3] {
        let duration_ns = pause_ms * 1_000_000;
        let pause = Span { pid, language: "b".into(), pause: true, duration_ns, ..Span::default() };
        let exit = from_value(json!({"pid": pid})).unwrap();
        [process(pid, service), Record::Span(pause), Record::Exit(exit)]
    }

    fn totals(by: By, records: impl IntoIterator<Item = Record>) -> Totals {
        let (mut totals, directory) = (Totals::new(by), Directory::new(&[].into()));
        records.into_iter().for_each(|record| totals.record(&record, &directory));
        totals
    }

    /// Each service at `now_ns`, with its processes and its milliseconds stopped.
    fn services(totals: &mut Totals, now_ns: u64) -> Vec<String> {
        totals.refresh(now_ns);
        let mut all = Vec::from_iter(totals.series().map(|(labels, series)| {
            let processes = series.running.as_ref().map_or(0, |running| running.processes);
            format!("{} {processes} {}", labels.last().unwrap().1, series.stopped_ns / 1_000_000)
        }));
        all.sort();
        all
    }

    #[test]
    fn a_process_that_runs_another_program_leaves_the_series_of_the_first() {
        for by in [By::Process, By::Service] {
            let records = ["launcher", "shop", "shop"].map(|service| process(1, service));
            assert_eq!(services(&mut totals(by, records), 0), ["shop 1 0"]);
        }
    }

    #[test]
    fn series_outlive_a_process_only_after_a_long_pause_and_only_for_a_while() {
        let lives = [short_life(1, "a", 50), short_life(2, "b", 500), short_life(3, "c", 500)];
        let mut totals = totals(By::Service, lives.into_iter().flatten().chain([process(4, "c")]));
        assert_eq!(services(&mut totals, LINGER_NS - 1), ["b 0 500", "c 1 500"]);
        assert_eq!(services(&mut totals, LINGER_NS), ["c 1 500"]);
        assert!(totals.reached.is_empty());
    }

    #[test]
    fn series_that_must_go_early_are_reported() {
        let limit = Bound::ExitedSeries.limit();
        let lives = (0..=limit as u32).flat_map(|pid| short_life(pid, "a", 500));
        let mut totals = totals(By::Process, lives);
        assert_eq!(services(&mut totals, 0).len(), limit);
        assert_eq!(totals.reached, [Bound::ExitedSeries].into());
    }
}
