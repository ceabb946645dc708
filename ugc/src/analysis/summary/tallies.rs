//! Keeps a tally for each runtime in each process, and closes it at its exit and at each interval.

use super::{period::Period, tally::Tally};
use crate::{
    analysis::{
        by_runtime::ByRuntime,
        directory::{Directory, Owner},
        group::By,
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
        Self {
            by,
            interval,
            tallies: ByRuntime::default(),
            untraced: Untraced::default(),
            latest: 0,
        }
    }

    /// Returns the periods that `record` completes.
    pub fn record(&mut self, record: &Record, directory: &Directory) -> Vec<Period> {
        let mut done = Vec::new();
        let time = record.known_at().unwrap_or(self.latest);
        if time > self.latest {
            self.close_intervals_before(time, &mut done);
            self.latest = time;
        }
        match record {
            Record::Span(span) | Record::Totals(span) => {
                // If the `process` record was filtered out of a recording, the tally starts with
                // the current interval.
                let unannounced = || {
                    let owner = directory.owner(span.pid, &span.comm, &span.language);
                    let start = self.interval.map_or(0, |interval| time - time % interval);
                    Tally::new(owner, start, None, self.untraced)
                };
                self.tallies.get_or_insert_with(span.pid, &span.language, unannounced).add(record);
            }
            Record::Process(process) => {
                let owner = directory.owner(process.pid, &process.comm, &process.language);
                let known = self.tallies.concerned_by(record).next();
                // One that has gone on to run another program of the same service keeps its tally.
                match known.filter(|tally| tally.owner.group(self.by) == owner.group(self.by)) {
                    Some(tally) => {
                        tally.owner = owner;
                        tally.start_program(process);
                    }
                    None => done.extend(self.open_tally(process, owner, time)),
                }
            }
            Record::Lost(_) => self.tallies.values_mut().for_each(|tally| tally.add(record)),
            Record::Untraced(untraced) => {
                self.untraced = *untraced;
                self.tallies.values_mut().for_each(|tally| tally.add(record));
            }
            Record::Memory(_)
            | Record::Exhaustion(_)
            | Record::Cpu(_)
            | Record::Gap(_)
            | Record::Reconfigured(_) => {
                self.tallies.concerned_by(record).for_each(|tally| tally.add(record));
            }
            Record::Usage(usage) if self.interval.is_some_and(|it| time.is_multiple_of(it)) => {
                let open = self.tallies.concerned_by(record).filter(|tally| tally.start < time);
                done.extend(open.map(|tally| tally.close(time, Some(usage))));
            }
            Record::Exit(usage) => {
                for mut tally in self.tallies.remove_process(usage.pid) {
                    if usage.has_run_out() || !self.is_leftover(&tally, time) {
                        done.push(tally.close(time, Some(usage)));
                    }
                }
            }
            _ => {}
        }
        done
    }

    /// Returns the period of the program that the process ran before, if anything happened in it.
    fn open_tally(&mut self, process: &TracedProcess, owner: Owner, time: u64) -> Option<Period> {
        let mut tally = Tally::new(owner, time, process.cpu_ns, self.untraced);
        tally.start_program(process);
        let first = self.tallies.insert(process.pid, &process.language, tally);
        let mut first = first.filter(|tally| !tally.is_empty())?;
        Some(first.close(time, Some(&process.usage())))
    }

    /// The number of tallies that have not ended.
    pub fn open(&self) -> usize {
        self.tallies.values().count()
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
