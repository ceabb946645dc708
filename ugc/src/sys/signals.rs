//! Signals, read from a descriptor.

use std::{
    mem,
    os::fd::{AsFd, OwnedFd},
    ptr,
};

use anyhow::Result;
use nix::sys::{
    signal::Signal,
    signalfd::{SfdFlags, SignalFd},
};
use tokio::io::unix::AsyncFd;

pub struct Signals(AsyncFd<OwnedFd>, SignalFd);

impl Signals {
    /// Takes over the signals that end a trace without a command.
    pub fn block() -> Result<Self> {
        let mut signals = Signal::SIGINT | Signal::SIGTERM | Signal::SIGQUIT;
        // Under nohup, SIGHUP must stay ignored. The kernel queues a blocked signal even if it is
        // ignored.
        if !is_ignored(Signal::SIGHUP) {
            signals.add(Signal::SIGHUP);
        }
        signals.thread_block()?;
        let descriptor =
            SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self(super::readiness(descriptor.as_fd())?, descriptor))
    }

    pub async fn next(&self) -> Result<()> {
        loop {
            let mut ready = self.0.readable().await?;
            match self.1.read_signal()? {
                Some(_) => return Ok(()),
                None => ready.clear_ready(),
            }
        }
    }
}

pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: without a new action, this only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as libc::c_int, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
