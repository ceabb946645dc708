//! Relays ugc's signals to the command, and stops ugc when job control stops the command.

use std::{
    iter, process,
    time::{Duration, Instant},
};

use nix::{
    sys::{signal::Signal, signalfd::siginfo},
    unistd::{self, Pid},
};

use super::{Life, Supervisor};
use crate::{
    launch::{
        Event,
        job::{self, Job, JobReport},
        protocol::Request,
        relay::{Audience, Received},
        sys::{self, WaitStatus},
    },
    sys::signals::is_ignored,
};

/// How long a signal waits for the observer to report it too, if the observer gets no CPU time.
const OBSERVER_TIMEOUT: Duration = Duration::from_secs(2);

impl Supervisor {
    /// Passes on what ugc got before the command existed, such as an early Ctrl-C. The command
    /// still blocks its signals, so a second copy of one merges with the first.
    pub(super) fn relay_early_signals(&mut self) {
        while let Some(info) = self.next_signal() {
            sys::send_signal(self.command.pid, info.ssi_signo as i32, None);
            self.announce(info.ssi_signo as i32);
        }
    }

    pub(super) fn read_signals(&mut self) {
        while let Some(info) = self.next_signal() {
            self.on_signal(&info);
        }
    }

    /// The next signal that ugc has got, skipping those that concern only ugc itself.
    fn next_signal(&self) -> Option<siginfo> {
        iter::from_fn(|| self.signals.read_signal().ok()?).find(|info| {
            match info.ssi_signo as i32 {
                libc::SIGCHLD => false,
                libc::SIGXCPU if info.ssi_code == libc::SI_KERNEL => false,
                _ => info.ssi_pid != process::id(),
            }
        })
    }

    fn on_signal(&mut self, info: &siginfo) {
        let (signal, sender) = (info.ssi_signo as i32, Pid::from_raw(info.ssi_pid as i32));
        self.job.note_signal(signal, Instant::now());
        if signal == libc::SIGCONT {
            self.link.send(&Request::Continued);
        }
        if sender == self.command.pid {
            // The command meant it for its parent, or for its group and so has it already.
            return self.announce(signal);
        }
        // A terminal signals the whole foreground group. But the kernel sends a hangup only to the
        // leader of the terminal's session, and an alarm only to the process that set it.
        let is_from_terminal = info.ssi_code == libc::SI_KERNEL
            && !matches!(signal, libc::SIGHUP | libc::SIGCONT | libc::SIGALRM);
        let value = (info.ssi_code == libc::SI_QUEUE).then_some(info.ssi_ptr);
        self.relay.receive(Received { signal, value, is_from_terminal }, Instant::now());
    }

    pub(super) fn relay_signals(&mut self) {
        while let Some((signal, due)) = self.relay.next_due() {
            let now = Instant::now();
            if (due..due + OBSERVER_TIMEOUT).contains(&now) && self.may_yet_be_observed() {
                return;
            }
            let Some((received, audience)) = self.relay.decide(now) else { return };
            // Once the command has been reaped, its PID may belong to another process.
            if matches!(self.life, Life::Running) {
                self.pass_on(received, audience);
            }
            self.announce(signal);
        }
    }

    /// Unless the observer is asleep, it may have a signal that it has had no CPU to report.
    fn may_yet_be_observed(&self) -> bool {
        let status =
            self.observer.as_ref().and_then(|observer| self.family.tree.status_of(observer.pid));
        status.is_some_and(|status| !status.state.starts_with('S'))
    }

    fn pass_on(&self, Received { signal, value, .. }: Received, audience: Audience) {
        let command = self.command.pid;
        match (audience, unistd::getpgid(Some(command))) {
            (Audience::Group, Ok(group)) if group == unistd::getpgrp() => {}
            // The command leads a group of its own. Without ugc, that group would have got the
            // signal.
            (Audience::Group, Ok(group)) if group == command => {
                sys::send_signal(Pid::from_raw(-group.as_raw()), signal, None);
            }
            _ => sys::send_signal(command, signal, value),
        }
    }

    /// Tells the session if `signal` asks ugc to end.
    fn announce(&self, signal: i32) {
        use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
        if let Ok(signal @ (SIGHUP | SIGINT | SIGQUIT | SIGTERM)) = Signal::try_from(signal)
            && !is_ignored(signal)
        {
            let _ = self.events.send(Event::Interrupted);
        }
    }

    pub(super) fn follow_job_control(&mut self) {
        if let Some(signal) = self.job.own_signal(self.job_report(), Instant::now())
            && self.relay.next_due().is_none()
        {
            self.suspend(signal);
        }
    }

    fn job_report(&self) -> JobReport {
        if !matches!(self.life, Life::Running) {
            return JobReport::Gone;
        }
        match sys::peek_at(self.command.pid) {
            Some(WaitStatus::Stopped(signal)) => JobReport::Stopped(signal),
            Some(WaitStatus::Continued) => JobReport::Continued,
            Some(WaitStatus::Exited(_)) => JobReport::Gone,
            Some(WaitStatus::Trapped { .. }) | None => JobReport::Nothing,
        }
    }

    fn suspend(&mut self, signal: i32) {
        if matches!(self.life, Life::Running) {
            sys::acknowledge(self.command.pid, WaitStatus::Stopped(signal));
        }
        job::suspend(signal, || self.job_report() == JobReport::Continued);
        self.job = Job::default();
    }
}
