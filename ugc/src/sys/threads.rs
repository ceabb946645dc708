//! Starts the threads that keep slow work away from the event loop.

use std::{
    io,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::{Builder, JoinHandle},
    time::Duration,
};

use nix::sys::signal::{SigSet, SigmaskHow};

/// After this long, ugc warns that a thread is stuck on a file, and stops waiting for it.
pub const SLOW: Duration = Duration::from_secs(3);

/// Starts a thread that takes no signals. ugc reads its signals from a descriptor, which works only
/// while every thread blocks them.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let own_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = Builder::new().name(name.into()).spawn(work);
    own_mask.thread_set_mask()?;
    thread
}

/// Locks `mutex` even if a thread panicked with it, because probes must still be taken out then.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
