//! The times, durations and PIDs in a file of requests. What could mean two things is refused.

use std::{borrow::Cow, iter, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use jiff::{Timestamp, civil::DateTime};

use crate::sys::{duration, text::printable};

const COMMON_LOG_TIME: &str = "%d/%b/%Y:%H:%M:%S%.f %z";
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

    /// Also returns how many decimals of a second it has.
    pub fn time(&mut self, cell: &str) -> Result<(Timestamp, u32)> {
        let cell = cell.trim_matches(['[', ']']);
        let date = match cell.as_bytes() {
            [_, _, b'/', ..] => Timestamp::strptime(COMMON_LOG_TIME, cell).ok(),
            [_, _, _, _, b'-', ..] => cell.parse().ok(),
            _ => None,
        };
        if let Some(time) = date {
            let fraction = cell.split_once(['.', ',']).map_or("", |(_, fraction)| fraction);
            return Ok((time, fraction.bytes().take_while(u8::is_ascii_digit).count() as u32));
        }
        let number = self.with_decimal_point(cell)?;
        if let Some(time) = since_1970(&number) {
            return Ok(time);
        }
        let shown = shown(cell);
        ensure!(
            cell.replace('/', "-").parse::<DateTime>().is_err(),
            "the time {shown} has no zone: add one, such as Z or +01:00"
        );
        ensure!(
            !(number.contains(['e', 'E']) && number.parse::<f64>().is_ok()),
            "the time {shown} has lost digits to scientific notation: format its column as a \
             number, with three decimals if it is in seconds"
        );
        bail!(
            "{shown} is not a time: give RFC 3339, such as 2026-03-01T14:05:00.250Z, or seconds or \
             milliseconds since 1970"
        )
    }

    /// A bare number counts in `unit` seconds.
    pub fn duration(&mut self, cell: &str, unit: f64) -> Result<Duration> {
        // Seconds have three decimals all the time. Smaller units are more often grouped.
        if self.has_decimal_commas && unit < 1.0 && !cell.contains(',') {
            ensure!(
                !cell.split_once('.').is_some_and(may_group),
                "the point in {} may mark decimals or thousands: save numbers without separators",
                shown(cell)
            );
        }
        duration::parse(&self.with_decimal_point(cell)?, unit).with_context(|| {
            format!("{} is not a duration: give a number, as in 0.25 or 250ms", shown(cell))
        })
    }

    /// Rewrites a number with a point as its decimal mark, and without thousands separators.
    pub fn with_decimal_point<'a>(&mut self, cell: &'a str) -> Result<Cow<'a, str>> {
        if !cell.contains([',', ' ', '\'', '\u{a0}', '\u{202f}']) && cell.matches('.').count() < 2 {
            return Ok(cell.into());
        }
        let cell = cell.replace(|c: char| c.is_whitespace() || c == '\'', "");
        let is_comma_decimal = match cell.split_once(',') {
            None if cell.matches('.').count() < 2 => return Ok(cell.into()),
            None => true,
            Some((_, rest)) if rest.contains([',', '.']) => false,
            Some(parts) => {
                if may_group(parts) && !self.has_decimal_commas {
                    bail!(
                        "the comma in {} may mark decimals or thousands: use a point, or no separator",
                        shown(&cell)
                    );
                }
                true
            }
        };
        self.has_decimal_commas |= is_comma_decimal;
        let (grouping, decimal) = if is_comma_decimal { ('.', ',') } else { (',', '.') };
        let mut groups = cell.split(decimal).next().unwrap_or_default().split(grouping).skip(1);
        Ok(match groups.all(is_thousands) {
            true => cell.replace(grouping, "").replace(decimal, ".").into(),
            false => cell.into(),
        })
    }
}

/// Whether the mark between these parts of a number may separate thousands.
fn may_group((whole, rest): (&str, &str)) -> bool {
    is_thousands(rest) && whole.len() <= 3 && !whole.starts_with('0')
}

fn is_thousands(group: &str) -> bool {
    group.chars().take_while(char::is_ascii_digit).count() == 3
}

/// A time from 2001 to 2286, and its decimals. Seconds have ten digits then, so the number of digits
/// tells the unit. A spreadsheet's count of days has fewer.
fn since_1970(number: &str) -> Option<(Timestamp, u32)> {
    const SECOND_DIGITS: usize = 10;
    const NANOSECOND_DIGITS: usize = 19;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if !matches!(whole.len(), 10 | 13 | 16 | 19) || !digits.clone().all(|it| it.is_ascii_digit()) {
        return None;
    }
    let digits = digits.chain(iter::repeat(b'0')).take(NANOSECOND_DIGITS);
    let nanoseconds = digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
    let decimals = whole.len() + fraction.len() - SECOND_DIGITS;
    Some((Timestamp::from_nanosecond(nanoseconds).ok()?, decimals as u32))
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
