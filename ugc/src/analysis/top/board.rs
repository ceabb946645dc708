//! Keeps the activity of each process, and ranks the processes or their services.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::activity::{Activity, Recent, SECOND};
use crate::{
    analysis::{
        directory::{By, ByRuntime, Directory, Group, Service, runtimes_in},
        durations::Durations,
        live::Growth,
    },
    record::Record,
};

pub struct Board {
    pub by: By,
    processes: ByRuntime<Member>,
    /// The pauses are kept by group, so that a service's figures survive the exit of a worker.
    pauses: BTreeMap<Group, Durations>,
    pub lost: u64,
    pub untraced: u64,
    pub now: u64,
}

struct Member {
    group: Group,
    comm: Arc<str>,
    service: Service,
    activity: Activity,
}

/// One process, or one service.
pub struct Entry<'a> {
    pub group: &'a Group,
    pub comm: &'a str,
    pub service: &'a Service,
    activities: Vec<&'a Activity>,
    pub pauses: Option<&'a Durations>,
    pub recent: Recent,
}

impl Board {
    pub fn new(by: By) -> Self {
        Self {
            by,
            processes: BTreeMap::new(),
            pauses: BTreeMap::new(),
            lost: 0,
            untraced: 0,
            now: 0,
        }
    }

    pub fn record(&mut self, record: &Record, directory: &Directory) {
        if let Some((pid, comm, language)) = record.owner() {
            let new = || {
                let service = directory.service(pid, comm);
                let group = Group::new(self.by, pid, || service.clone(), language);
                Member { group, comm: comm.clone(), service, activity: Activity::default() }
            };
            let key = (pid, language.clone());
            let is_running = self.processes.get(&key).is_some_and(|it| !it.activity.has_exited);
            let member = self.processes.entry(key).or_insert_with(new);
            match record {
                // It has gone on to run another program, and stays in the same row.
                Record::Process(_) if is_running && member.group == new().group => {
                    member.service = directory.service(pid, comm);
                }
                Record::Process(process) => {
                    *member = new();
                    member.activity.since = process.time_ns.unwrap_or(0);
                    // An earlier process may have had the same PID.
                    if self.by == By::Process {
                        self.pauses.remove(&member.group);
                    }
                }
                Record::Span(c) if c.is_pause() => {
                    self.pauses.entry(member.group.clone()).or_default().add(c.duration_ns);
                }
                _ => {}
            }
            member.comm = comm.clone();
            member.activity.add(record);
        }
        match record {
            Record::Lost(lost) => self.lost = self.lost.saturating_add(lost.count),
            Record::Untraced(untraced) => self.untraced = untraced.processes,
            Record::Memory(memory) => self.of(memory.pid).for_each(|activity| activity.add(record)),
            Record::Exit(usage) => {
                self.of(usage.pid).for_each(|activity| activity.has_exited = true)
            }
            _ => {}
        }
    }

    fn of(&mut self, pid: u32) -> impl Iterator<Item = &mut Activity> {
        runtimes_in(&mut self.processes, pid).map(|member| &mut member.activity)
    }

    pub fn advance_to(&mut self, now: u64) {
        self.now = now;
        let before = self.processes.len();
        self.processes.retain(|_, Member { activity, .. }| {
            activity.advance_to(now);
            // A process that has exited stays for as long as it counts in the window.
            !(activity.has_exited && activity.recent(now).is_nothing())
        });
        if self.processes.len() < before {
            let present = BTreeSet::from_iter(self.processes.values().map(|member| &member.group));
            self.pauses.retain(|group, _| present.contains(group));
        }
    }

    /// The number of runtimes that are traced, or were until lately.
    pub fn traced(&self) -> usize {
        self.processes.len()
    }

    /// The PID and name of each process that is in a pause now, and how long that has lasted.
    pub fn current_pauses(&self) -> impl Iterator<Item = (u32, &str, u64)> {
        self.processes.iter().filter_map(|((pid, _), Member { comm, activity, .. })| {
            Some((*pid, &**comm, activity.lost.current_pause_ns(self.now)?))
        })
    }

    pub fn ranked(&self, limit: usize) -> Vec<Entry<'_>> {
        let mut groups: BTreeMap<&Group, (&Member, Vec<&Activity>)> = BTreeMap::new();
        for member in self.processes.values() {
            groups.entry(&member.group).or_insert((member, Vec::new())).1.push(&member.activity);
        }
        let entries = groups.into_iter().map(|(group, (first, activities))| Entry {
            group,
            comm: &first.comm,
            service: &first.service,
            pauses: self.pauses.get(group),
            recent: Recent::of(&activities, self.now),
            activities,
        });
        let mut ranked: Vec<_> = entries.collect();
        ranked.sort_by(|Entry { recent: a, .. }, Entry { recent: b, .. }| {
            b.stopped_share
                .total_cmp(&a.stopped_share)
                .then(b.stalled_share.total_cmp(&a.stalled_share))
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

    pub fn growth(&self, now: u64) -> Option<Growth> {
        Growth::foremost(self.activities.iter().filter_map(|activity| activity.live.growth(now)))
    }

    /// The time stopped in each of the last `seconds`, oldest first.
    pub fn stopped_each_second(&self, now: u64, seconds: u64) -> Vec<u64> {
        let stopped = |number| self.activities.iter().map(|it| it.stopped_in(number)).sum();
        let end = now / SECOND + 1;
        (end.saturating_sub(seconds)..end).map(stopped).collect()
    }
}
