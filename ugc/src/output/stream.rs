//! The sink of rows: encodes them for stdout or a file. If their reader falls too far behind, it
//! drops them, and says so at the gap.

use std::{borrow::Cow, mem};

use super::encoder::Encoder;
use crate::{
    analysis::directory::Directory,
    record::{Lost, Record, Span, Summary},
};

/// With this much waiting for the reader, collections and stalls are dropped...
const MAX_BYTES: usize = 8 << 20;
/// ...and with this much, also the rare records, such as summaries.
const MAX_BYTES_OF_ANY: usize = 2 * MAX_BYTES;

pub struct RowStream {
    encoder: Box<dyn Encoder>,
    pub(super) encoded: Vec<u8>,
    /// The bytes that were taken, and still wait for the reader.
    backlog: usize,
    /// The number of records that have been dropped since the last `lost` record.
    gap: u64,
    /// False in a replay, which waits for its reader.
    may_drop: bool,
}

impl RowStream {
    pub fn new(encoder: Box<dyn Encoder>, may_drop: bool) -> Self {
        Self { encoder, encoded: Vec::new(), backlog: 0, gap: 0, may_drop }
    }

    pub fn span(&mut self, span: &Span, rows: &[Cow<str>]) {
        if self.admits_row() {
            self.encoder.span(span, rows, &mut self.encoded);
        }
    }

    /// Counts the row as missing if there is no room for it.
    fn admits_row(&mut self) -> bool {
        let has_room = self.gap == 0 && self.waiting_bytes() < MAX_BYTES;
        self.gap += u64::from(!has_room);
        has_room
    }

    pub fn note(&mut self, record: &Record) {
        match record {
            // These come each second, and would cut one gap into many.
            Record::Cpu(_) | Record::Memory(_) if self.waiting_bytes() < MAX_BYTES_OF_ANY => {
                self.encoder.note(record, &mut self.encoded);
            }
            _ if self.waiting_bytes() < MAX_BYTES_OF_ANY => {
                self.mark_gap();
                self.encoder.note(record, &mut self.encoded);
            }
            // Without it, every later timestamp would be wrong.
            Record::Clock(_) => self.encoder.note(record, &mut self.encoded),
            Record::Lost(lost) => self.gap = self.gap.saturating_add(lost.count),
            _ => self.gap += 1,
        }
    }

    pub fn observe(&mut self, record: &Record, directory: &Directory) {
        if self.waiting_bytes() < MAX_BYTES {
            self.encoder.observe(record, directory, &mut self.encoded);
        }
    }

    /// Returns false if the format has no place for summaries.
    pub fn summaries(&mut self, batch: &[Summary]) -> bool {
        let (length, is_full) = (self.encoded.len(), self.waiting_bytes() >= MAX_BYTES_OF_ANY);
        let has_place = self.encoder.summaries(batch, &mut self.encoded);
        if has_place && is_full {
            self.encoded.truncate(length);
            self.gap += batch.len() as u64;
        }
        has_place
    }

    pub fn finish(&mut self) {
        self.mark_gap();
        self.encoder.finish(&mut self.encoded);
    }

    /// Rows resume once the reader has taken half of the backlog, so that gaps are few.
    pub fn set_backlog(&mut self, bytes: usize) {
        self.backlog = bytes;
        if self.waiting_bytes() < MAX_BYTES / 2 {
            self.mark_gap();
        }
    }

    pub fn buffered_bytes(&self) -> usize {
        self.encoded.len()
    }

    pub fn take(&mut self) -> Vec<u8> {
        self.encoder.flush(&mut self.encoded);
        mem::take(&mut self.encoded)
    }

    /// The bytes that count against the limits.
    fn waiting_bytes(&self) -> usize {
        if self.may_drop { self.backlog + self.encoded.len() } else { 0 }
    }

    fn mark_gap(&mut self) {
        let count = mem::take(&mut self.gap);
        if count > 0 {
            self.encoder.note(&Record::Lost(Lost { count }), &mut self.encoded);
            log::warn!(
                "{count} records are missing from the output here, because its reader was too \
                 slow: write to a file with -o"
            );
        }
    }
}
