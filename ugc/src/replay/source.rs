//! What a replay reads its records from: one recording, or the files of a history.

use anyhow::Result;

use crate::record::Record;

pub trait Source {
    /// Moves on to the next object. Returns false at the end.
    fn advance(&mut self) -> Result<bool>;

    /// The current object, unless it is of a type that is ignored.
    fn record(&self) -> Option<&Record>;

    /// The number of the line at which the last object began.
    fn line(&self) -> u64;

    /// Whether the next call of [`Self::advance`] may wait for input.
    fn has_caught_up(&self) -> bool;

    /// Whether the input has had any record, even one of a type that is ignored.
    fn has_had_records(&self) -> bool;
}
