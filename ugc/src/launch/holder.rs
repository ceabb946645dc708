//! The process that runs the hold.
//!
//! A tracee waits for its tracer at each fork and signal. If that were ugc itself, then whoever
//! stopped ugc would stop the command too.

use std::{
    os::fd::{AsFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
};

use anyhow::{Context, Result};
use nix::{
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigSet, Signal},
        wait::{self, Id, WaitPidFlag},
    },
    unistd::{self, ForkResult, Pid},
};

use super::{
    hold,
    inherited::set_ignored,
    protocol::{self, Link, Report, Request},
    stop::StopTable,
    sys,
    tree::ProcessTree,
};
use crate::process::{Namespace, pidfd_open};

pub struct Holder {
    pub(super) link: Link<Request, Report>,
    pub(super) stops: StopTable,
    pub(super) tree: ProcessTree,
    pub(super) process: HolderProcess,
}

/// Dropping this ends the holder, and so the hold.
pub(super) struct HolderProcess(OwnedFd);

impl Holder {
    /// Must be called before ugc starts a thread, because the holder goes on without an `exec`.
    /// With `follow`, the children of a runtime are members too.
    pub fn fork(follow: bool) -> Result<Self> {
        let (tree, stops) = (ProcessTree::new(Namespace::of_proc()?), StopTable::new()?);
        let (link, their_link) = protocol::connect().context("socketpair")?;
        // SAFETY: there is no other thread that could hold a lock.
        match unsafe { unistd::fork() }.context("fork")? {
            ForkResult::Parent { child } => {
                Ok(Self { link, stops, tree, process: HolderProcess(pidfd_open(child)?) })
            }
            ForkResult::Child => {
                drop(link);
                let serve = || {
                    stand_apart().and_then(|()| hold::serve::run(follow, tree, stops, their_link))
                };
                let _ = panic::catch_unwind(AssertUnwindSafe(serve));
                // SAFETY: it ends the child without running what belongs to the parent.
                unsafe { libc::_exit(0) }
            }
        }
    }
}

/// Keeps what is meant for ugc or its job, such as `pkill -STOP ugc`, from reaching the holder.
fn stand_apart() -> Result<()> {
    SigSet::all().thread_block()?;
    prctl::set_name(c"holder")?;
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    // A tracer that ignores SIGCHLD is not told of stops.
    set_ignored(Signal::SIGCHLD, false)?;
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}

impl Drop for HolderProcess {
    /// It would also end by itself after ugc, but stay a zombie where nothing reaps orphans.
    fn drop(&mut self) {
        if sys::signal_through(&self.0, libc::SIGKILL).is_ok() {
            let _ = wait::waitid(Id::PIDFd(self.0.as_fd()), WaitPidFlag::WEXITED);
        }
    }
}
