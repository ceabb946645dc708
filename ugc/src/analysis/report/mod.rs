//! What the report shows: the worst services, a timeline of each, and the longest pauses of all.

mod timeline;
mod worst;

use std::collections::HashMap;

use self::worst::Worst;
pub use self::{
    timeline::{Label, Timeline},
    worst::LongStop,
};
use super::{
    directory::{By, ByRuntime, Directory, Group, Service, runtimes_in},
    summary,
};
use crate::record::{Record, Summary};

/// The report has this many of the worst services.
const MAX_SERVICES: usize = 100;
/// Bounds memory: beyond this many timelines, a new one replaces that of the service which has lost
/// the least time.
const MAX_TIMELINES: usize = 512;
/// The points of one series. The more timelines there are, the fewer each keeps.
const MAX_POINTS: usize = 8192;
const MIN_POINTS: usize = 128;
const POINTS_FOR_ALL: usize = 1 << 16;

pub struct Report {
    by: By,
    /// The group of each runtime in each process that has not exited.
    groups: ByRuntime<Group>,
    timelines: HashMap<Group, Timeline>,
    max_points: usize,
    worst: Worst,
    /// Worst first.
    summaries: Vec<Summary>,
    /// The number of summaries that were not among the worst.
    pub omitted: usize,
}

impl Report {
    pub fn new(by: By) -> Self {
        Self {
            by,
            groups: ByRuntime::new(),
            timelines: HashMap::new(),
            max_points: MAX_POINTS,
            worst: Worst::default(),
            summaries: Vec::new(),
            omitted: 0,
        }
    }

    pub fn record(&mut self, record: &Record, directory: &Directory) {
        let Some(pid) = record.pid() else { return };
        if let Some((_, comm, language)) = record.owner() {
            let service = || directory.service(pid, comm);
            let key = (pid, language.clone());
            // The process may have gone on to run another service.
            if let Record::Process(_) = record {
                self.groups.remove(&key);
            }
            let group = self.groups.entry(key);
            let group = group.or_insert_with(|| Group::new(self.by, pid, service, language));
            self.worst.add(record, group, service);
            return add_to_timeline(&mut self.timelines, group, record);
        }
        for group in runtimes_in(&mut self.groups, pid) {
            add_to_timeline(&mut self.timelines, group, record);
        }
        if let Record::Exit(_) = record {
            self.groups.retain(|(other, _), _| *other != pid);
        }
    }

    pub fn add_summaries(&mut self, batch: &[Summary]) {
        self.summaries.extend_from_slice(batch);
        summary::rank(&mut self.summaries);
        self.omitted += self.summaries.len().saturating_sub(MAX_SERVICES);
        self.summaries.truncate(MAX_SERVICES);
    }

    /// Each summary with its timeline, worst first.
    pub fn sections(&self) -> impl Iterator<Item = (&Summary, Option<&Timeline>)> {
        self.summaries.iter().map(|summary| (summary, self.timelines.get(&self.group_of(summary))))
    }

    /// The longest pauses and stalls, each with the position of its section if it has one.
    pub fn worst(&self) -> impl Iterator<Item = (&LongStop, Option<usize>)> {
        self.worst.iter().map(|stop| {
            (stop, self.summaries.iter().position(|summary| self.group_of(summary) == stop.group))
        })
    }

    /// Thins every series to half as many points as it could have. Returns false if that is too few.
    pub fn halve_points(&mut self) -> bool {
        if self.max_points == 2 {
            return false;
        }
        self.max_points /= 2;
        for timeline in self.timelines.values_mut() {
            timeline.thin_to(self.max_points);
        }
        true
    }

    fn group_of(&self, summary: &Summary) -> Group {
        let service = || Service {
            name: summary.service.clone(),
            pod_namespace: summary.pod_namespace.clone(),
        };
        Group::new(self.by, summary.pid.unwrap_or(0), service, &summary.language)
    }
}

fn add_to_timeline(timelines: &mut HashMap<Group, Timeline>, group: &Group, record: &Record) {
    let limit = (POINTS_FOR_ALL / timelines.len().max(1)).clamp(MIN_POINTS, MAX_POINTS);
    if let Some(timeline) = timelines.get_mut(group) {
        return timeline.add(record, limit);
    }
    if timelines.len() >= MAX_TIMELINES
        && let Some((least, _)) = timelines.iter().min_by_key(|(_, timeline)| timeline.lost_ns())
    {
        timelines.remove(&least.clone());
    }
    timelines.entry(group.clone()).or_default().add(record, limit);
}
