//! Keeps a replay within stated limits. A live trace is bounded by the processes that exist, but a
//! recording may name any number of them.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

use crate::{analysis::summary::MAX_EMPTY_INTERVALS, output, record::Record};

/// The most processes that a summary or `--top` follows at once. Some records visit them all.
const MAX_PROCESSES: usize = 32_768;
/// The most empty summaries that one gap between records may give, over all processes. One record
/// makes them all, so the check of memory would come too late.
const MAX_SUMMARIES_OF_GAP: u64 = 1_000_000;
/// This bounds all else, such as many long names in each of many processes.
const MAX_MEMORY_KIB: u64 = 1 << 20;

/// One for a whole run, however many recordings it reads. A process inherits its parent's peak, so
/// the limit is on what is added to that.
#[derive(Clone, Copy)]
pub struct MemoryLimit {
    max_kib: u64,
}

pub struct ProcessLimit {
    interval_ns: Option<u64>,
    /// Each runtime in each process that has not exited.
    processes: BTreeSet<(u32, Arc<str>)>,
    /// The last that was added. Most records are of the same, and skip the search.
    last: Option<(u32, Arc<str>)>,
}

impl MemoryLimit {
    pub fn from_now() -> Self {
        Self { max_kib: peak_memory_kib() + MAX_MEMORY_KIB }
    }

    /// Fails unless there is room for this much more.
    pub fn check_room(self, kib: u64) -> Result<()> {
        ensure!(
            peak_memory_kib() + kib <= self.max_kib,
            "the replay has reached its limit of 1 GiB of memory: choose fewer processes, by PID or \
             with --match or -l"
        );
        Ok(())
    }
}

impl ProcessLimit {
    /// `None` for an output that follows no process.
    pub fn of(output: &output::Settings) -> Option<Self> {
        let interval_ns = output.interval.map(|interval| interval.as_nanos() as u64);
        let limit = Self { interval_ns, processes: BTreeSet::new(), last: None };
        (output.summary || output.top).then_some(limit)
    }

    /// Fails if the outputs must not be given `record`, which comes `gap_ns` after all before it.
    pub fn admit(&mut self, record: &Record, gap_ns: u64) -> Result<()> {
        let intervals = self.interval_ns.map_or(0, |interval| gap_ns / interval);
        ensure!(
            intervals.min(MAX_EMPTY_INTERVALS) * self.processes.len() as u64
                <= MAX_SUMMARIES_OF_GAP,
            "the gap before this record would give more than {MAX_SUMMARIES_OF_GAP} empty \
             summaries: give -i a longer interval"
        );
        if let (Record::Totals(totals), Some(interval)) = (record, self.interval_ns) {
            let (start, end) = (totals.start_ns, totals.end_ns());
            let is_brief = !totals.is_coarse() && end - start <= interval / 2;
            ensure!(
                is_brief || start.div_ceil(interval) == end.div_ceil(interval),
                "the pauses here are thinned to totals, which -i would cut through: give it a \
                 multiple of 5m, or leave it out"
            );
        }
        self.follow(record);
        ensure!(
            self.processes.len() <= MAX_PROCESSES,
            "a summary or --top has a limit of {MAX_PROCESSES} processes at once: keep the \
             recording's `exit` records, or choose fewer processes, by PID or with --match or -l"
        );
        Ok(())
    }

    fn follow(&mut self, record: &Record) {
        if let Record::Exit(usage) = record {
            let first = (usage.pid, Arc::default());
            while let Some(exited) =
                self.processes.range(&first..).next().filter(|(pid, _)| *pid == usage.pid).cloned()
            {
                self.processes.remove(&exited);
            }
            self.last = None;
        }
        if let Some((pid, _, language)) = record.owner()
            && self.last.as_ref().is_none_or(|last| (last.0, &last.1) != (pid, language))
        {
            self.processes.insert(self.last.insert((pid, language.clone())).clone());
        }
    }
}

fn peak_memory_kib() -> u64 {
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64)
}
