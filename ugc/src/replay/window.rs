//! Which of a recording's time is replayed: `--since` and `--until`.
//!
//! The outputs get what a trace of just that time would have given them. The processes that were
//! running are announced at its start and end at its end, and a pause that overlaps it counts
//! whole.

use std::{collections::BTreeSet, mem, ops::RangeInclusive};

use anyhow::{Result, ensure};

use crate::{
    analysis::standing::Standing,
    record::{Gap, GapCause, Lost, Memory, Record, Span, Untraced, Usage, WallClock, units},
};

pub struct Window {
    pub times: RangeInclusive<u64>,
    /// What holds from before the window, until it opens.
    earlier: Option<Standing>,
    /// The events lost since the last pause or stall before the window. They may have been inside
    /// it.
    lost: u64,
    running: BTreeSet<u32>,
    latest: u64,
}

impl Window {
    pub fn new(times: RangeInclusive<u64>) -> Self {
        let (earlier, running) = (Some(Standing::default()), BTreeSet::new());
        Self { times, earlier, lost: 0, running, latest: 0 }
    }

    /// Whether `record` lies in the window. When the first record reaches the window, those of the
    /// processes that were already running are put in `added`, to go ahead of it.
    pub fn admits(&mut self, record: &Record, added: &mut Vec<Record>) -> bool {
        let (since, until) = (*self.times.start(), *self.times.end());
        let end = match record {
            Record::Memory(Memory { time_ns, .. }) | Record::Untraced(Untraced { time_ns, .. }) => {
                *time_ns
            }
            Record::Reconfigured(process) => process.time_ns.unwrap_or(self.latest),
            _ => record.known_at().unwrap_or(self.latest),
        };
        self.latest = self.latest.max(record.known_at().unwrap_or(0));
        match (record, &mut self.earlier) {
            (Record::Start(_) | Record::Clock(_), _) => return true,
            (Record::Gap(gap), _) if let Some(time) = gap.time() => {
                return time.start < until && time.end > since;
            }
            // ugc may learn of a gap long after it began.
            (Record::Gap(_), None) => return true,
            (Record::Gap(_), Some(earlier)) => earlier.note(record),
            (Record::Lost(lost), Some(_)) => self.lost = self.lost.saturating_add(lost.count),
            (Record::Span(span), Some(_)) if span.has_ended() && end < since => self.lost = 0,
            (Record::Tick(_), Some(_)) if end < since => self.lost = 0,
            (_, Some(earlier)) if end < since => earlier.note(record),
            _ if end < since && !matches!(record, Record::Process(_)) => {}
            _ => {
                self.open(added);
                let start = match record {
                    Record::Span(span) | Record::Totals(span) if span.has_ended() => span.start_ns,
                    _ => end,
                };
                if start > until {
                    return false;
                }
                if let Record::Totals(totals) = record
                    && totals.is_coarse()
                    && (start < since || end > until)
                {
                    added.push(cut_through(totals));
                    return false;
                }
                self.follow(record);
                return true;
            }
        }
        false
    }

    fn open(&mut self, out: &mut Vec<Record>) {
        let Some(earlier) = self.earlier.take() else { return };
        self.running.extend(earlier.pids());
        out.extend(earlier.restate(*self.times.start()));
        let count = mem::take(&mut self.lost);
        out.extend((count > 0).then_some(Record::Lost(Lost { count })));
    }

    fn follow(&mut self, record: &Record) {
        match record {
            Record::Process(process) => drop(self.running.insert(process.pid)),
            Record::Exit(usage) => drop(self.running.remove(&usage.pid)),
            _ => {}
        }
    }

    pub fn finish(self, clock: &WallClock, out: &mut Vec<Record>) -> Result<()> {
        let at = units::timestamp(clock, self.latest).map(|time| format!(", until {time}"));
        ensure!(
            self.latest >= *self.times.start(),
            "--since is after the end of the recording, which lasts {:.3} s{}",
            self.latest as f64 / 1e9,
            at.unwrap_or_default(),
        );
        let time_ns = Some(self.latest.min(*self.times.end()));
        let exit = |pid| Record::Exit(Usage { pid, time_ns, ..Usage::default() });
        out.extend(self.running.into_iter().map(exit));
        Ok(())
    }
}

/// Nothing tells which of their spans were inside the window.
fn cut_through(totals: &Span) -> Record {
    let text = "the period cuts through pauses that are thinned to totals, and those were left out. \
                Replay the history's folder, which widens the period to fit";
    Record::Gap(Gap::new(GapCause::Thinned, Some(totals.pid), text.into()))
}
