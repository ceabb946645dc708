//! What the full-screen view shows: processes or services, ranked by how much of the last seconds
//! they stood still.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::Stylize,
    text::{Line, Text},
};

use super::{
    activity::{Activity, Recent, SECOND, WINDOW},
    columns::{self, Entry},
};
use crate::{
    output::{
        By,
        directory::{ByRuntime, Directory, Group, Service, runtimes_in},
        durations::Durations,
        units,
    },
    record::Record,
    sys::{
        diagnostics,
        text::{printable, word},
    },
};

pub struct Board {
    by: By,
    processes: ByRuntime<Member>,
    /// The pauses are kept by group, so that a service's figures survive the exit of a worker.
    pauses: BTreeMap<Group, Durations>,
    lost: u64,
    untraced: u64,
    now: u64,
}

struct Member {
    group: Group,
    comm: Arc<str>,
    service: Service,
    activity: Activity,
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
                Record::Gc(c) if c.pause => {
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

    pub fn draw(&self, frame: &mut Frame, takes_keys: bool) {
        let [head, body, foot] =
            Layout::vertical([Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)])
                .areas(frame.area());
        let quit = if takes_keys { "q quits" } else { "Ctrl-C goes to the command" };
        let untraced = match self.untraced {
            0 => String::new(),
            processes => format!(" and {processes} left out"),
        };
        let title = format!(
            "ugc: {} traced{untraced}, {} s, {} events lost. Shares and GC/s cover {WINDOW} s. {quit}",
            self.processes.len(),
            self.now / SECOND,
            self.lost
        );
        let lines = vec![Line::from(title), Line::from(self.current_pauses()).bold()];
        frame.render_widget(Text::from(lines), head);
        let notice = diagnostics::latest_held().unwrap_or_default();
        frame.render_widget(Line::from(printable(notice.trim_end()).into_owned()), foot);
        frame.render_widget(
            columns::table(&self.ranked(body.height), self.by, body.width, self.now),
            body,
        );
    }

    fn current_pauses(&self) -> String {
        let paused =
            self.processes.iter().filter_map(|((pid, _), Member { comm, activity, .. })| {
                let length = units::time(activity.lost.current_pause_ns(self.now)?);
                Some(format!("{pid} ({}) for {length}", word(comm)))
            });
        let paused: Vec<String> = paused.collect();
        if paused.is_empty() {
            String::new()
        } else {
            format!("In a pause now: {}", paused.join(", "))
        }
    }

    fn ranked(&self, limit: u16) -> Vec<Entry<'_>> {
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
        ranked.truncate(limit.into());
        ranked
    }
}
