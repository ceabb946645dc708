//! The times, durations and PIDs in a file of requests. What could mean two things is refused.

use std::{borrow::Cow, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp, civil::DateTime};

use crate::sys::{duration, text::printable};

/// The plausible range of a Unix time in seconds, from 2001 to 2286. A time in milliseconds lies
/// outside it, and so does a spreadsheet's count of days.
const EPOCH_SECONDS: std::ops::Range<f64> = 1e9..1e10;
/// How much of a bad cell an error shows.
const MAX_SHOWN_CHARACTERS: usize = 60;

/// Knows what a comma means in this file's numbers.
pub struct Numbers {
    has_decimal_commas: bool,
}

impl Numbers {
    /// A spreadsheet separates cells by semicolons where the comma is the decimal mark.
    pub fn new(delimiter: u8) -> Self {
        Self { has_decimal_commas: delimiter == b';' }
    }

    pub fn time(&mut self, cell: &str) -> Result<Timestamp> {
        if let Ok(time) = cell.parse() {
            return Ok(time);
        }
        let shown = shown(cell);
        ensure!(
            cell.parse::<DateTime>().is_err(),
            "the time {shown} has no zone: add one, such as Z or +01:00"
        );
        let number = self.with_decimal_point(cell)?;
        ensure!(
            !(number.contains(['e', 'E']) && number.parse::<f64>().is_ok()),
            "the time {shown} has lost digits to scientific notation: format its column as a \
             number with three decimals"
        );
        let seconds = number.parse().ok().filter(|seconds| EPOCH_SECONDS.contains(seconds));
        // A float of that size would round the time to a quarter of a microsecond.
        let exact = seconds.and_then(|_| format!("{number}s").parse::<SignedDuration>().ok());
        exact.and_then(|time| Timestamp::from_duration(time).ok()).with_context(|| {
            format!(
                "{shown} is not a time: give RFC 3339, such as 2026-03-01T14:05:00.250Z, or \
                 seconds (not milliseconds) since 1970"
            )
        })
    }

    pub fn duration(&mut self, cell: &str) -> Result<Duration> {
        duration::parse(&self.with_decimal_point(cell)?, 1.0).with_context(|| {
            format!(
                "{} is not a duration: give seconds, or a unit, as in 0.25 or 250ms",
                shown(cell)
            )
        })
    }

    /// Rewrites a number with a point as its decimal mark, and without thousands separators.
    fn with_decimal_point<'a>(&mut self, cell: &'a str) -> Result<Cow<'a, str>> {
        if !cell.contains([',', ' ', '\'', '\u{a0}', '\u{202f}']) && cell.matches('.').count() < 2 {
            return Ok(cell.into());
        }
        let cell = cell.replace(|c: char| c.is_whitespace() || c == '\'', "");
        let is_comma_decimal = match cell.split_once(',') {
            None if cell.matches('.').count() < 2 => return Ok(cell.into()),
            None => true,
            Some((_, rest)) if rest.contains([',', '.']) => false,
            Some((whole, rest)) => {
                let digits = rest.chars().take_while(char::is_ascii_digit).count();
                let may_group = digits == 3 && whole.len() <= 3 && !whole.starts_with('0');
                if may_group && !self.has_decimal_commas {
                    bail!(
                        "the comma in {} may mark decimals or thousands: use a point",
                        shown(&cell)
                    );
                }
                true
            }
        };
        self.has_decimal_commas |= is_comma_decimal;
        let (grouping, decimal) = if is_comma_decimal { ('.', ',') } else { (',', '.') };
        let mut groups = cell.split(decimal).next().unwrap_or_default().split(grouping).skip(1);
        let is_thousands =
            |group: &str| group.chars().take_while(char::is_ascii_digit).count() == 3;
        Ok(match groups.all(is_thousands) {
            true => cell.replace(grouping, "").replace(decimal, ".").into(),
            false => cell.into(),
        })
    }
}

/// `None` if the server did not know it. gunicorn writes a PID as `<123>`.
pub fn pid(cell: &str) -> Result<Option<u32>> {
    if matches!(cell, "" | "-") {
        return Ok(None);
    }
    let pid = cell.trim_matches(['<', '>']).parse().ok();
    ensure!(pid.is_some(), "{} is not a PID: give a whole number, or `-`", shown(cell));
    Ok(pid)
}

fn shown(cell: &str) -> String {
    format!("\"{}\"", printable(&String::from_iter(cell.chars().take(MAX_SHOWN_CHARACTERS))))
}
