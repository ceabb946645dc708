//! The records of a recording, one by one, and what is said of a line that is none.

use std::io::{self, Read};

use anyhow::{Error, Result, anyhow, bail, ensure};

use super::{
    batches::{Batch, Batches, Parsers},
    parse::{Fault, Parsed},
    source::Source,
};
use crate::record::{Record, SCHEMA};

/// For a file that fails before its first record. These are what users mistake for a recording.
const REMEDIES: &str = "A recording is what `ugc --format json -o FILE` writes: ugc's other formats \
    cannot be replayed. If it is compressed, use `zcat FILE | ugc --replay -` or the like. If it is \
    one JSON array, use `jq -c '.[]' FILE` in the same way, and if it is in UTF-16, \
    `iconv -f UTF-16 -t UTF-8 FILE`";

pub struct Recording {
    batches: Batches,
    batch: Batch,
    /// How many objects of `batch` have been taken.
    taken: usize,
    line: u64,
    has_had_records: bool,
    has_started: bool,
}

impl Recording {
    pub fn new(input: impl Read + Send + 'static) -> Result<Self> {
        Self::parsed_by(Parsers::Parallel, input)
    }

    pub fn parsed_by(parsers: Parsers, input: impl Read + Send + 'static) -> Result<Self> {
        Ok(Self {
            batches: Batches::start(input, parsers)?,
            batch: Batch::new(),
            taken: 0,
            line: 0,
            has_had_records: false,
            has_started: false,
        })
    }

    pub fn record_mut(&mut self) -> Option<&mut Record> {
        match &mut self.batch[self.taken - 1].1 {
            Parsed::Record(record) => Some(record),
            _ => None,
        }
    }

    fn next_object(&mut self) -> Result<bool> {
        while self.has_caught_up() {
            self.taken = 0;
            if !self.batches.advance(&mut self.batch)? {
                return Ok(false);
            }
        }
        self.line = self.batch[self.taken].0;
        self.taken += 1;
        Ok(true)
    }

    fn next_valid(&mut self) -> Result<bool> {
        if !self.next_object()? {
            return Ok(false);
        }
        let line = self.line;
        match &self.batch[self.taken - 1].1 {
            Parsed::Record(Record::Start(_)) if self.has_started => bail!(
                "line {line} starts a second recording, whose times count from another start: \
                 replay them one by one"
            ),
            Parsed::Record(Record::Start(_)) => self.has_started = true,
            Parsed::Record(_) | Parsed::Ignored => {}
            Parsed::Bad(Fault::NewerSchema(schema)) => bail!(
                "line {line}: its schema is {schema}, and this ugc reads up to {SCHEMA}: use a \
                 newer ugc"
            ),
            Parsed::Bad(Fault::Syntax { cause, is_cut_short }) => {
                let error = anyhow!(
                    "line {line} is not a record ({cause}): each must be one JSON object, in UTF-8"
                );
                if !is_cut_short || self.next_object().unwrap_or(true) {
                    return Err(error);
                }
                log::warn!("line {line}, the last, is cut short, and was left out");
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn with_remedies(&self, error: Error) -> Error {
        let is_newer = matches!(self.batch.first(), Some((_, Parsed::Bad(Fault::NewerSchema(_)))));
        if self.has_had_records || is_newer || error.is::<io::Error>() {
            return error;
        }
        anyhow!("{error}. {REMEDIES}")
    }
}

impl Source for Recording {
    fn advance(&mut self) -> Result<bool> {
        let has_more = self.next_valid().map_err(|error| self.with_remedies(error))?;
        self.has_had_records |= has_more;
        ensure!(self.has_had_records, "it holds no record. {REMEDIES}");
        Ok(has_more)
    }

    fn record(&self) -> Option<&Record> {
        match &self.batch[self.taken - 1].1 {
            Parsed::Record(record) => Some(record),
            _ => None,
        }
    }

    fn line(&self) -> u64 {
        self.line
    }

    fn has_caught_up(&self) -> bool {
        self.taken == self.batch.len()
    }

    fn has_had_records(&self) -> bool {
        self.has_had_records
    }
}
