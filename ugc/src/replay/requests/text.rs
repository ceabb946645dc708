//! The lines of a file, whatever its compression, encoding and line ends.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

pub const MAX_LINE_BYTES: usize = 1 << 20;
/// How much of a file is searched for its layout.
const HEAD_BYTES: u64 = 256 << 10;
/// No text starts with it.
const GZIP_FIRST_BYTE: u8 = 0x1f;

/// Yields each line with its number.
pub struct Text<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    line_end: u8,
    number: usize,
}

impl<'a> Text<'a> {
    /// Also returns the first lines, which are not consumed.
    pub fn open(input: impl Read + 'a) -> io::Result<(String, Self)> {
        let mut input = BufReader::new(input);
        let bytes: Box<dyn Read> = match input.fill_buf()? {
            [GZIP_FIRST_BYTE, ..] => Box::new(MultiGzDecoder::new(input)),
            _ => Box::new(input),
        };
        let mut utf_8 =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let mut head = Vec::new();
        utf_8.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let line_end = if head.contains(&b'\n') { b'\n' } else { b'\r' };
        let lines = String::from_utf8_lossy(&head).replace(char::from(line_end), "\n");
        let input: Box<dyn Read> = Box::new(Cursor::new(head).chain(utf_8));
        Ok((lines, Self { input: BufReader::with_capacity(64 << 10, input), line_end, number: 0 }))
    }
}

impl Iterator for Text<'_> {
    type Item = io::Result<(usize, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = Vec::new();
        self.number += 1;
        let mut input = self.input.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        match input.read_until(self.line_end, &mut line) {
            Ok(0) => None,
            Ok(..=MAX_LINE_BYTES) => {
                line.truncate(line.trim_ascii_end().len());
                let line = String::from_utf8(line)
                    .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
                Some(Ok((self.number, line)))
            }
            Ok(_) => Some(Err(io::Error::other(format!(
                "line {} is over the limit of 1 MiB: remove it",
                self.number
            )))),
            Err(error) => Some(Err(error)),
        }
    }
}
