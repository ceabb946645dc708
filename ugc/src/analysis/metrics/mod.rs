//! The totals behind the metrics, for each process or for each service.
//!
//! Prometheus sees only the change between two samples of a counter, so the counters of lost time
//! exist, at 0, from the attach on. Series end with their last process. But a process often dies
//! right after a long pause, or for want of memory, so then those counters stay for long enough to
//! be scraped.

mod long_stops;
mod member;
mod series;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

pub use self::{
    long_stops::LONG_STOPS,
    series::{BUCKETS, Histogram, Running, Series},
};
use self::{member::Member, series::LabelGroup};
use super::{
    bound::{Bound, Reached},
    by_runtime::ByRuntime,
    directory::Directory,
    group::By,
    sums::add,
};
use crate::{
    record::{Record, TracedProcess, Usage, WallClock},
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
                    self.leave(labels, usage);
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
        let TracedProcess { pid, ref comm, ref language, .. } = *process;
        let (labels, now_ns) = (labels_of(process, self.by), process.time_ns.unwrap_or(0));
        match self.labels.insert(pid, language, labels.clone()) {
            Some(earlier) if earlier == labels => return,
            // It has gone on to run another program.
            Some(earlier) => self.leave(earlier, &process.usage()),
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
        group.join(pid, Member::new(directory.owner(pid, comm, language), process));
    }

    fn leave(&mut self, labels: Labels, usage: &Usage) {
        let Some(group) = self.groups.get_mut(&labels) else { return };
        group.leave(usage);
        if group.series.running.is_some() {
            return;
        }
        if group.series.has_incident() {
            self.lingering.push_back((usage.time_ns.unwrap_or(0), labels));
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
