//! Reads consecutive files of a history as one recording, with one epoch.
//!
//! Where a file continues the one before, the seam does not show. Anywhere else, every process ends
//! with the earlier file and a `gap` record follows, so a PID that comes again is a new process.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Cursor, Read},
    time::Duration,
};

use anyhow::Result;
use flate2::bufread::MultiGzDecoder;
use jiff::Timestamp;

use super::files::HistoryFile;
use crate::{
    analysis::{standing::Standing, thinning::Grade},
    record::{
        ClockStep, ExitCause, Gap, GapCause, Record, Start, TracedProcess, Usage, WallClock, units,
    },
    replay::{batches::Parsers, recording::Recording, source::Source},
};

/// Bounds memory. ugc makes no file of a quarter of this.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// From when the times of the joined recording count.
#[derive(Clone, Copy)]
pub enum Epoch {
    OfFirstFile,
    /// A little before, at the edge of a period of every grade. The intervals of `-i` then hold whole
    /// periods.
    Round,
}

pub struct Joined {
    waiting: VecDeque<(HistoryFile, File)>,
    parsers: Parsers,
    current: Option<Box<Current>>,
    /// The number of the last file that was read to its end.
    last_whole: Option<u64>,
    /// The records that were made here. The first is the current one, unless there is none.
    made: VecDeque<Record>,
    has_handed_on_made: bool,
    clock: WallClock,
    standing: Standing,
    /// Up to this time the files have been read.
    pub latest_ns: u64,
    lines: u64,
}

struct Current {
    file: HistoryFile,
    recording: Recording,
    offset_ns: i64,
    /// Until its first tick, a file says again what the one before has said.
    is_repeating: bool,
}

impl Joined {
    /// Opens all of `files` now, because the ugc that writes the history may delete some. There must
    /// be at least one.
    pub fn open(files: &[HistoryFile], epoch: Epoch, parsers: Parsers) -> io::Result<Self> {
        let waiting = files.iter().map(|file| Ok((file.clone(), file.open()?)));
        let first = files[0].header.start.time.unwrap_or_default();
        let rest = match epoch {
            Epoch::OfFirstFile => 0,
            Epoch::Round => first.as_nanosecond().rem_euclid(Grade::THINNEST.period_ns().into()),
        };
        let epoch = first.checked_sub(Duration::from_nanos(rest as u64)).unwrap_or(first);
        let is_wide = files.iter().any(|file| file.header.start.is_wide());
        let mut joined = Self {
            waiting: waiting.collect::<io::Result<_>>()?,
            parsers,
            current: None,
            last_whole: None,
            made: VecDeque::new(),
            has_handed_on_made: false,
            clock: WallClock::default(),
            standing: Standing::default(),
            latest_ns: 0,
            lines: 0,
        };
        joined.add(Record::Start(Start::new(epoch, is_wide)));
        joined.latest_ns = joined.moment_of(files[0].begin);
        Ok(joined)
    }

    /// Has `record` come next, after those that were added before.
    pub fn add(&mut self, record: Record) {
        self.clock.note(&record);
        self.standing.note(&record);
        self.made.push_back(record);
    }

    /// The date and time of `latest_ns`.
    pub fn latest(&self) -> Timestamp {
        self.clock.time_at(self.latest_ns).unwrap_or(Timestamp::MAX)
    }

    /// When the clock reads `time`, or the latest moment if it has passed that.
    pub fn moment_of(&self, time: Timestamp) -> u64 {
        let ahead_ns = time.duration_since(self.latest()).as_nanos();
        self.latest_ns.saturating_add(ahead_ns.try_into().unwrap_or(0))
    }

    /// Ends every process, and says that there is nothing from here until `end`.
    pub fn add_gap_until(&mut self, end: Timestamp) {
        self.end_processes(|_| true);
        if let Some(untraced) = self.standing.end_of_sampling(self.latest_ns) {
            self.add(untraced);
        }
        let (start, time) = (self.latest(), self.latest_ns..self.moment_of(end));
        let text = match end < start {
            true => format!(
                "the history goes back from {start:.1} to {end:.1}, as after the clock was set, and \
                 may lack some time between"
            ),
            false => format!(
                "the history has a gap of {}, from {start:.1} to {end:.1}, in which ugc did not run or \
                 could not write",
                units::long_time(time.end - time.start),
            ),
        };
        self.add(Record::Gap(Gap::new(GapCause::NotRecorded, None, text).during(time)));
    }

    fn end_processes(&mut self, is_over: impl Fn(&TracedProcess) -> bool) {
        let (time_ns, cause) = (Some(self.latest_ns), Some(ExitCause::TraceEnded));
        let over = self.standing.pids().filter(|&pid| self.standing.process(pid).any(&is_over));
        for pid in Vec::from_iter(over) {
            self.add(Record::Exit(Usage { pid, time_ns, cause, ..Usage::default() }));
        }
    }

    fn begin(&mut self, file: HistoryFile, opened: File, is_first: bool) -> Result<()> {
        let label = &file.header.label;
        let is_next =
            self.last_whole.take().and_then(|it| it.checked_add(1)) == Some(label.numbers[0]);
        let is_seamless = is_next && label.continues;
        let begin_ns = if is_seamless { self.latest_ns } else { self.moment_of(file.begin) };
        if !is_seamless && !is_first {
            self.add_gap_until(file.begin);
        }
        self.end_processes(|process| label.dropped.contains(&process.service));
        self.latest_ns = begin_ns;
        if self.latest() != file.begin {
            self.add(Record::Clock(ClockStep { time_ns: begin_ns, time: file.begin }));
        }
        // In one piece, because ugc may be about to write over its end.
        let mut bytes = Vec::new();
        opened.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        self.current = Some(Box::new(Current {
            recording: Recording::parsed_by(self.parsers, MultiGzDecoder::new(Cursor::new(bytes)))?,
            offset_ns: begin_ns.cast_signed().wrapping_sub_unsigned(label.begin_ns),
            is_repeating: is_seamless,
            file,
        }));
        Ok(())
    }

    /// Returns whether the current file has had a record to hand on.
    fn advance_in(&mut self, current: &mut Current) -> bool {
        loop {
            match current.recording.advance() {
                Ok(true) => self.lines += 1,
                Ok(false) => {
                    self.last_whole = Some(current.file.header.label.numbers[1]);
                    return false;
                }
                Err(error) => {
                    if !self.is_being_written(&current.file) {
                        let name = current.file.path.display();
                        log::warn!("{name} is damaged, and its end was left out: {error:#}");
                    }
                    return false;
                }
            }
            let Some(record) = current.recording.record_mut() else { continue };
            match record {
                Record::Start(_) => continue,
                Record::Tick(_) => current.is_repeating = false,
                Record::Process(new) if current.is_repeating && self.standing.has(new) => continue,
                _ => {}
            }
            record.shift(current.offset_ns);
            self.latest_ns = self.latest_ns.max(record.known_at().unwrap_or(0));
            self.clock.note(record);
            self.standing.note(record);
            return true;
        }
    }

    fn is_being_written(&self, file: &HistoryFile) -> bool {
        let age = file.metadata.modified().ok().and_then(|time| time.elapsed().ok());
        self.waiting.is_empty() && age < Some(Duration::from_secs(2))
    }
}

impl Source for Joined {
    fn advance(&mut self) -> Result<bool> {
        if self.has_handed_on_made {
            self.made.pop_front();
        }
        loop {
            self.has_handed_on_made = !self.made.is_empty();
            if self.has_handed_on_made {
                return Ok(true);
            }
            let is_first = self.current.is_none() && self.lines == 0;
            if let Some(mut current) = self.current.take()
                && self.advance_in(&mut current)
            {
                self.current = Some(current);
                return Ok(true);
            }
            let Some((file, opened)) = self.waiting.pop_front() else { return Ok(false) };
            self.begin(file, opened, is_first)?;
        }
    }

    fn record(&self) -> Option<&Record> {
        match self.has_handed_on_made {
            true => self.made.front(),
            false => self.current.as_ref()?.recording.record(),
        }
    }

    fn line(&self) -> u64 {
        self.lines
    }

    fn has_caught_up(&self) -> bool {
        self.current.as_ref().is_none_or(|current| current.recording.has_caught_up())
    }

    fn has_had_records(&self) -> bool {
        true
    }
}
