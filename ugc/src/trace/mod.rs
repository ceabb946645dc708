//! A live trace, from the first attach to the last record.
//!
//! The event loop in [`session`] owns the [`tracer`], which tracks the processes that have probes,
//! and the [`reader`], which turns hits into records. Whatever may block has another thread: a
//! [`look`] at a process's files, the removal of probes, the [`guard`] of programs that copy their
//! code, and each sink.
//!
//! These modules use the following terms:
//!
//! - A *hit* is one firing of a probe.
//! - A *look* is one inspection of a process, which attaches probes to any new runtime in it.
//! - An *attachment* is the probes of one file's plan in one process. Its hits carry its number.
//! - A *pool* is the processes that map one file with a runtime. Only so many get a *slot* in it.
//! - The *hold* is the use of ptrace, in `launch`, to keep a started command stopped during a look.
//! - The *census*, in `discover`, finds the descendants of the targets that run a runtime.
//! - The *epoch* is the moment at which the trace began.
//! - A *callable* PID is one in ugc's own PID namespace, which its system calls take. It differs
//!   from the PID that is shown if `/proc` belongs to another namespace.

mod dumps;
mod guard;
mod imprint;
mod kernel;
mod literals;
mod look;
mod omissions;
mod pacer;
mod pools;
mod reader;
mod resident;
mod sampling;
mod session;
mod settings;
mod shortage;
mod signals;
mod subject;
#[cfg(test)]
mod tests;
mod tracer;
mod unended;
mod workers;

use std::{
    os::fd::{BorrowedFd, OwnedFd},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{Interest, unix::AsyncFd};

use self::session::Session;
pub use self::settings::{Settings, Targets};
use crate::{bpf, diagnostics, output, process::Process};

/// After a signal, how long ugc waits for a stalled reader of its output before it exits.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn run(settings: &Settings, output: &output::Settings) -> Result<ExitCode> {
    if let Targets::Pids(pids) = &settings.targets
        && let [pid] = pids[..]
    {
        // Report a mistyped PID first, before the user is told to use sudo and types a password.
        Process::named_by_user(pid)?;
    }
    bpf::check_support()?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(pacer::MAX_OVERLAPPING + workers::MAX_THREADS)
        .build()?;
    let status = runtime.block_on(async {
        match Session::new(settings, output) {
            Ok(session) => {
                // The limit is raised only now, so that a command inherits the original one.
                raise_file_limit();
                session.run().await
            }
            Err(error) => {
                let status = diagnostics::fail(error);
                diagnostics::flush(PATIENCE);
                status
            }
        }
    });
    // A thread may be stuck on a reader that has stopped reading, or on a file.
    runtime.shutdown_background();
    Ok(status)
}

/// Lets the event loop wait until `descriptor` can be read.
fn readiness(descriptor: BorrowedFd) -> Result<AsyncFd<OwnedFd>> {
    let own = descriptor.try_clone_to_owned()?;
    // SAFETY: the registration owns the descriptor, so it stays open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(own, Interest::READABLE) }
        .map_err(std::io::Error::from)?)
}

/// Each traced process takes a few descriptors, and on older kernels each probe takes one.
fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If the limit is reached, that is reported then.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}
