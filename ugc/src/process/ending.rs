//! How a process ended.

use std::process::ExitStatus;

#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub status: ExitStatus,
    /// Whether the OOM killer chose it. It may choose one that is exiting anyway.
    pub is_oom_victim: bool,
}
