//! Reads records from JSON Lines that may have been through other tools.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Read},
};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Deserializer};

use super::foreign;
use crate::{
    record::{Class, Record, SCHEMA, Span, SpanReader},
    runtime,
};

/// A `gc` record takes under 4 KiB, or 800 KiB with a stack. The largest summary is under 1 MiB.
const MAX_LINE_BYTES: u64 = 1 << 20;
const READ_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    number: u64,
    has_had_records: bool,
    has_started: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self {
            input: BufReader::with_capacity(READ_BYTES, input),
            line: Vec::new(),
            number: 0,
            has_had_records: false,
            has_started: false,
        }
    }

    /// Whether the input has had any record, even one of a type that is ignored.
    pub fn has_had_records(&self) -> bool {
        self.has_had_records
    }

    /// The number of the last line that was read.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether all the input that has arrived is consumed, so that the next read may block.
    pub fn has_caught_up(&self) -> bool {
        self.input.buffer().is_empty() && self.number > 0
    }

    /// Reads the next line that is not blank, or the lines of an object that `jq` has spread over
    /// several. Returns the number of the first.
    fn read_object(&mut self) -> Result<Option<u64>> {
        self.line.clear();
        while self.trimmed().is_empty() {
            self.line.clear();
            if !self.append_line()? {
                return Ok(None);
            }
        }
        let first = self.number;
        if self.trimmed() == b"{" {
            let is_closed = |text: &[u8]| text.ends_with(b"\n}\n") || text.ends_with(b"\n}\r\n");
            while !is_closed(&self.line) && self.append_line()? {}
        }
        Ok(Some(first))
    }

    /// Returns false at the end of the input.
    fn append_line(&mut self) -> Result<bool> {
        let room = MAX_LINE_BYTES - self.line.len() as u64;
        let length = (&mut self.input).take(room + 1).read_until(b'\n', &mut self.line)?;
        self.number += 1;
        if let Some(explanation) =
            (self.number == 1).then(|| foreign::explain(&self.line)).flatten()
        {
            bail!(explanation);
        }
        ensure!(
            length as u64 <= room,
            "the record at line {} is over the limit of 1 MiB: is this a recording of ugc?",
            self.number
        );
        Ok(length > 0)
    }

    fn trimmed(&self) -> &[u8] {
        self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line).trim_ascii()
    }

    pub fn next_record(&mut self) -> Result<Option<Record>> {
        loop {
            let Some(number) = self.read_object()? else { return Ok(None) };
            match parse(self.trimmed()) {
                Ok(None) => self.has_had_records = true,
                Ok(Some(Record::Start(_))) if self.has_started => {
                    bail!(
                        "line {number} starts a second recording, whose times count from another \
                         start: replay them one by one"
                    );
                }
                Ok(Some(record)) => {
                    self.has_had_records = true;
                    self.has_started |= matches!(record, Record::Start(_));
                    return Ok(Some(record));
                }
                Err(Fault::Newer(schema)) => bail!(
                    "line {number}: its schema is {schema}, and this ugc reads up to {SCHEMA}: \
                     use a newer ugc"
                ),
                Err(Fault::Json(error)) if error.is_eof() && self.is_at_end()? => {
                    log::warn!("line {number}, the last, is cut short, and was left out");
                    return Ok(None);
                }
                Err(Fault::Json(error)) => {
                    let cause = error.to_string().replace(" at line 1 column", " at column");
                    bail!(
                        "line {number} is not a record ({cause}): each must be one JSON object, \
                         in UTF-8"
                    );
                }
            }
        }
    }

    /// Whether only white space is left.
    fn is_at_end(&mut self) -> io::Result<bool> {
        let first_other = (&mut self.input)
            .bytes()
            .find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        Ok(first_other.transpose()?.is_none())
    }
}

enum Fault {
    Json(serde_json::Error),
    Newer(u64),
}

/// Returns `None` for a record of an unknown type, and for a summary, which a replay computes anew.
fn parse(line: &[u8]) -> Result<Option<Record>, Fault> {
    #[derive(Deserialize)]
    struct Tag<'a> {
        #[serde(borrow)]
        r#type: Cow<'a, str>,
    }
    #[derive(Deserialize)]
    struct Version {
        schema: u64,
    }
    fn read<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, Fault> {
        serde_json::from_slice(line).map_err(Fault::Json)
    }

    let read_span = |class| {
        let mut json = serde_json::Deserializer::from_slice(line);
        let span = json.deserialize_map(SpanReader(class)).map_err(Fault::Json)?;
        json.end().map(|()| span).map_err(Fault::Json)
    };

    // Nearly all lines start like this, and need no extra pass to find their type.
    let tag =
        if line.starts_with(br#"{"type":"gc","#) { "gc".into() } else { read::<Tag>(line)?.r#type };
    Ok(Some(match &*tag {
        "start" => match read::<Version>(line)?.schema {
            ..=SCHEMA => Record::Start(read(line)?),
            newer => return Err(Fault::Newer(newer)),
        },
        "clock" => Record::Clock(read(line)?),
        "process" => Record::Process(read(line)?),
        "gc" => Record::Span(completed(read_span(Class::Collection)?)),
        "stall" => Record::Span(read_span(Class::Stall)?),
        "ongoing" => Record::Span(read_span(Class::Ongoing)?),
        "lost" => Record::Lost(read(line)?),
        "untraced" => Record::Untraced(read(line)?),
        "memory" => Record::Memory(read(line)?),
        "usage" => Record::Usage(read(line)?),
        "exit" => Record::Exit(read(line)?),
        _ => return Ok(None),
    }))
}

/// Fills in what a recording does not say, by asking the runtime's module: which heap the
/// collection worked on and, for old recordings, whether its reason means that it was explicit.
fn completed(mut collection: Span) -> Span {
    if let Some(runtime) =
        runtime::ALL.iter().find(|known| known.language() == &*collection.language)
    {
        collection.heap = runtime.heap_of(collection.tid);
        let facts = &mut collection.facts;
        facts.explicit = facts.explicit.or(runtime.is_explicit(facts.reason.as_deref()));
    }
    collection
}
