//! Replays the folder of `--history`. Only the files of the chosen period are read.

mod files;
mod joined;

use std::{collections::BTreeMap, io, path::Path};

use anyhow::{Context, Result, bail, ensure};
use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};

pub use self::{
    files::{Header, HistoryFile, Label, Listing, numbered_paths},
    joined::{Epoch, Joined},
};
use super::{
    batches::Parsers,
    moment::{Bounds, Moment},
    selection::Selection,
    source::Source,
};
use crate::{
    analysis::thinning::Grade,
    record::{Gap, GapCause, Record, Tick},
    sys::{self, text::word},
};

/// A pause is recorded at its end, so the files are read this far beyond the period. One that lasts
/// longer is known from its `ongoing` records.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(60);
/// A history that is being written is at most this far behind.
const LAG: SignedDuration = SignedDuration::from_secs(2);
/// How often the folder is listed again if the ugc that writes it has just replaced a file.
const TRIES: usize = 10;

pub struct History {
    joined: Joined,
    /// The end of the period, or now if that is earlier. `None` if no period was asked for.
    wanted_until: Option<Timestamp>,
    has_ended: bool,
}

impl History {
    /// Also returns `selection`, with the times that its bounds stand for in this history.
    pub fn open(folder: &Path, selection: &Selection, epoch: Epoch) -> Result<(Self, Selection)> {
        sys::raise_file_limit();
        let is_gone = |error: &anyhow::Error| {
            error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::NotFound)
        };
        let mut tries = (0..TRIES).map(|_| Self::try_open(folder, selection, epoch));
        let opened = tries.find(|opened| !opened.as_ref().is_err_and(is_gone));
        opened.context("its files keep changing: try again")?
    }

    fn try_open(folder: &Path, selection: &Selection, epoch: Epoch) -> Result<(Self, Selection)> {
        let (files, now) = (list(folder)?, Timestamp::now());
        let first = files.iter().map(|file| file.begin).min().unwrap_or_default();
        let Bounds { since, until } = selection.bounds.dated(now - SignedDuration::from_hours(24));
        let [since, until, end] = [since, until, selection.duration.map(Moment::After)].map(|it| {
            Some(match it? {
                Moment::After(time) => first.checked_add(time).unwrap_or(Timestamp::MAX),
                Moment::At(time) => time,
                Moment::TimeOfDay(_) => unreachable!("it was dated"),
            })
        });
        let until = until.into_iter().chain(end).min();
        ensure!(until.is_none_or(|it| it > first), "--until is before it starts, at {first:.0}");
        ensure!(since.zip(until).is_none_or(|it| it.0 < it.1), "--since must be before --until");

        let asked = [since, until];
        let since = since.map(|time| widened(&files, time, RoundMode::Floor));
        let until = until.map(|time| widened(&files, time, RoundMode::Ceil));
        let files = covering(&files, since, until);
        let mut joined = Joined::open(files, epoch, Parsers::Parallel)?;
        warn_if_widened(asked, [since, until]);
        if since.is_some_and(|since| first.duration_since(since) > LAG) {
            let text = format!("the history begins only at {first:.0}");
            let gap = Gap::new(GapCause::NotRecorded, None, text);
            joined.add(Record::Gap(gap.during(0..joined.moment_of(first).max(1))));
        }
        add_dropped(files, selection.choice.pattern.as_deref(), &mut joined);

        let bounds = Bounds { since: since.map(Moment::At), until: until.map(Moment::At) };
        let wanted_until = bounds.are_given().then(|| until.map_or(now, |until| until.min(now)));
        let history = Self { joined, wanted_until, has_ended: false };
        Ok((history, Selection { choice: selection.choice.clone(), bounds, duration: None }))
    }

    /// How much of the period is after what has been read. Negative if that has been passed.
    fn left(&self) -> Option<SignedDuration> {
        Some(self.wanted_until?.duration_since(self.joined.latest()))
    }
}

fn list(folder: &Path) -> Result<Vec<HistoryFile>> {
    let is_denied = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    let listing = Listing::of(folder);
    let errors = listing.iter().flat_map(|it| &it.unreadable).map(|(_, error)| error);
    if errors.chain(listing.as_ref().err()).any(is_denied) {
        bail!("only the user who keeps a history can read it: use sudo");
    }
    let Listing { files, unreadable, .. } = listing?;
    for (path, error) in unreadable {
        sys::diagnostics::warn_once(format!("{} was left out: {error}", path.display()));
    }
    ensure!(
        !files.is_empty(),
        "it holds no history: give the folder of `ugc --history DIR`, or the file of a recording"
    );
    Ok(files)
}

/// The index of the file that holds `time`, or else of the one before its gap. After the clock was
/// set back, that is not the last to begin before it.
fn holding(files: &[HistoryFile], time: Timestamp) -> Option<usize> {
    (0..files.len()).filter(|&index| files[index].begin <= time).max_by_key(|&it| files[it].begin)
}

/// Totals of minutes cannot be split, so a bound moves to the edge of their period. That may lie in
/// a thinner file.
fn widened(files: &[HistoryFile], time: Timestamp, mode: RoundMode) -> Timestamp {
    Grade::ALL.iter().fold(time, |time, _| {
        let seconds = holding(files, time).map_or(0, |index| files[index].period().as_secs());
        let edge = TimestampRound::new().smallest(Unit::Second).increment(seconds.cast_signed());
        time.round(edge.mode(mode)).unwrap_or(time)
    })
}

fn warn_if_widened(asked: [Option<Timestamp>; 2], used: [Option<Timestamp>; 2]) {
    for ((option, asked), used) in ["--since", "--until"].into_iter().zip(asked).zip(used) {
        if let Some(used) = used.filter(|_| used != asked) {
            log::warn!("the history is thinned there, so {option} has moved to {used}");
        }
    }
}

/// The files from the one that holds `since` to the first that begins after `until`, which tells
/// where a gap ends.
fn covering(
    files: &[HistoryFile],
    since: Option<Timestamp>,
    until: Option<Timestamp>,
) -> &[HistoryFile] {
    let files = &files[since.and_then(|since| holding(files, since)).unwrap_or(0)..];
    let end = until.and_then(|until| until.checked_add(LONGEST_PAUSE).ok());
    let last = end.and_then(|end| files.iter().position(|file| file.begin > end));
    last.map_or(files, |last| &files[..=last])
}

/// Says which of the chosen services the history has let go of, and until when.
fn add_dropped(files: &[HistoryFile], pattern: Option<&str>, joined: &mut Joined) {
    let mut ends = BTreeMap::new();
    for (file, next) in files.iter().zip(&files[1..]) {
        let dropped = file.header.label.dropped.iter();
        let chosen = dropped.filter(|service| pattern.is_none_or(|text| service.contains(text)));
        ends.extend(chosen.map(|service| (service, next.begin)));
    }
    for (service, end) in ends {
        let text = format!(
            "{} took the most room, so the history no longer has it before {end:.0}. Raise \
             --history-size to keep more",
            word(service)
        );
        let gap = Gap::new(GapCause::NoRoom, None, text);
        joined.add(Record::Gap(gap.during(0..joined.moment_of(end))));
    }
}

impl Source for History {
    fn advance(&mut self) -> Result<bool> {
        let is_at_tick = matches!(self.joined.record(), Some(Record::Tick(_)));
        if is_at_tick && self.left().is_some_and(|left| left < -LONGEST_PAUSE) {
            return Ok(false);
        }
        if self.joined.advance()? {
            return Ok(true);
        }
        let is_short = self.left() > Some(LAG);
        let Some(until) = self.wanted_until.filter(|_| is_short && !self.has_ended) else {
            return Ok(false);
        };
        self.has_ended = true;
        let time_ns = self.joined.moment_of(until);
        self.joined.add_gap_until(until);
        self.joined.add(Record::Tick(Tick { time_ns }));
        self.joined.advance()
    }

    fn record(&self) -> Option<&Record> {
        self.joined.record()
    }

    fn line(&self) -> u64 {
        self.joined.line()
    }

    fn has_caught_up(&self) -> bool {
        self.joined.has_caught_up()
    }

    fn has_had_records(&self) -> bool {
        true
    }
}
