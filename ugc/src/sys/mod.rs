//! Plumbing that knows nothing of garbage collection.

pub mod blocking;
pub mod clock;
pub mod diagnostics;
pub mod duration;
pub mod invoker;
pub mod signals;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
pub mod static_glibc;
pub mod text;
pub mod threads;

use std::os::fd::{BorrowedFd, OwnedFd};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{Interest, unix::AsyncFd};

/// Lets the event loop wait until `descriptor` can be read.
pub fn readiness(descriptor: BorrowedFd) -> Result<AsyncFd<OwnedFd>> {
    let own = descriptor.try_clone_to_owned()?;
    // SAFETY: the registration owns the descriptor, so it stays open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(own, Interest::READABLE) }
        .map_err(std::io::Error::from)?)
}

/// Each traced process takes a few descriptors, and each file of a history that is replayed takes one.
pub fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If the limit is reached, that is reported then.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}
