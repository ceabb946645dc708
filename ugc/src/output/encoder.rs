//! The trait that each `--format` implements.

use std::{borrow::Cow, io::Write};

use crate::{
    analysis::directory::Directory,
    record::{Record, Span, Summary},
};

/// One output format. Each method appends to a buffer in memory, so none can fail or block.
pub trait Encoder {
    /// Takes any record but a collection, a stall or a summary.
    fn note(&mut self, record: &Record, out: &mut Vec<u8>);

    /// Takes every record, even one that options such as `-M` keep out of the rows.
    fn observe(&mut self, _: &Record, _: &Directory, _: &mut Vec<u8>) {}

    /// Takes a collection or a stall that was selected, with the descriptions of its rows.
    fn span(&mut self, span: &Span, rows: &[Cow<str>], out: &mut Vec<u8>);

    /// Takes summaries that belong together, worst first. Returns false if this format has no
    /// place for them.
    fn summaries(&mut self, _: &[Summary], _: &mut Vec<u8>) -> bool {
        false
    }

    /// Called when there are no more records for now. Writes whatever should not wait for the next
    /// one, such as a header.
    fn flush(&mut self, _: &mut Vec<u8>) {}

    fn finish(&mut self, _: &mut Vec<u8>) {}
}

/// Appends formatted text to a buffer.
pub fn put(out: &mut Vec<u8>, text: std::fmt::Arguments) {
    out.write_fmt(text).expect("memory takes all that is written");
}
