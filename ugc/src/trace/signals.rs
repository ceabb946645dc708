//! Signals, read from a descriptor. Unlike a handler in tokio, that tells who sent one.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use nix::sys::{
    signal::{SigSet, SigmaskHow, Signal},
    signalfd::{SfdFlags, SignalFd},
};
use tokio::io::unix::AsyncFd;

pub struct Signals(AsyncFd<OwnedFd>, SignalFd);

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// The terminal signals its whole foreground group, so a command has had this one already.
    pub is_from_terminal: bool,
}

impl Signals {
    /// Takes over the signals that end a trace, and those meant for a command if there is one.
    /// Also returns the mask as it was.
    pub fn block(for_command: bool) -> Result<(Self, SigSet)> {
        let mut signals = Signal::SIGINT | Signal::SIGTERM | Signal::SIGQUIT;
        // Under nohup it must stay ignored, and a blocked signal is not.
        let ignored = crate::process::own_status()?.sigign;
        if ignored & 1 << (Signal::SIGHUP as u64 - 1) == 0 {
            signals.add(Signal::SIGHUP);
        }
        if for_command {
            signals = signals | Signal::SIGCHLD | Signal::SIGUSR1 | Signal::SIGUSR2;
        }
        let original = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let descriptor =
            SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok((Self(super::readiness(descriptor.as_fd())?, descriptor), original))
    }

    pub async fn next(&self) -> Result<Received> {
        loop {
            let mut ready = self.0.readable().await?;
            match self.1.read_signal()? {
                Some(info) => {
                    let signal = Signal::try_from(info.ssi_signo as i32)?;
                    let is_from_terminal =
                        info.ssi_code == libc::SI_KERNEL && signal != Signal::SIGHUP;
                    return Ok(Received { signal, is_from_terminal });
                }
                None => ready.clear_ready(),
            }
        }
    }
}
