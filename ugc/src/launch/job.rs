//! Job control. A shell waits for ugc and not for the command, so ugc must stop when that does.

use std::{
    ffi::c_int,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{self, SigSet, Signal},
    unistd::Pid,
};

use super::{relay::is_stop_signal, sys};

/// A program that catches SIGTSTP may tidy up for this long before it stops itself with SIGSTOP.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Job {
    /// The last stop signal that ugc got, unless SIGCONT came after it.
    asked_to_stop: Option<(c_int, Instant)>,
    /// The signal that has stopped the command, and when.
    command_stopped: Option<(c_int, Instant)>,
}

impl Job {
    pub fn note_signal(&mut self, signal: c_int, now: Instant) {
        if is_stop_signal(signal) {
            self.asked_to_stop = Some((signal, now));
        } else if signal == libc::SIGCONT {
            *self = Self::default();
        }
    }

    pub fn note_command_stopped(&mut self, signal: c_int, now: Instant) {
        self.command_stopped = Some((signal, now));
    }

    /// The signal with which ugc must stop, if it must. A SIGSTOP from elsewhere does not count:
    /// whoever sent it will continue only the command.
    pub fn stop_signal(&self) -> Option<c_int> {
        let (signal, stopped_at) = self.command_stopped?;
        if is_stop_signal(signal) {
            return Some(signal);
        }
        let (asked, asked_at) = self.asked_to_stop?;
        (stopped_at <= asked_at + TIME_TO_ANSWER).then_some(asked)
    }
}

/// Stops all of ugc with `signal`, unless the command runs again. Returns once ugc is continued.
pub fn suspend(signal: c_int, command: Pid) {
    let signal = Signal::try_from(signal).ok().filter(|&signal| !sys::is_ignored(signal));
    let signal = signal.unwrap_or(Signal::SIGSTOP);
    // The signal is blocked, so it stays pending, where a SIGCONT from now on cancels it.
    if sys::has_left_its_stop(command) || signal::raise(signal).is_err() {
        return;
    }
    if !sys::has_left_its_stop(command) {
        let only = SigSet::from(signal);
        let _ = only.thread_unblock().and_then(|()| only.thread_block());
    }
}
