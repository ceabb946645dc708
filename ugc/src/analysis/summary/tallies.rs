//! Keeps a tally for each runtime in each process, and closes it at its exit and at each interval.

use super::{
    period::{Owner, Period},
    tally::Tally,
};
use crate::{
    analysis::{
        By,
        directory::{ByRuntime, Directory, runtimes_in},
    },
    record::{Record, TracedProcess, Untraced},
};

/// A recording may have a gap of any length. At most this many empty intervals are shown for one.
pub const MAX_EMPTY_INTERVALS: u64 = 1000;

pub struct Tallies {
    by: By,
    interval: Option<u64>,
    tallies: ByRuntime<Tally>,
    untraced: Untraced,
    latest: u64,
}

impl Tallies {
    pub fn new(by: By, interval: Option<u64>) -> Self {
        Self { by, interval, tallies: ByRuntime::new(), untraced: Untraced::default(), latest: 0 }
    }

    /// Returns the periods that `record` completes.
    pub fn record(&mut self, record: &Record, directory: &Directory) -> Vec<Period> {
        let mut done = Vec::new();
        let time = record.known_at().unwrap_or(self.latest);
        if time > self.latest {
            self.close_intervals_before(time, &mut done);
            self.latest = time;
        }
        if let Some((pid, comm, language)) = record.owner() {
            let owner = || {
                let service = directory.service(pid, comm);
                Owner { pid, comm: comm.clone(), language: language.clone(), service }
            };
            if let Record::Process(process) = record {
                done.extend(self.announce(process, owner(), time));
            } else {
                // If the `process` record was filtered out of a recording, the tally starts with
                // the current interval.
                let start = self.interval.map_or(0, |interval| time - time % interval);
                let unannounced = || Tally::new(owner(), start, None, self.untraced);
                self.tallies.entry((pid, language.clone())).or_insert_with(unannounced).add(record);
            }
        }
        match record {
            Record::Lost(_) => self.tallies.values_mut().for_each(|tally| tally.add(record)),
            Record::Untraced(untraced) => {
                self.untraced = *untraced;
                self.tallies.values_mut().for_each(|tally| tally.add(record));
            }
            Record::Memory(memory) => {
                runtimes_in(&mut self.tallies, memory.pid).for_each(|tally| tally.add(record))
            }
            Record::Usage(usage)
                if self.interval.is_some_and(|interval| time.is_multiple_of(interval)) =>
            {
                let open =
                    runtimes_in(&mut self.tallies, usage.pid).filter(|tally| tally.start < time);
                done.extend(open.map(|tally| tally.close(time, Some(usage))));
            }
            Record::Exit(usage) => {
                let exited: Vec<_> =
                    self.tallies.extract_if(.., |(pid, _), _| *pid == usage.pid).collect();
                for (_, mut tally) in exited {
                    if !self.is_leftover(&tally, time) {
                        done.push(tally.close(time, Some(usage)));
                    }
                }
            }
            _ => {}
        }
        done
    }

    /// Opens the tally of a process. One that has gone on to run another program keeps its tally,
    /// unless that now counts for another service. Then the first program's period is returned, if
    /// anything happened in it.
    fn announce(&mut self, process: &TracedProcess, owner: Owner, time: u64) -> Option<Period> {
        let key = (process.pid, process.language.clone());
        if let Some(tally) = self.tallies.get_mut(&key)
            && tally.owner.group(self.by) == owner.group(self.by)
        {
            tally.owner = owner;
            tally.start_program(process);
            return None;
        }
        let mut tally = Tally::new(owner, time, process.cpu_ns, self.untraced);
        tally.start_program(process);
        let mut first = self.tallies.insert(key, tally).filter(|tally| !tally.is_empty())?;
        Some(first.close(time, Some(&process.usage())))
    }

    /// The number of tallies that have not ended.
    pub fn open(&self) -> usize {
        self.tallies.len()
    }

    /// Whether every tally has closed all its intervals up to `end`.
    pub fn have_passed(&self, end: u64) -> bool {
        self.tallies.values().rev().all(|tally| tally.start >= end)
    }

    /// `-d 3 -i 1` ends a moment into a fourth interval, which needs no summary if it is empty.
    fn is_leftover(&self, tally: &Tally, end: u64) -> bool {
        self.interval.is_some_and(|interval| {
            tally.is_empty_continuation() && end.saturating_sub(tally.start) < interval / 10
        })
    }

    /// Closes the intervals that ended before `time` without a `usage` record. Their CPU time is
    /// unknown.
    fn close_intervals_before(&mut self, time: u64, done: &mut Vec<Period>) {
        let Some(interval) = self.interval else { return };
        let ends = self.latest.div_ceil(interval).max(1)..time.div_ceil(interval);
        let last = ends.end.saturating_sub(1);
        for end in ends
            .clone()
            .take(MAX_EMPTY_INTERVALS as usize)
            .chain(ends.contains(&last).then_some(last))
        {
            let open = self.tallies.values_mut().filter(|tally| tally.start < end * interval);
            done.extend(open.map(|tally| tally.close(end * interval, None)));
        }
    }

    /// The periods of the processes that had no `exit` record.
    pub fn finish(&mut self) -> impl Iterator<Item = Period> + use<> {
        let end = self.latest;
        std::mem::take(&mut self.tallies).into_values().map(move |mut tally| tally.close(end, None))
    }
}
