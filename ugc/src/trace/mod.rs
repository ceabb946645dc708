//! A live trace, from the first attach to the last record.

mod reader;
mod session;
mod settings;
mod signals;
mod subject;
mod tracer;

use std::{
    os::fd::{BorrowedFd, OwnedFd},
    process::ExitCode,
};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{Interest, unix::AsyncFd};

use self::session::Session;
pub use self::settings::{Settings, Targets};
use crate::{bpf, output, process::Process};

/// Removing probes mostly waits for the kernel, so many processes are let go at once.
const MAX_DETACHING_THREADS: usize = 512;
const DETACHING_STACK_BYTES: usize = 128 << 10;

pub fn run(config: &Settings, output: &output::Settings) -> Result<ExitCode> {
    let targets = &config.targets;
    if let Targets::Pids(pids) = targets
        && let [pid] = pids[..]
    {
        // A mistyped PID is worth hearing of before a password is asked for.
        Process::named_by_user(pid)?;
    }
    bpf::check_support()?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_DETACHING_THREADS)
        .thread_stack_size(DETACHING_STACK_BYTES)
        .build()?;
    let outcome = runtime.block_on(async {
        let session = Session::new(config, output)?;
        // Only now, so that a command has the limit that ugc was given.
        raise_file_limit();
        session.run(targets).await
    });
    // A thread may be stuck on a reader that has stopped reading.
    runtime.shutdown_background();
    outcome
}

/// Lets the event loop wait until `descriptor` can be read.
fn readiness(descriptor: BorrowedFd) -> Result<AsyncFd<OwnedFd>> {
    let own = descriptor.try_clone_to_owned()?;
    // SAFETY: the registration owns the descriptor, so it stays open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(own, Interest::READABLE) }
        .map_err(std::io::Error::from)?)
}

/// Each watched process takes two descriptors, and on older kernels each probe takes one.
fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If the limit is reached, that is reported then.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}
