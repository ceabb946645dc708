//! Turns the scheduler's counters, sampled at both ends of a span, into its CPU time and the facts
//! of `--why`.

mod choice;
mod process_time;
mod rosters;
mod sampler;
mod usage;
mod why;

pub use self::{
    sampler::{Sampler, Sampling},
    why::check_counters,
};
