//! The state that ugc was started with and then changes for its own use. The command gets it back.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use nix::sys::{
    resource::{Resource, getrlimit, rlim_t, setrlimit},
    signal::{self, SigHandler, SigSet, SigmaskHow, Signal},
};

use crate::sys::signals::is_ignored;

/// The signal mask, the disposition of SIGCHLD and the limit on open files that ugc was started
/// with.
#[derive(Clone, Copy)]
pub struct Inherited {
    blocked: SigSet,
    ignores_sigchld: bool,
    open_files: (rlim_t, rlim_t),
}

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before it calls `main`, so only a constructor can see the
/// disposition that ugc was started with.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        IGNORED_SIGPIPE.store(is_ignored(Signal::SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// The signals that the supervisor reads: all but those that report a fault in ugc itself.
pub(super) fn supervised_signals() -> SigSet {
    use Signal::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    let mut signals = SigSet::all();
    for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
        signals.remove(fault);
    }
    signals
}

/// Blocks the signals that the supervisor reads, and returns the state to restore in the command.
/// ugc's other threads must already block all signals, and its limit on open files must not have
/// been raised yet.
pub fn block_signals() -> Result<Inherited> {
    let inherited = Inherited {
        blocked: supervised_signals().thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
        ignores_sigchld: is_ignored(Signal::SIGCHLD),
        open_files: getrlimit(Resource::RLIMIT_NOFILE)?,
    };
    // If SIGCHLD stayed ignored, the kernel would reap the command and discard its status.
    set_ignored(Signal::SIGCHLD, false)?;
    Ok(inherited)
}

impl Inherited {
    /// Restores this state in the child, between `fork` and `exec`. This is async-signal-safe.
    pub(super) fn restore(&self) -> nix::Result<()> {
        let (soft, hard) = self.open_files;
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        set_ignored(Signal::SIGCHLD, self.ignores_sigchld)?;
        set_ignored(Signal::SIGPIPE, IGNORED_SIGPIPE.load(Ordering::Relaxed))?;
        self.blocked.thread_set_mask()
    }
}

pub(super) fn set_ignored(signal: Signal, is_ignored: bool) -> nix::Result<()> {
    let disposition = if is_ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: no handler is installed.
    unsafe { signal::signal(signal, disposition) }.map(drop)
}
