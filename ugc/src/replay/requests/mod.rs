//! Reads a file of requests: CSV or TSV with the columns `time`, `duration` and perhaps `pid`, as a
//! server logs it or a spreadsheet saves it.

mod cells;

use std::{io::Read, mem, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{Position, ReaderBuilder, StringRecord, Trim};
use jiff::Timestamp;

use self::cells::Numbers;

/// The largest file that is read, which holds about ten million requests.
const MAX_BYTES: u64 = 256 << 20;
const DELIMITERS: [u8; 4] = *b",\t;|";
/// A title or notes may come before the header, which must be within this many rows.
const MAX_ROWS_TO_HEADER: usize = 20;

/// A request, as the file gives it.
pub struct Entry {
    pub end: Timestamp,
    pub duration: Duration,
    pub pid: Option<u32>,
}

/// Where a file has its times, durations and PIDs.
struct Columns {
    delimiter: u8,
    /// The rows before the first request.
    skipped: usize,
    time: usize,
    duration: usize,
    pid: Option<usize>,
}

pub fn read(input: impl Read) -> Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of 256 MiB: split it");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);

    let columns = find_columns(&text)?;
    let (mut numbers, mut requests) = (Numbers::new(columns.delimiter), Vec::new());
    let (mut width, mut has_warned) = (None, false);
    for row in rows(&text, columns.delimiter).skip(columns.skipped.saturating_sub(1)) {
        let row = row?;
        let width = *width.get_or_insert(row.len());
        // Files that were joined have their header again.
        if row.iter().all(str::is_empty) || !columns_named(&row, "time").is_empty() {
            continue;
        }
        let cell = |column| row.get(column).unwrap_or_default();
        // The column may hold something else by that name, and the answer does not need it.
        let pid = cells::pid(columns.pid.map_or("", cell)).unwrap_or_else(|error| {
            if !mem::replace(&mut has_warned, true) {
                let line = line(&text, row.position());
                log::warn!("line {line} of the requests: {error}. Such cells are ignored");
            }
            None
        });
        let mut request = || {
            ensure!(
                row.iter().skip(width).all(str::is_empty),
                "it has more cells than the first row: write numbers with a decimal point"
            );
            let end = numbers.time(cell(columns.time))?;
            Ok(Entry { end, duration: numbers.duration(cell(columns.duration))?, pid })
        };
        requests.push(request().with_context(|| format!("line {}", line(&text, row.position())))?);
    }
    ensure!(!requests.is_empty(), "it holds no request");
    Ok(requests)
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    builder.comment(Some(b'#')).from_reader(text.as_bytes()).into_records()
}

fn columns_named(row: &StringRecord, name: &str) -> Vec<usize> {
    let is_named = |&column: &usize| row[column].trim_matches('"').eq_ignore_ascii_case(name);
    (0..row.len()).filter(is_named).collect()
}

/// Finds the delimiter and the columns, by trying each delimiter until one yields a header.
/// Servers log no header, so a file of just those columns, in order, needs none.
fn find_columns(text: &str) -> Result<Columns> {
    for delimiter in DELIMITERS {
        for (index, row) in rows(text, delimiter).flatten().take(MAX_ROWS_TO_HEADER).enumerate() {
            match [&columns_named(&row, "time")[..], &columns_named(&row, "duration")] {
                [&[time], &[duration]] => {
                    let pid = columns_named(&row, "pid").first().copied();
                    return Ok(Columns { delimiter, skipped: index + 1, time, duration, pid });
                }
                [[], _] | [_, []] => {}
                _ => bail!(
                    "line {}: two columns are called `time` or `duration`: rename one",
                    line(text, row.position())
                ),
            }
        }
    }
    let is_headless = |&delimiter: &u8| {
        let first = rows(text, delimiter).flatten().next();
        first.is_some_and(|row| {
            let has_columns = row.len() == 2 || (row.len() == 3 && cells::pid(&row[2]).is_ok());
            has_columns && Numbers::new(delimiter).time(&row[0]).is_ok()
        })
    };
    let delimiter = DELIMITERS.into_iter().find(is_headless).ok_or_else(|| {
        anyhow!(
            "line 1: there is no header with the columns `time` and `duration`: give CSV or TSV \
             that has both, or has no header and just those two, and perhaps a PID as the third"
        )
    })?;
    Ok(Columns { delimiter, skipped: 0, time: 0, duration: 1, pid: Some(2) })
}

/// The line number of a row. The `csv` crate's position points at any blank lines and comments
/// before the row, so those are skipped.
fn line(text: &str, position: Option<&Position>) -> usize {
    let (before, rest) = text.split_at(position.map_or(0, |position| position.byte() as usize));
    let skipped = rest.lines().take_while(|line| line.is_empty() || line.starts_with('#'));
    before.matches('\n').count() + skipped.count() + 1
}
