//! Signals, read from a descriptor.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use nix::sys::{
    signal::Signal,
    signalfd::{SfdFlags, SignalFd},
};
use tokio::io::unix::AsyncFd;

use crate::launch::is_ignored;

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
