//! Keeps a replay within stated limits. A live trace is bounded by the processes that exist, but a
//! recording may name any number of them, and with text of any length.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

use crate::{
    analysis::summary::MAX_EMPTY_INTERVALS,
    output::{self, Format},
    record::Record,
    sys::text::printable,
};

/// The most processes that a summary or `--top` follows at once.
const MAX_PROCESSES: usize = 32_768;
/// The formatter cannot pad a column to over 65,535 characters, and a cell adds a few to its name.
const MAX_NAME_CHARACTERS: usize = 65_000;
/// The most empty summaries that one gap between records may give, over all processes.
const MAX_SUMMARIES_OF_GAP: u64 = 1_000_000;
/// This bounds all that the other limits do not, such as many names in each of many processes.
const MAX_MEMORY_KIB: u64 = 1 << 20;
const RECORDS_PER_MEMORY_CHECK: u64 = 64;

pub struct Limits {
    follows_processes: bool,
    aligns_names: bool,
    interval_ns: Option<u64>,
    /// Each runtime in each process that has not exited.
    processes: BTreeSet<(u32, Arc<str>)>,
    records: u64,
    memory: MemoryLimit,
}

/// One for a whole run, however many recordings it reads. A process inherits its parent's peak, so
/// the limit is on what is added to that.
#[derive(Clone, Copy)]
pub struct MemoryLimit {
    max_kib: u64,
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

impl Limits {
    pub fn new(output: &output::Settings, memory: MemoryLimit) -> Self {
        Self {
            follows_processes: output.summary || output.top,
            aligns_names: output.summary && (output.format != Format::Json || output.top),
            interval_ns: output.interval.map(|interval| interval.as_nanos() as u64),
            processes: BTreeSet::new(),
            records: 0,
            memory,
        }
    }

    /// Fails if the outputs must not be given `record`, which comes `gap_ns` after all before it.
    pub fn admit(&mut self, record: &Record, gap_ns: u64) -> Result<()> {
        self.records += 1;
        if self.records.is_multiple_of(RECORDS_PER_MEMORY_CHECK) {
            self.memory.check_room(0)?;
        }
        if self.aligns_names {
            ensure!(
                names(record).all(fits_a_column),
                "a name is over the limit of {MAX_NAME_CHARACTERS} characters for a summary \
                 as text: use --format json"
            );
        }
        if self.follows_processes {
            self.check_gap(gap_ns)?;
            self.follow(record)?;
        }
        Ok(())
    }

    fn check_gap(&self, gap_ns: u64) -> Result<()> {
        let intervals = self.interval_ns.map_or(0, |interval| gap_ns / interval);
        ensure!(
            intervals.min(MAX_EMPTY_INTERVALS) * self.processes.len() as u64
                <= MAX_SUMMARIES_OF_GAP,
            "the gap before this record would give more than {MAX_SUMMARIES_OF_GAP} empty \
             summaries: give -i a longer interval"
        );
        Ok(())
    }

    fn follow(&mut self, record: &Record) -> Result<()> {
        if let Record::Exit(usage) = record {
            let first = (usage.pid, Arc::default());
            while let Some(exited) =
                self.processes.range(&first..).next().filter(|(pid, _)| *pid == usage.pid).cloned()
            {
                self.processes.remove(&exited);
            }
        }
        self.processes.extend(record.owner().map(|(pid, _, language)| (pid, language.clone())));
        ensure!(
            self.processes.len() <= MAX_PROCESSES,
            "a summary or --top has a limit of {MAX_PROCESSES} processes at once: keep the \
             recording's `exit` records, or choose fewer processes, by PID or with --match or -l"
        );
        Ok(())
    }
}

/// The texts of `record` that a summary puts in a column.
fn names(record: &Record) -> impl Iterator<Item = &str> {
    let (name, next_phase, pools) = match record {
        Record::Span(span) => {
            (&*span.name, span.facts.next_phase.as_deref(), &span.facts.pools[..])
        }
        _ => Default::default(),
    };
    [name].into_iter().chain(next_phase).chain(pools.iter().map(|pool| &*pool.name))
}

fn fits_a_column(name: &str) -> bool {
    printable(name).chars().count() <= MAX_NAME_CHARACTERS
}

fn peak_memory_kib() -> u64 {
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64)
}
