//! Runs a session on an event loop of its own.

use std::process::ExitCode;

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::{PATIENCE, Session, Settings, Targets};
use crate::{
    attach::{pacer, workers},
    bpf, output,
    process::Process,
    sys::diagnostics,
};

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

/// Each traced process takes a few descriptors, and on older kernels each probe takes one.
fn raise_file_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If the limit is reached, that is reported then.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}
