//! What the report shows: the worst services, a timeline of each, and the longest pauses of all.

mod stops;
mod stretch;
mod timeline;
mod worst;

use std::collections::BTreeMap;

use self::worst::Worst;
pub use self::{
    stops::Label,
    stretch::Stretch,
    timeline::{Course, Timeline},
    worst::LongStop,
};
use super::{
    bound::{Bound, Reached},
    by_runtime::ByRuntime,
    directory::Directory,
    group::{By, Group, Service},
    slots::Slots,
    summary,
};
use crate::record::{Record, Summary};

/// The report has this many of the worst services.
const MAX_SERVICES: usize = 100;
/// The points of one series. The more timelines there are, the fewer each keeps.
const MAX_POINTS: usize = 8192;
const MIN_POINTS: usize = 128;
const POINTS_FOR_ALL: usize = 1 << 16;

pub struct Report {
    by: By,
    /// The group of each runtime in each process that has not exited.
    groups: ByRuntime<Group>,
    timelines: BTreeMap<Group, Timeline>,
    max_points: usize,
    worst: Worst,
    /// The stretches in which nothing was traced.
    pub untraced: Slots<Stretch>,
    /// Worst first.
    summaries: Vec<Summary>,
    /// The number of summaries that were not among the worst.
    pub omitted: usize,
    reached: Reached,
}

impl Report {
    pub fn new(by: By) -> Self {
        Self {
            by,
            groups: ByRuntime::default(),
            timelines: BTreeMap::new(),
            max_points: MAX_POINTS,
            worst: Worst::default(),
            untraced: Slots::default(),
            summaries: Vec::new(),
            omitted: 0,
            reached: Reached::new(),
        }
    }

    pub fn record(&mut self, record: &Record, directory: &Directory) {
        if let Some((pid, comm, language)) = record.owner() {
            // The process may have gone on to run another service.
            if let Record::Process(_) = record {
                self.groups.remove(pid, language);
            }
            let new = || directory.owner(pid, comm, language).group(self.by);
            let group = self.groups.get_or_insert_with(pid, language, new);
            if let Record::Span(span) = record {
                self.worst.add(span, group, directory);
            }
        }
        for group in self.groups.concerned_by(record) {
            self.max_points =
                (POINTS_FOR_ALL / self.timelines.len().max(1)).clamp(MIN_POINTS, MAX_POINTS);
            if !self.timelines.contains_key(group) {
                self.reached.extend(make_room(&mut self.timelines));
            }
            self.timelines.entry(group.clone()).or_default().add(
                record,
                directory,
                self.max_points,
            );
        }
        match record {
            Record::Exit(usage) => self.groups.remove_process(usage.pid).for_each(drop),
            Record::Gap(gap) if let Some(time) = gap.time_not_recorded() => {
                let untraced = Stretch::of_one(time.start, time.end.saturating_sub(time.start));
                self.untraced.add(time.start, untraced, MAX_POINTS);
            }
            _ => {}
        }
    }

    /// The bounds that have cost the charts something.
    pub fn reached(&self) -> Reached {
        let timelines = self.sections().filter_map(|(_, timeline)| timeline?.stops.reached);
        self.reached.iter().copied().chain(timelines).collect()
    }

    pub fn add_summaries(&mut self, batch: &[Summary]) {
        self.summaries.extend_from_slice(batch);
        summary::rank(&mut self.summaries);
        self.omitted += self.summaries.len().saturating_sub(MAX_SERVICES);
        self.summaries.truncate(MAX_SERVICES);
    }

    /// Worst first.
    pub fn summaries(&self) -> &[Summary] {
        &self.summaries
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
        if self.max_points < 4 {
            return false;
        }
        self.max_points /= 2;
        self.untraced.thin_to(self.max_points);
        for timeline in self.timelines.values_mut() {
            timeline.thin_to(self.max_points);
        }
        true
    }

    fn group_of(&self, summary: &Summary) -> Group {
        Group::new(self.by, summary.pid.unwrap_or(0), &Service::of(summary), &summary.language)
    }
}

/// If there is no room for another timeline, drops the one that has lost the least time.
fn make_room(timelines: &mut BTreeMap<Group, Timeline>) -> Option<Bound> {
    if timelines.len() < Bound::Timelines.limit() {
        return None;
    }
    let (least, _) = timelines.iter().min_by_key(|(_, timeline)| timeline.stops.lost_ns)?;
    timelines.remove(&least.clone());
    Some(Bound::Timelines)
}
