//! Splits JSON Lines into the texts of their objects. The file may have been through other tools.

use std::{
    io::{BufRead, BufReader, Read},
    ops::Range,
};

use anyhow::{Result, ensure};

/// A `gc` record takes under 4 KiB, or 800 KiB with a stack. The largest summary is under 1 MiB.
const MAX_OBJECT_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 64 << 10;
/// A record is far larger than a short line, so a block is bounded in objects as well as in bytes.
const MAX_OBJECTS_IN_BLOCK: usize = 512;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Lines<R> {
    input: BufReader<R>,
    /// The number of the last line that was read.
    number: u64,
}

/// Consecutive objects.
#[derive(Default)]
pub struct Block {
    text: Vec<u8>,
    /// The number of each object's first line, and its place in `text`.
    objects: Vec<(u64, Range<usize>)>,
}

impl Block {
    pub fn objects(&self) -> impl ExactSizeIterator<Item = (u64, &[u8])> {
        self.objects.iter().map(|(line, place)| (*line, trimmed(&self.text[place.clone()])))
    }
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(READ_BYTES, input), number: 0 }
    }

    /// Refills `block`, and returns false at the end of the input. The block ends where a further
    /// line would take another read, which on a pipe may wait for long. After an error it holds the
    /// objects that came before.
    pub fn read_block(&mut self, block: &mut Block) -> Result<bool> {
        let Block { text, objects } = block;
        text.clear();
        objects.clear();
        loop {
            let (line, start) = (self.number + 1, text.len());
            if !self.append_line(text, start)? {
                return Ok(false);
            }
            match trimmed(&text[start..]) {
                b"" => text.truncate(start),
                first_line => {
                    // `jq` spreads an object over several lines.
                    let is_open = first_line == b"{";
                    while is_open && !ends_spread_object(text) && self.append_line(text, start)? {}
                    objects.push((line, start..text.len()));
                }
            }
            let has_line = memchr::memchr(b'\n', self.input.buffer()).is_some();
            if !has_line || objects.len() == MAX_OBJECTS_IN_BLOCK || text.len() >= READ_BYTES {
                return Ok(true);
            }
        }
    }

    /// Adds a line to the object that begins at `start`. Returns false at the end of the input.
    fn append_line(&mut self, text: &mut Vec<u8>, start: usize) -> Result<bool> {
        let room = MAX_OBJECT_BYTES - (text.len() - start);
        let length = (&mut self.input).take(room as u64 + 1).read_until(b'\n', text)?;
        self.number += 1;
        ensure!(length <= room, "the record at line {} is over the limit of 1 MiB", self.number);
        Ok(length > 0)
    }
}

fn trimmed(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii()
}

fn ends_spread_object(text: &[u8]) -> bool {
    text.ends_with(b"\n}\n") || text.ends_with(b"\n}\r\n")
}
