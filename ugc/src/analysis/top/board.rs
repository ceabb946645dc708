//! Keeps the activity of each process, and ranks the processes or their services.

use std::collections::{BTreeMap, BTreeSet};

use super::activity::{Activity, Recent, SECOND};
use crate::{
    analysis::{
        bound::Reached,
        by_runtime::ByRuntime,
        directory::{Directory, Owner},
        durations::Durations,
        group::{By, Group},
        memory::Outlook,
        sums::add,
    },
    record::{ExitCause, Record, TracedProcess},
};

#[derive(Default)]
pub struct Board {
    pub by: By,
    processes: ByRuntime<Member>,
    /// The pauses are kept by group, so that a service's figures survive the exit of a worker.
    pauses: BTreeMap<Group, Durations>,
    pub lost: u64,
    pub untraced: u64,
    pub now: u64,
    pub reached: Reached,
}

struct Member {
    group: Group,
    owner: Owner,
    activity: Activity,
}

impl Member {
    fn new(owner: Owner, by: By, since: u64) -> Self {
        Self { group: owner.group(by), activity: Activity::new(since, owner.meanings), owner }
    }
}

/// One process, or one service.
pub struct Entry<'a> {
    pub group: &'a Group,
    /// The first of its processes.
    pub owner: &'a Owner,
    activities: Vec<&'a Activity>,
    pub pauses: Option<&'a Durations>,
    pub recent: Recent,
}

impl Board {
    pub fn new(by: By) -> Self {
        Self { by, ..Self::default() }
    }

    pub fn record(&mut self, record: &Record, directory: &Directory) {
        match record {
            Record::Process(process) => self.announce(process, directory),
            Record::Span(span) | Record::Totals(span) => {
                let unannounced = || {
                    Member::new(directory.owner(span.pid, &span.comm, &span.language), self.by, 0)
                };
                let member =
                    self.processes.get_or_insert_with(span.pid, &span.language, unannounced);
                member.owner.comm = span.comm.clone();
                if span.is_pause() {
                    self.pauses.entry(member.group.clone()).or_default().add_span(span);
                }
            }
            Record::Lost(lost) => add(&mut self.lost, lost.count),
            Record::Untraced(untraced) => self.untraced = untraced.processes,
            _ => {}
        }
        for Member { activity, .. } in self.processes.concerned_by(record) {
            activity.add(record);
            self.reached.extend(activity.memory.reached);
        }
    }

    fn announce(&mut self, process: &TracedProcess, directory: &Directory) {
        let TracedProcess { pid, ref comm, ref language, time_ns, .. } = *process;
        let mut new =
            Member::new(directory.owner(pid, comm, language), self.by, time_ns.unwrap_or(0));
        let earlier = self.processes.remove(pid, language);
        match earlier.filter(|it| !it.activity.has_exited && it.group == new.group) {
            // It has gone on to run another program, and stays in the same row.
            Some(earlier) => new.activity = earlier.activity,
            // An earlier process may have had the same PID.
            None if self.by == By::Process => drop(self.pauses.remove(&new.group)),
            None => {}
        }
        self.processes.insert(pid, language, new);
    }

    pub fn advance_to(&mut self, now: u64) {
        self.now = now;
        let before = self.traced();
        self.processes.retain(|Member { activity, .. }| {
            activity.advance_to(now);
            !activity.is_over(now)
        });
        if self.traced() < before {
            let present = BTreeSet::from_iter(self.processes.values().map(|member| &member.group));
            self.pauses.retain(|group, _| present.contains(group));
        }
    }

    /// The number of runtimes that are traced, or were until lately.
    pub fn traced(&self) -> usize {
        self.processes.values().count()
    }

    /// The PID and name of each process that is in a pause now, and how long that has lasted.
    pub fn current_pauses(&self) -> impl Iterator<Item = (u32, &str, u64)> {
        self.processes.values().filter_map(|Member { owner, activity, .. }| {
            Some((owner.pid, &*owner.comm, activity.lost.current_pause_ns(self.now)?))
        })
    }

    pub fn ranked(&self, limit: usize) -> Vec<Entry<'_>> {
        let mut groups: BTreeMap<&Group, (&Member, Vec<&Activity>)> = BTreeMap::new();
        for member in self.processes.values() {
            groups.entry(&member.group).or_insert((member, Vec::new())).1.push(&member.activity);
        }
        let entries = groups.into_iter().map(|(group, (first, activities))| Entry {
            group,
            owner: &first.owner,
            pauses: self.pauses.get(group),
            recent: Recent::of(&activities, self.now),
            activities,
        });
        let mut ranked: Vec<_> = entries.collect();
        ranked.sort_by(|a, b| {
            (b.ran_out().is_some().cmp(&a.ran_out().is_some()))
                .then(b.recent.stopped_share.total_cmp(&a.recent.stopped_share))
                .then(b.recent.stalled_share.total_cmp(&a.recent.stalled_share))
        });
        ranked.truncate(limit);
        ranked
    }
}

impl Entry<'_> {
    /// How many of its processes have not exited.
    pub fn running(&self) -> usize {
        self.activities.iter().filter(|activity| !activity.has_exited).count()
    }

    /// That of the process whose memory matters most.
    pub fn outlook(&self, now: u64) -> Outlook {
        let have_all_exited = self.running() == 0;
        let counted = self.activities.iter().filter(|it| !it.has_exited || have_all_exited);
        counted.map(|it| it.memory.outlook(now)).max_by_key(Outlook::gravity).unwrap_or_default()
    }

    /// How one of its processes has lately died for want of memory.
    pub fn ran_out(&self) -> Option<ExitCause> {
        self.activities.iter().find_map(|activity| Some(activity.ran_out?.1))
    }

    /// The time stopped in each of the last `seconds`, oldest first.
    pub fn stopped_each_second(&self, now: u64, seconds: u64) -> Vec<u64> {
        let stopped = |number| self.activities.iter().map(|it| it.stopped_in(number)).sum();
        let end = now / SECOND + 1;
        (end.saturating_sub(seconds)..end).map(stopped).collect()
    }
}
