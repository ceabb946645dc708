//! Turns records into values: totals, the live heap, findings, comparisons and rankings.
//!
//! All of it follows from the records alone, so a replay gives the same as the live run. Nothing
//! here does I/O, reads a clock or names a runtime.

pub mod compare;
mod coverage;
pub mod directory;
pub mod durations;
pub mod findings;
pub mod live;
pub mod lost_time;
pub mod report;
pub mod requests;
mod slots;
pub mod summary;
pub mod top;
pub mod units;

pub use self::directory::By;
