//! Reads CSV or TSV that has a column of times and one of durations.

use std::{
    io::{self, Cursor, Read},
    mem,
};

use anyhow::{Context, Result, bail, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use super::{
    cells::{self, Numbers},
    formats::{FORMATS, Format, Layout, Meaning, Table},
    logged::{Lines, Logged},
    text::{MAX_LINE_BYTES, Text},
};

pub const DELIMITERS: [u8; 5] = *b",\t;| ";
/// A title or notes may come before the header, which must be within this many rows.
const MAX_ROWS_TO_HEADER: usize = 20;
/// How JMeter's message starts in a row that adds up other rows.
const TRANSACTION: &str = "Number of samples in transaction";

/// Where a table has its times, durations and PIDs.
pub struct Columns {
    format: &'static Format,
    meaning: Meaning,
    delimiter: u8,
    /// With its line.
    header: Option<(usize, StringRecord)>,
    time: usize,
    duration: usize,
    pid: Option<usize>,
}

/// A header of just a time and a duration, which may stand above a server's log too.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub line: usize,
    pub meaning: Meaning,
}

/// Yields each row that is not empty, with the number of its first line.
pub struct Rows<I>(Reader<Feed<I>>);

/// Gives `csv` one line at a time, so that the line of each row is known.
struct Feed<I> {
    lines: I,
    line: Cursor<String>,
    /// The first line and the size of the row that is being read.
    row: Option<(usize, usize)>,
}

pub fn read(text: Text, columns: Columns) -> Result<Logged> {
    let mut logged = Logged::of_table(columns.format, columns.meaning, columns.delimiter);
    let (header_line, header) = columns.header.unzip();
    let (mut width, mut has_warned) = (header.as_ref().map(StringRecord::len), false);
    let mut transactions = Lines::default();
    for row in Rows::new(text, columns.delimiter) {
        let (line, row) = row?;
        let cell = |column| row.get(column).unwrap_or_default().trim();
        // Files that were joined have their header again.
        let is_header = |header: &StringRecord| {
            cell(columns.time).trim_start_matches('\u{feff}') == &header[columns.time]
        };
        if Some(line) <= header_line || header.as_ref().is_some_and(is_header) {
            continue;
        }
        if row.iter().any(|cell| cell.starts_with(TRANSACTION)) {
            transactions.add(line);
            continue;
        }
        // The column may hold something else by that name, and the answer does not need it.
        let pid = cells::pid(columns.pid.map_or("", cell)).unwrap_or_else(|error| {
            if !mem::replace(&mut has_warned, true) {
                log::warn!("line {line} of the requests: {error}. Such cells are ignored");
            }
            None
        });
        ensure!(
            row.iter().skip(*width.get_or_insert(row.len())).all(|cell| cell.trim().is_empty()),
            "line {line}: it has more cells than the first row: write numbers with a decimal point"
        );
        (logged.add(cell(columns.time), cell(columns.duration), pid))
            .with_context(|| format!("line {line}"))?;
    }
    transactions.warn("with the sum of a transaction");
    Ok(logged)
}

impl Columns {
    /// Tries each delimiter until one yields a header. Servers log no header, so a table with its
    /// format's columns, in order, needs none.
    pub fn find(head: &str) -> Result<Option<Self>> {
        let tables = || {
            FORMATS.iter().filter_map(|format| match &format.layout {
                Layout::Table(table) => Some((format, table)),
                _ => None,
            })
        };
        for delimiter in DELIMITERS {
            for (line, row) in first_rows(head, delimiter).take(MAX_ROWS_TO_HEADER) {
                // Any sentence may have those words.
                if delimiter == b' ' && row.len() > 3 {
                    continue;
                }
                for (format, table) in tables() {
                    let columns = Self::of_header(format, table, delimiter, line, &row);
                    if let Some(columns) = columns.with_context(|| format!("line {line}"))? {
                        return Ok(Some(columns));
                    }
                }
            }
        }
        Ok(DELIMITERS.into_iter().find_map(|delimiter| {
            let (_, row) = first_rows(head, delimiter).next()?;
            // Any number will do for a time: reading it will say what is wrong with it.
            let is_number = row[0].replace(',', ".").parse::<f64>().is_ok();
            let has_time = is_number || Numbers::new(delimiter).time(&row[0]).is_ok();
            let has_duration = row.get(1)?.starts_with(|c: char| c.is_ascii_digit() || c == '.');
            let (format, _) =
                tables().find(|(_, table)| has_time && has_duration && (table.is_row)(&row))?;
            let (meaning, pid) = (format.meaning, Some(2).filter(|_| row.len() <= 3));
            Some(Self { format, meaning, delimiter, header: None, time: 0, duration: 1, pid })
        }))
    }

    fn of_header(
        format: &'static Format,
        table: &Table,
        delimiter: u8,
        line: usize,
        row: &StringRecord,
    ) -> Result<Option<Self>> {
        let letters = |cell: &str| cell.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let names = Vec::from_iter(row.iter().map(letters));
        let Some(((time, moment), (duration, unit))) =
            first_of(&names, table.times).zip(first_of(&names, table.durations))
        else {
            return Ok(None);
        };
        for column in [time, duration] {
            if names[column + 1..].contains(&names[column]) {
                bail!("two columns are called `{}`: rename one", names[column]);
            }
        }
        Ok(Some(Self {
            format,
            meaning: Meaning { time: moment, unit },
            delimiter,
            header: Some((line, row.clone())),
            time,
            duration,
            pid: names.iter().position(|name| name == "pid"),
        }))
    }

    pub fn declaration(&self) -> Option<Declaration> {
        let (line, header) = self.header.as_ref()?;
        let names = header.iter().filter(|cell| !cell.is_empty());
        (names.count() == 2).then_some(Declaration { line: *line, meaning: self.meaning })
    }
}

/// The column of the first of `wanted` that is among `names`, and its meaning.
fn first_of<T: Copy>(names: &[String], wanted: &[(&str, T)]) -> Option<(usize, T)> {
    let column = |wanted: &str| names.iter().position(|name| name == wanted);
    wanted.iter().find_map(|&(wanted, meaning)| Some((column(wanted)?, meaning)))
}

pub fn first_rows(head: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let rows = Rows::new((1..).zip(head.lines().map(String::from)).map(Ok), delimiter);
    rows.map_while(Result::ok).map(|(line, row)| (line, row.iter().map(str::trim).collect()))
}

impl<I: Iterator<Item = io::Result<(usize, String)>>> Rows<I> {
    pub fn new(lines: I, delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        Self(builder.from_reader(Feed { lines, line: Cursor::default(), row: None }))
    }
}

impl<I: Iterator<Item = io::Result<(usize, String)>>> Iterator for Rows<I> {
    type Item = io::Result<(usize, StringRecord)>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut row = StringRecord::with_capacity(256, 32);
        loop {
            match self.0.read_record(&mut row) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(io::Error::other(error.to_string()))),
            }
            let (line, _) = self.0.get_mut().row.take().unwrap_or_default();
            if !row.as_slice().trim().is_empty() {
                return Some(Ok((line, row)));
            }
        }
    }
}

impl<I: Iterator<Item = io::Result<(usize, String)>>> Read for Feed<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.line.position() == self.line.get_ref().len() as u64 {
            let next = self.lines.next().transpose()?;
            if let Some((first, size)) = self.row
                && (next.is_none() || size > MAX_LINE_BYTES)
            {
                return Err(io::Error::other(format!("line {first}: a quote is not closed")));
            }
            let Some((number, line)) = next else { break };
            if !line.is_empty() && (self.row.is_some() || !line.starts_with('#')) {
                self.row.get_or_insert((number, 0)).1 += line.len();
                self.line = Cursor::new(line + "\n");
            }
        }
        self.line.read(buffer)
    }
}
