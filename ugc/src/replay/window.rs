//! Which of a recording's time is replayed: `--since` and `--until`.
//!
//! The outputs get what a trace of just that time would have given them. The processes that were
//! running are announced at its start and end at its end, and a pause that overlaps it counts
//! whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    ops::RangeInclusive,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::{
    record::{Gap, Lost, Memory, Record, TracedProcess, Untraced, Usage, WallClock},
    sys::duration,
};

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    At(Timestamp),
    /// From the recording's start.
    After(Duration),
}

#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

pub struct Window {
    pub times: RangeInclusive<u64>,
    /// The processes from before the window, until it opens.
    waiting: Option<BTreeMap<(u32, Arc<str>), TracedProcess>>,
    /// The events lost since the last pause or stall before the window. They may have been inside
    /// it.
    lost: u64,
    /// The last such record before the window.
    untraced: Option<Untraced>,
    /// The gaps from before the window that last into it.
    gaps: Vec<Gap>,
    running: BTreeSet<u32>,
    latest: u64,
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let after = duration::parse(text, 1.0).map(Self::After);
        after.or_else(|| text.parse().ok().map(Self::At)).ok_or(
            "give a time with its zone, such as 2026-03-01T14:05:00Z, or a time from the \
             recording's start, such as 90 or 5m",
        )
    }
}

impl Bounds {
    pub fn are_given(&self) -> bool {
        self.since.or(self.until).is_some()
    }

    /// Fails if they cannot choose any time in a recording that has this clock.
    pub fn check(&self, clock: &WallClock) -> Result<()> {
        let epoch = clock.time_at(0);
        let offset = |moment| -> Result<i128> {
            Ok(match moment {
                Moment::After(time) => time.as_nanos() as i128,
                Moment::At(time) => {
                    let epoch = epoch.context(
                        "it has no `start` record with its time: give --since and --until as \
                         times from its start, such as 90s",
                    )?;
                    time.duration_since(epoch).as_nanos()
                }
            })
        };
        let since = self.since.map_or(Ok(0), offset)?;
        let until = self.until.map_or(Ok(i128::MAX), offset)?;
        ensure!(until > 0, "--until is before the recording starts{}", at(epoch));
        ensure!(since < until, "--since must be before --until");
        Ok(())
    }

    /// In nanoseconds from the recording's start. A later step of the clock moves only a bound that
    /// has not been reached.
    pub fn resolve(&self, clock: &WallClock) -> RangeInclusive<u64> {
        let offset = |moment| match moment {
            Moment::After(time) => time.as_nanos() as u64,
            Moment::At(time) => clock.first_reaches(time).unwrap_or(u64::MAX),
        };
        self.since.map_or(0, offset)..=self.until.map_or(u64::MAX, offset)
    }
}

fn at(time: Option<Timestamp>) -> String {
    time.map(|time| format!(", at {time:.3}")).unwrap_or_default()
}

impl Window {
    pub fn new(times: RangeInclusive<u64>) -> Self {
        let waiting = Some(BTreeMap::new());
        let (gaps, running) = Default::default();
        Self { times, waiting, lost: 0, untraced: None, gaps, running, latest: 0 }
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
        match (record, &mut self.waiting) {
            (Record::Start(_) | Record::Clock(_), _) => return true,
            // ugc may learn of a gap long after it began.
            (Record::Gap(_), None) => return true,
            (Record::Gap(gap), Some(_)) => self.gaps.extend(gap.lasts().then(|| gap.clone())),
            (Record::Lost(lost), Some(_)) => self.lost = self.lost.saturating_add(lost.count),
            (Record::Untraced(untraced), Some(_)) if end < since => self.untraced = Some(*untraced),
            (Record::Process(process) | Record::Reconfigured(process), Some(waiting))
                if end < since =>
            {
                waiting.insert((process.pid, process.language.clone()), process.clone());
            }
            (Record::Exit(usage), Some(waiting)) if end < since => {
                waiting.retain(|(pid, _), _| *pid != usage.pid);
                self.gaps.retain(|gap| gap.pid != Some(usage.pid));
            }
            (Record::Span(span), Some(_)) if span.has_ended() && end < since => self.lost = 0,
            _ if end < since && !matches!(record, Record::Process(_)) => {}
            _ => {
                self.open(added);
                let start = match record {
                    Record::Span(span) if span.has_ended() => span.start_ns,
                    _ => end,
                };
                if start <= until {
                    self.follow(record);
                    return true;
                }
            }
        }
        false
    }

    fn open(&mut self, out: &mut Vec<Record>) {
        let since = *self.times.start();
        if let Some(untraced) = self.untraced.take() {
            out.push(Record::Untraced(Untraced { time_ns: since, ..untraced }));
        }
        for process in self.waiting.take().into_iter().flat_map(BTreeMap::into_values) {
            self.running.insert(process.pid);
            out.push(Record::Process(TracedProcess {
                time_ns: Some(since),
                cpu_ns: None,
                from_start: None,
                reconfigured: None,
                ..process
            }));
        }
        out.extend(self.gaps.drain(..).map(Record::Gap));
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

    pub fn finish(self, out: &mut Vec<Record>) -> Result<()> {
        ensure!(
            self.latest >= *self.times.start(),
            "--since is after the end of the recording, which lasts {:.3} s",
            self.latest as f64 / 1e9
        );
        let time_ns = Some(self.latest.min(*self.times.end()));
        let exit = |pid| Record::Exit(Usage { pid, time_ns, ..Usage::default() });
        out.extend(self.running.into_iter().map(exit));
        Ok(())
    }
}
