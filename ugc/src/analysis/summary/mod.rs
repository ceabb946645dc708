//! Statistics for each process or service, in memory that does not grow with the length of the run.
//! They follow from the records alone, so a replay gives the same as the live run.
//!
//! A `Tally` follows one process, and closes into a `Period`. The periods of a service are merged,
//! and each then becomes a `Summary`. Summaries that are shown together make a batch.

mod config;
mod counts;
mod cpu;
mod heap;
mod kinds;
mod memory;
mod period;
mod settings;
mod tallies;
mod tally;
mod traced_again;
mod triggers;

use std::{cmp::Reverse, collections::BTreeMap, mem};

pub use self::{
    period::Period,
    settings::Settings,
    tallies::{MAX_EMPTY_INTERVALS, Tallies},
    tally::Tally,
};
use super::{
    directory::Directory,
    findings::Gaps,
    group::{By, Group},
};
use crate::record::{Record, Summary, WallClock};

/// Bounds memory: with this many processes or services in a batch, it is shown at once. A service's
/// totals are far larger than a summary, because they can still be added to.
const MAX_PROCESSES: usize = 4096;
const MAX_SERVICES: usize = 512;

/// The summaries of one interval or one trace, worst first.
pub type Batch = Vec<Summary>;

pub struct Summaries {
    tallies: Tallies,
    settings: Settings,
    clock: WallClock,
    /// Those that concern every process. One may become known only after a process has exited.
    gaps: Gaps,
    processes: Vec<Summary>,
    services: BTreeMap<Group, Period>,
    /// With intervals, the end of the one that the waiting summaries are of.
    batch_end: Option<u64>,
}

impl Summaries {
    pub fn new(settings: Settings) -> Self {
        Self {
            tallies: Tallies::new(settings.by, settings.interval_ns),
            settings,
            clock: WallClock::default(),
            gaps: Gaps::default(),
            processes: Vec::new(),
            services: BTreeMap::new(),
            batch_end: None,
        }
    }

    /// Returns the batches that `record` completes.
    pub fn record(&mut self, record: &Record, directory: &Directory) -> Vec<Batch> {
        if let Record::Start(start) = record {
            // The trace of one process ends soon after it, and may find a gap until then.
            self.settings.gathers |= !start.is_wide();
        }
        if self.settings.is_dated {
            self.clock.note(record);
        }
        // A live summary has the collections that the rows leave out.
        if self.settings.is_replay || !matches!(record, Record::Start(_)) {
            self.gaps.note_if_of_all(record);
        }
        let (periods, mut done) = (self.tallies.record(record, directory), Vec::new());
        let has_closed_any = !periods.is_empty();
        for period in periods {
            self.add(period, &mut done);
            let is_full =
                self.processes.len() >= MAX_PROCESSES || self.services.len() >= MAX_SERVICES;
            if is_full || !self.settings.gathers {
                self.close_batch(&mut done);
            }
        }
        if has_closed_any && self.batch_end.is_some_and(|end| self.tallies.have_passed(end)) {
            self.close_batch(&mut done);
        }
        done
    }

    fn add(&mut self, mut period: Period, done: &mut Vec<Batch>) {
        period.dates = self.clock.time_at(period.start).zip(self.clock.time_at(period.end));
        let end = self
            .settings
            .interval_ns
            .map(|interval| period.end.div_ceil(interval).saturating_mul(interval));
        if end != self.batch_end {
            self.close_batch(done);
        }
        self.batch_end = end;
        match self.settings.by {
            By::Process => self.processes.push(period.summary(self.settings)),
            By::Service => merge_by_service(&mut self.services, period),
        }
    }

    fn close_batch(&mut self, done: &mut Vec<Batch>) {
        let services = mem::take(&mut self.services).into_values();
        let mut batch = mem::take(&mut self.processes);
        batch.extend(services.map(|period| period.summary(self.settings)));
        batch.iter_mut().for_each(|summary| self.gaps.withhold_all_clear(&mut summary.findings));
        rank(&mut batch);
        if !batch.is_empty() {
            done.push(batch);
        }
    }

    /// The last batches, with the processes that had no `exit` record.
    pub fn finish(mut self) -> Vec<Batch> {
        let mut done = Vec::new();
        self.tallies.finish().for_each(|period| self.add(period, &mut done));
        self.close_batch(&mut done);
        done
    }
}

pub fn merge_by_service(services: &mut BTreeMap<Group, Period>, period: Period) {
    let group = period.owner.group(By::Service);
    match services.get_mut(&group) {
        Some(service) => service.merge(period),
        None => drop(services.insert(group, period)),
    }
}

/// Sorts first those that ran out of memory, then those with an alarm by its cost, and then by the
/// time lost.
pub fn rank(summaries: &mut [Summary]) {
    summaries.sort_by_key(|summary| {
        Reverse((
            summary.has_leading_finding(),
            summary.has_alarm(),
            summary.cost_ns(),
            summary.lost_ns(),
        ))
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        analysis::bound::Bound,
        record::{Heap, Pool, Span},
    };

    /// The findings of `count` pauses, each of which `change` has made different.
    fn findings(count: usize, change: fn(&mut Span, usize)) -> Vec<String> {
        let (mut tallies, directory) =
            (Tallies::new(By::Process, None), Directory::new(&[].into()));
        for number in 0..count {
            let mut pause = Span { pause: true, ..Span::default() };
            change(&mut pause, number);
            tallies.record(&Record::Span(pause), &directory);
        }
        let summary = tallies.finish().next().unwrap().summary(Settings::default());
        summary.findings.into_iter().map(|finding| finding.text).collect()
    }

    #[test]
    fn a_bound_that_is_reached_is_said() {
        let in_own_heap: fn(&mut Span, usize) = |pause, number| {
            pause.heap = Heap::OfThread(number as u32);
            (pause.facts.heap_before_bytes, pause.facts.heap_after_bytes) = (Some(2), Some(1));
        };
        let at_own_line = |pause: &mut Span, number| pause.facts.at = Some(format!("a:{number}"));
        let in_own_pool = |pause: &mut Span, number: usize| {
            let pool = serde_json::json!({
                "name": number.to_string(), "used_before_bytes": 2, "used_after_bytes": 1,
            });
            pause.facts.pools = vec![serde_json::from_value::<Pool>(pool).unwrap()];
        };
        for (bound, change) in [
            (Bound::Trends, in_own_heap),
            (Bound::Triggers, at_own_line),
            (Bound::Pools, in_own_pool),
        ] {
            assert_eq!(findings(bound.limit() - 1, change).len(), 1);
            let beyond = findings(bound.limit() + 1, change);
            assert_eq!(beyond[usize::from(!bound.may_hide_fault())..], [format!("{bound}.")]);
        }
    }
}
