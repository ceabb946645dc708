//! JSON Lines: the records themselves.

use std::{borrow::Cow, io};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::encoder::Encoder;
use crate::{
    record::{Record, Span, Summary},
    sys::text::is_unsafe,
};

pub struct JsonLines;

/// A JSON formatter that also escapes the control characters that JSON allows in strings, since a
/// terminal would obey them.
struct Printable;

impl Formatter for Printable {
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        writer: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (position, found) in text.char_indices().filter(|&(_, c)| is_unsafe(c)) {
            write!(writer, "{}\\u{:04x}", &text[written..position], u32::from(found))?;
            written = position + found.len_utf8();
        }
        writer.write_all(&text.as_bytes()[written..])
    }
}

pub fn write(value: &impl Serialize, out: &mut Vec<u8>) {
    value
        .serialize(&mut Serializer::with_formatter(out, Printable))
        .expect("records have string keys");
}

pub fn line(value: &impl Serialize, out: &mut Vec<u8>) {
    write(value, out);
    out.push(b'\n');
}

/// Gives a summary the `type` that every [`Record`] has.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Tagged<'a> {
    Summary(&'a Summary),
}

impl Encoder for JsonLines {
    fn note(&mut self, record: &Record, out: &mut Vec<u8>) {
        line(record, out);
    }

    fn span(&mut self, span: &Span, _: &[Cow<str>], out: &mut Vec<u8>) {
        line(span, out);
    }

    fn summaries(&mut self, batch: &[Summary], out: &mut Vec<u8>) -> bool {
        batch.iter().for_each(|summary| line(&Tagged::Summary(summary), out));
        true
    }
}
