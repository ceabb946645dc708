//! Turns records into values: totals, the live heap, findings, comparisons and rankings.
//!
//! All of it follows from the records alone, so a replay gives the same as the live run. Nothing
//! here does I/O, reads a clock or names a runtime: what is particular to one is in its
//! [`Meanings`](crate::tuning::Meanings).

pub mod bound;
mod by_runtime;
pub mod compare;
mod coverage;
pub mod directory;
mod durations;
pub mod findings;
pub mod group;
mod lost_time;
pub mod memory;
pub mod metrics;
mod predecessor;
pub mod report;
pub mod requests;
mod slots;
pub mod standing;
pub mod summary;
mod sums;
pub mod thinning;
pub mod top;

pub use self::group::By;
pub use crate::record::units;
