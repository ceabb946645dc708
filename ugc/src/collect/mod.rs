//! Turns hits into records.
//!
//! The [`Reader`] takes each hit from the ring buffer, and gives it to the `stream` of its
//! attachment. That has it paired, follows the pauses that have not ended, and adds to each span
//! what a pairing does not know, such as its process and its CPU time.

mod dumps;
mod footprint;
mod hits;
mod literals;
mod reader;
mod sampling;
mod shortfall;
mod stream;
mod unended;

pub use self::{
    footprint::Footprint,
    hits::Hits,
    literals::Literals,
    reader::Reader,
    sampling::{Sampler, Sampling, check_counters},
    shortfall::Counted,
    stream::Source,
};
