//! Warns on stderr of stalls and unended pauses that get no row, so that a quiet table does not
//! wrongly suggest that all is well.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Settings,
    units::{self, time},
};
use crate::{
    record::{Ongoing, Record, Scope, Stall, Text},
    text::printable,
};

/// The shortest stall that gets a warning, unless `-M` says otherwise.
const DEFAULT_MINIMUM_NS: u64 = 10_000_000;
/// Bounds memory against a recording with endless names or processes.
const MAX_ENTRIES: usize = 1 << 16;

pub struct Notices {
    minimum_ns: u64,
    /// False with `--stalls`, when each stall has a row instead.
    tells_of_stalls: bool,
    /// The long stalls of each process, by name.
    stalls: BTreeMap<(u32, Text), LongStalls>,
    /// For each process and thread, the start of the last unended pause that got a warning.
    ongoing: BTreeMap<(u32, u32), u64>,
}

struct LongStalls {
    comm: Arc<str>,
    count: u64,
    total_ns: u64,
    worst_ns: u64,
}

impl Notices {
    pub fn new(settings: &Settings) -> Self {
        let minimum_ns = settings.minimum.map(|minimum| minimum.as_nanos() as u64);
        Self {
            minimum_ns: minimum_ns.unwrap_or(DEFAULT_MINIMUM_NS),
            tells_of_stalls: !settings.stalls,
            stalls: BTreeMap::new(),
            ongoing: BTreeMap::new(),
        }
    }

    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Stall(stall)
                if self.tells_of_stalls && stall.duration_ns >= self.minimum_ns =>
            {
                self.add_stall(stall);
            }
            Record::Ongoing(ongoing) if ongoing.duration_ns >= self.minimum_ns => {
                self.add_ongoing(ongoing);
            }
            Record::Exit(usage) => self.sum_up(|pid| pid == usage.pid),
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        self.sum_up(|_| true);
    }

    fn add_stall(&mut self, stall: &Stall) {
        if self.stalls.len() >= MAX_ENTRIES {
            self.finish();
        }
        let Stall { pid, tid, comm, duration_ns, description, .. } = stall;
        let first = || {
            let (who, length) = (subject(stall.scope, *pid, *tid, comm), time(*duration_ns));
            warn(format!("{who} lost {length}: {description}. --stalls shows each stall as a row"));
            LongStalls { comm: comm.clone(), count: 0, total_ns: 0, worst_ns: 0 }
        };
        let stalls = self.stalls.entry((*pid, stall.name.clone())).or_insert_with(first);
        stalls.count += 1;
        stalls.total_ns = stalls.total_ns.saturating_add(*duration_ns);
        stalls.worst_ns = stalls.worst_ns.max(*duration_ns);
    }

    fn add_ongoing(&mut self, ongoing: &Ongoing) {
        if self.ongoing.len() >= MAX_ENTRIES {
            self.ongoing.clear();
        }
        let Ongoing { pid, tid, comm, start_ns, duration_ns, description, scope, .. } = ongoing;
        if self.ongoing.insert((*pid, *tid), *start_ns) != Some(*start_ns) {
            let (who, length) = (subject(*scope, *pid, *tid, comm), time(*duration_ns));
            let wait = if *scope == Scope::Process { "pause" } else { "stall" };
            warn(format!("{who} has been in a {wait} for {length}, and still is: {description}"));
        }
    }

    fn sum_up(&mut self, is_over: impl Fn(u32) -> bool) {
        self.ongoing.retain(|&(pid, _), _| !is_over(pid));
        for ((pid, name), stalls) in self.stalls.extract_if(.., |&(pid, _), _| is_over(pid)) {
            let LongStalls { comm, count, total_ns, worst_ns } = stalls;
            warn(format!(
                "process {pid} ({comm}) had {} of at least {}: \
                 {} in total, and the worst {}",
                units::count(count, &format!("{name} stall")),
                time(self.minimum_ns),
                time(total_ns),
                time(worst_ns),
            ));
        }
    }
}

/// Escapes the notice first, because text from a target could hold a line break.
fn warn(notice: String) {
    log::warn!("{}", printable(&notice));
}

fn subject(scope: Scope, pid: u32, tid: u32, comm: &str) -> String {
    match scope {
        Scope::Process => format!("process {pid} ({comm})"),
        Scope::Thread => format!("thread {tid} of process {pid} ({comm})"),
    }
}
