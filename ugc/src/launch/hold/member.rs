//! A process that counts as the command, and when to stop holding it.

use std::{
    ffi::c_int,
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use super::run::Run;
use crate::launch::{executable::Executable, family::MemberStatus, protocol::StopId};

/// The grace period. Without `--follow`, a process stays held for this long after its runtime is
/// found, in case it only goes on to `exec` another.
const GRACE: Duration = Duration::from_secs(2);
/// The grace period also ends after this many signals. Some runtimes stop their threads with
/// signals, and each signal to a tracee takes a detour through ugc.
const GRACE_SIGNALS: u32 = 20;
/// Any process is let go if it gets more signals than this in a second.
pub const STORM_SIGNALS: u32 = 1000;

/// Whether ugc is tracing a member with ptrace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HoldState {
    #[default]
    Held,
    /// It is let go for now: until ugc is continued, or a handover is over.
    Paused,
    /// It is let go for good.
    Released,
}

#[derive(Default)]
pub struct Member {
    pub run: Run,
    pub executable: Option<Executable>,
    pub state: HoldState,
    /// Reports its exit while it is not held.
    pub pidfd: Option<OwnedFd>,
    /// Whether it has yet to call `exec`, and until then is a copy of ugc or borrows its parent's
    /// memory. The session must not probe it.
    pub is_hidden: bool,
    /// Whether the session was sent a stop for this process.
    pub was_reported: bool,
    /// Its last stop, if that timed out. The session's verdict may still arrive.
    pub overdue_stop: Option<StopId>,
    /// When its grace period ends.
    pub release_at: Option<Instant>,
    pub signals: SignalCount,
    /// What ugc was last told of it.
    pub published: Option<MemberStatus>,
}

impl Member {
    /// Without `--follow`, only what wrappers start counts as the command.
    pub fn children_count(&self, follow: bool) -> bool {
        follow || !self.run.has_runtime()
    }

    pub fn status(&self, follow: bool) -> MemberStatus {
        let is_held = self.state == HoldState::Held;
        MemberStatus {
            is_hidden: is_held && self.is_hidden,
            catches_loads: is_held && (self.is_hidden || self.run.catches_loads()),
            held_executable: self.executable.filter(|_| is_held),
            has_unseen_children: !is_held && self.children_count(follow),
        }
    }

    /// Starts the grace period, if the process has a runtime. With `--follow` there is none,
    /// because every fork must be caught.
    pub fn begin_grace(&mut self, follow: bool) {
        if self.run.has_runtime() && !follow && self.state != HoldState::Released {
            self.release_at.get_or_insert_with(|| Instant::now() + GRACE);
        }
    }
}

/// How many signals a member gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalRate {
    Light,
    /// Enough to end a runtime's grace period.
    Steady,
    Storm,
}

#[derive(Default)]
pub struct SignalCount {
    total: u32,
    this_second: u32,
    second_began: Option<Instant>,
}

impl SignalCount {
    pub fn add(&mut self, signal: c_int, now: Instant) -> SignalRate {
        // A shell gets SIGCHLD for each command that it runs, and must stay held.
        if signal == libc::SIGCHLD {
            return SignalRate::Light;
        }
        if self.second_began.is_none_or(|began| now - began >= Duration::from_secs(1)) {
            (self.second_began, self.this_second) = (Some(now), 0);
        }
        self.this_second += 1;
        self.total = self.total.saturating_add(1);
        if self.this_second > STORM_SIGNALS {
            SignalRate::Storm
        } else if self.total >= GRACE_SIGNALS {
            SignalRate::Steady
        } else {
            SignalRate::Light
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(signal: c_int, count: u32, gap: Duration) -> SignalRate {
        let (mut signals, start) = (SignalCount::default(), Instant::now());
        (0..count).fold(SignalRate::Light, |_, n| signals.add(signal, start + n * gap))
    }

    #[test]
    fn a_storm_is_a_rate_and_children_raise_none() {
        let (fast, slow) = (Duration::from_micros(500), Duration::from_millis(2));
        assert_eq!(rate(libc::SIGURG, GRACE_SIGNALS - 1, fast), SignalRate::Light);
        assert_eq!(rate(libc::SIGURG, STORM_SIGNALS + 1, slow), SignalRate::Steady);
        assert_eq!(rate(libc::SIGURG, STORM_SIGNALS + 1, fast), SignalRate::Storm);
        assert_eq!(rate(libc::SIGCHLD, STORM_SIGNALS + 1, fast), SignalRate::Light);
    }
}
