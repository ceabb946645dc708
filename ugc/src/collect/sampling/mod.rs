//! Turns the scheduler's counters, sampled at both ends of a span, into its CPU time and the facts
//! of `--why`, and into the CPU time of the whole collector.

mod choice;
mod collector_time;
mod dedicated;
mod process_time;
mod rosters;
mod running_total;
mod sampler;
mod shared;
mod timed;
mod usage;
mod why;

pub use self::{
    sampler::{Sampler, Sampling},
    why::check_counters,
};
