//! Starts a command, and stands in for it: its signals and its exit status pass through ugc.

use std::{
    env,
    ffi::{CString, OsString},
    io::{self, Read},
    os::unix::process::CommandExt,
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{self, SigSet, Signal},
    unistd::{self, ForkResult, Gid, Pid, Uid, User},
};

use super::hold::{Event, Hold};
use crate::diagnostics;

const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

pub struct Command {
    pid: Pid,
    pub hold: Hold,
    /// Whether its `exec` succeeded.
    pub has_started: bool,
    pub status: Option<u8>,
}

impl Command {
    /// Must be called while ugc has only one thread. `mask` is the signal mask that ugc was given.
    pub fn start(words: &[OsString], mask: SigSet, follow: bool) -> Result<Self> {
        let mut command = std::process::Command::new(&words[0]);
        command.args(&words[1..]);
        let invoker = Invoker::from_sudo();
        let (mut gate, opener) = io::pipe()?;

        // SAFETY: there is no other thread, so the child finds no lock held.
        let pid = match unsafe { unistd::fork() }.context("cannot start the command")? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                // The gate opens when ugc closes it, or dies.
                drop(opener);
                let _ = gate.read(&mut [0]);
                let prepared = mask
                    .thread_set_mask()
                    .and_then(|()| invoker.map_or(Ok(()), |who| who.assume(&mut command)));
                let error = prepared.map_or_else(io::Error::from, |()| command.exec());
                diagnostics::write(&format!("ugc: cannot run {}: {error}\n", words[0].display()));
                let status = if error.kind() == io::ErrorKind::NotFound {
                    NOT_FOUND
                } else {
                    NOT_EXECUTABLE
                };
                // SAFETY: it ends the child without running what belongs to the parent.
                unsafe { libc::_exit(status) }
            }
        };
        let hold = Hold::new(pid, follow);
        drop(opener);
        Ok(Self { pid, hold, has_started: false, status: None })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// The next thing that needs ugc's attention. The process stands still until [`Hold::resume`].
    pub fn next_event(&mut self) -> Option<Event> {
        let event = self.hold.next_event()?;
        match event {
            Event::Loaded(pid) if pid == self.pid() => self.has_started = true,
            Event::Exited { pid, status } if pid == self.pid() => self.status = Some(status),
            _ => {}
        }
        Some(event)
    }

    pub fn forward(&self, signal: Signal) {
        if self.status.is_none() {
            // It has not been reaped, so the PID is still its own.
            let _ = signal::kill(self.pid, signal);
        }
    }
}

/// The user who ran sudo.
struct Invoker {
    uid: Uid,
    gid: Gid,
    account: Option<User>,
}

impl Invoker {
    fn from_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse::<u32>().ok();
        let (uid, gid) = (Uid::from_raw(id("SUDO_UID")?), Gid::from_raw(id("SUDO_GID")?));
        let applies = Uid::effective().is_root() && !uid.is_root();
        applies.then(|| Self { uid, gid, account: User::from_uid(uid).ok().flatten() })
    }

    fn assume(self, command: &mut std::process::Command) -> nix::Result<()> {
        match self.account {
            Some(User { name, dir, .. }) => {
                command.env("HOME", dir).env("USER", &name).env("LOGNAME", &name);
                unistd::initgroups(&CString::new(name).map_err(|_| nix::Error::EINVAL)?, self.gid)?;
            }
            None => unistd::setgroups(&[])?,
        }
        unistd::setgid(self.gid)?;
        unistd::setuid(self.uid)
    }
}
