//! What to trace, and how.

use std::{ffi::OsString, time::Duration};

use crate::{bpf::LinkKind, probe::Wants, runtime::Runtime};

pub enum Targets {
    Pids(Vec<u32>),
    Everything,
    Command(Vec<OsString>),
}

impl Targets {
    /// The PIDs that the user named.
    pub fn pids(&self) -> &[u32] {
        match self {
            Self::Pids(pids) => pids,
            Self::Everything | Self::Command(_) => &[],
        }
    }
}

pub struct Settings {
    pub targets: Targets,
    /// The runtimes to look for.
    pub runtimes: Vec<&'static dyn Runtime>,
    /// Only the processes whose service or command line contains this.
    pub pattern: Option<String>,
    pub wants: Wants,
    pub follow: bool,
    /// Whether rows may come from more than one process.
    pub is_wide: bool,
    pub duration: Option<Duration>,
    /// `None` picks the best that the kernel offers.
    pub link_kind: Option<LinkKind>,
    pub verbose: bool,
}
