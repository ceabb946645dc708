//! Which summaries to make, and what they hold.

use crate::analysis::group::By;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub by: By,
    pub interval_ns: Option<u64>,
    pub has_histogram: bool,
    /// Whether the triggers are only those of explicit collections.
    pub explicit_only: bool,
    pub is_replay: bool,
    /// Whether times are given as dates.
    pub is_dated: bool,
    /// Whether a process's summary waits for the others, to be ranked among them.
    pub gathers: bool,
}
