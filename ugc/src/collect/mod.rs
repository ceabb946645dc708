//! Turns hits into records.

mod dumps;
pub mod literals;
pub mod reader;
pub mod resident;
pub mod sampling;
mod unended;
pub mod why;
