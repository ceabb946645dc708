//! The requests as a log gives them, and what they mean. What could mean two things is refused.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};

use super::{
    cells::Numbers,
    formats::{Format, Meaning, Moment, Unit},
    sizes::Sizes,
};
use crate::record::units::count;

/// A replay of this many takes about 800 MiB.
const MAX_REQUESTS: usize = 10_000_000;
/// Times that are this fine are taken as exact.
const EXACT: Duration = Duration::from_millis(1);

pub struct Log {
    pub entries: Vec<Entry>,
    /// How to make its server log exact times.
    pub remedy: String,
}

/// A request, by the system's clock.
pub struct Entry {
    pub end: Timestamp,
    /// It may have ended up to this much later, as where the log has whole seconds.
    pub slack_ns: u64,
    pub duration: Duration,
    pub pid: Option<u32>,
}

pub struct Logged {
    format: &'static Format,
    meaning: Meaning,
    /// That of a table. A server's log has none.
    delimiter: Option<u8>,
    numbers: Numbers,
    /// Until `into_log`, each `end` is the time as logged, and a duration of unknown unit is taken
    /// for microseconds.
    entries: Vec<Entry>,
    /// The most decimals of a second in any time.
    decimals: u32,
    are_durations_whole: bool,
    have_durations_units: bool,
}

/// Some lines of the file.
#[derive(Clone, Copy, Default)]
pub struct Lines {
    pub count: usize,
    pub first: usize,
}

pub fn check_count(requests: usize) -> Result<()> {
    ensure!(requests <= MAX_REQUESTS, "it is over the limit of ten million requests: split it");
    Ok(())
}

impl Lines {
    pub fn add(&mut self, line: usize) {
        if self.count == 0 {
            self.first = line;
        }
        self.count += 1;
    }

    /// Says that they are ignored, and why.
    pub fn warn(&self, kind: &str) {
        if self.count > 0 {
            let lines = count(self.count as u64, "line");
            log::warn!("ignored {lines} of the log {kind}, the first at line {}", self.first);
        }
    }
}

impl Logged {
    /// A header that the user has put on top may declare what the format leaves open.
    pub fn of_server(format: &'static Format, declared: Option<Meaning>) -> Self {
        let mut meaning = format.meaning;
        if let Some(Meaning { time, unit }) = declared {
            if meaning.time == Moment::Either && time != Moment::UsuallyEnd {
                meaning.time = time;
            }
            if !matches!(meaning.unit, Unit::Known(_)) && unit != Unit::UsuallySeconds {
                meaning.unit = unit;
            }
        }
        Self { delimiter: None, ..Self::of_table(format, meaning, b',') }
    }

    pub fn of_table(format: &'static Format, meaning: Meaning, delimiter: u8) -> Self {
        Self {
            format,
            meaning,
            delimiter: Some(delimiter),
            numbers: Numbers::new(delimiter),
            entries: Vec::new(),
            decimals: 0,
            are_durations_whole: true,
            have_durations_units: true,
        }
    }

    pub fn add(&mut self, time: &str, duration: &str, pid: Option<u32>) -> Result<()> {
        let unit = match self.meaning.unit {
            Unit::Known(unit) => unit,
            Unit::WholeMilliseconds => 1e-3,
            Unit::UsuallySeconds | Unit::Unknown => 1.0,
            Unit::MillisecondsOrMicroseconds => 1e-6,
        };
        let (end, decimals) = self.numbers.time(time)?;
        let length = self.numbers.duration(duration, unit)?;
        self.entries.push(Entry { end, slack_ns: 0, duration: length, pid });
        self.decimals = self.decimals.max(decimals);
        self.are_durations_whole &= duration.bytes().all(|byte| byte.is_ascii_digit());
        self.have_durations_units &= duration.ends_with(char::is_alphabetic);
        check_count(self.entries.len())
    }

    pub fn into_log(mut self) -> Result<Log> {
        ensure!(!self.entries.is_empty(), "it holds no request");
        self.settle_unit()?;
        let resolution = self.resolution();
        if self.meaning.time == Moment::UsuallyEnd && self.is_in_order_of_starts(resolution) {
            bail!(
                "its times should be the ends of the requests, but by their order they are the \
                 starts: name their column `start` in a header, or else `end`"
            );
        }
        // A server cuts its times off, but a spreadsheet rounds them.
        let (earlier, slack) = match self.delimiter {
            _ if resolution <= EXACT => (Duration::ZERO, Duration::ZERO),
            Some(_) => (resolution / 2, resolution / 2 + resolution),
            None => (Duration::ZERO, resolution),
        };
        for entry in &mut self.entries {
            let (later, slack) = match self.meaning.time {
                Moment::Start => (entry.duration, slack),
                Moment::End | Moment::UsuallyEnd => (Duration::ZERO, slack),
                Moment::Either => (Duration::ZERO, slack + entry.duration),
            };
            entry.end = entry.end.checked_add(later)?.checked_sub(earlier)?;
            entry.slack_ns = slack.as_nanos().try_into()?;
        }
        Ok(Log { entries: self.entries, remedy: self.format.remedy() })
    }

    fn settle_unit(&mut self) -> Result<()> {
        let sizes = || Sizes::of(self.entries.iter().map(|entry| entry.duration));
        let is_whole = |entry: &Entry| entry.duration.subsec_nanos().is_multiple_of(1_000_000);
        let doubt = match self.meaning.unit {
            _ if self.have_durations_units => return Ok(()),
            Unit::Known(_) => return Ok(()),
            Unit::WholeMilliseconds if self.entries.iter().all(is_whole) => return Ok(()),
            Unit::WholeMilliseconds => "have fractions, so they may not be milliseconds",
            Unit::Unknown => "may be in any",
            Unit::UsuallySeconds if self.are_durations_whole => {
                "are whole numbers, so they may not be seconds"
            }
            Unit::UsuallySeconds if sizes().are_too_slow(1) => {
                "are too long to be taken for seconds"
            }
            Unit::UsuallySeconds => return Ok(()),
            Unit::MillisecondsOrMicroseconds => match sizes().milliseconds_or_microseconds() {
                Ok(factor) => {
                    self.entries.iter_mut().for_each(|entry| entry.duration *= factor);
                    return Ok(());
                }
                Err(doubt) => doubt,
            },
        };
        let (separator, remedy) = match self.delimiter {
            None => (",".into(), self.format.remedy()),
            Some(delimiter) => (
                delimiter.escape_ascii().to_string(),
                "Envoy, Istio and JMeter log starts, and milliseconds".into(),
            ),
        };
        bail!(
            "its durations have no unit, and {doubt}. Say what its times and durations are, with a \
             header such as `start{separator}duration_ms`, `end{separator}duration_us` or \
             `end{separator}duration_s`. {remedy}"
        )
    }

    /// The step of its times. Zeros may have been added to whole seconds, or whole minutes.
    fn resolution(&self) -> Duration {
        let is_step = |step: &Duration| {
            self.entries
                .iter()
                .all(|entry| entry.end.as_nanosecond() % step.as_nanos() as i128 == 0)
        };
        let whole = [60, 1].map(Duration::from_secs).into_iter().find(is_step);
        whole.unwrap_or(Duration::from_secs(1) / 10u32.pow(self.decimals.min(9)))
    }

    /// A server logs each request as it ends, so in its log the ends hardly ever go back.
    fn is_in_order_of_starts(&self, resolution: Duration) -> bool {
        let margin = SignedDuration::try_from(resolution + 2 * EXACT).unwrap_or_default();
        let steps_back = |end: fn(&Entry) -> Timestamp| {
            let is_back = |pair: &&[Entry]| end(&pair[0]).duration_since(end(&pair[1])) > margin;
            self.entries.windows(2).filter(is_back).count()
        };
        let as_starts = steps_back(|it| it.end.checked_add(it.duration).unwrap_or(Timestamp::MAX));
        steps_back(|it| it.end) > 4 * as_starts + 2
    }
}
