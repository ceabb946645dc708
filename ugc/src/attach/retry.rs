//! Tries a look again after a failure that may pass, such as a lack of file descriptors.

use std::{
    fs::File,
    io,
    time::{Duration, Instant},
};

use anyhow::Error;

use crate::sys::diagnostics::os_error;

/// The most descriptors that a look has open at once, beside those that it keeps.
const LOOK_DESCRIPTORS: usize = 8;
/// After this many tries, a trace that has nothing else to show gives up.
const FIRST_TRIES: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Retry {
    tries: u32,
    retry_at: Instant,
}

impl Retry {
    /// Notes one more failed try.
    pub fn after(earlier: Option<Self>) -> Self {
        let tries = earlier.map_or(1, |earlier| earlier.tries.saturating_add(1));
        let wait = FIRST_WAIT.saturating_mul(2u32.saturating_pow(tries)).min(LONGEST_WAIT);
        Self { tries, retry_at: Instant::now() + wait }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.retry_at
    }

    pub fn is_recent(&self) -> bool {
        self.tries < FIRST_TRIES
    }

    /// Whether the failure has just lasted long enough to be reported.
    pub fn is_due_for_warning(&self) -> bool {
        self.tries == FIRST_TRIES
    }
}

/// Fails unless a look will get the descriptors that it needs. Some files that a look opens are
/// optional, such as a debug file, so a failure to open one would be mistaken for its absence.
pub fn check_descriptors() -> io::Result<()> {
    let first = File::open("/proc/self")?;
    (1..LOOK_DESCRIPTORS).map(|_| first.try_clone()).collect::<io::Result<Vec<_>>>().map(drop)
}

/// Whether a lack of descriptors caused `error`.
pub fn is_short_of_descriptors(error: &Error) -> bool {
    matches!(os_error(error), Some(libc::EMFILE | libc::ENFILE))
}
