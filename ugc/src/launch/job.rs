//! Job control. A shell waits for ugc and not for the command, so ugc must stop when that does.
//!
//! No tracee may be left to wait for a stopped tracer, so the hold lets go first. The kernel then
//! reports the command's stop to ugc as to any parent, and only that report stops ugc.

use std::{
    ffi::c_int,
    time::{Duration, Instant},
};

use nix::sys::signal::{self, SigSet, Signal};

use super::{relay::is_stop_signal, sys};

/// A program that catches SIGTSTP may tidy up for this long before it stops itself with SIGSTOP.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// If no report follows a tracee's group-stop within this time, it was continued at once.
const TIME_TO_REPORT: Duration = Duration::from_secs(5);

/// What the kernel tells the command's parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    Nothing,
    /// It was stopped by this signal. That is reported until ugc has acted on it.
    Stopped(c_int),
    Continued,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Hold,
    /// Let go of every tracee for now.
    Pause,
    /// Let go, and then stop ugc with this signal.
    Suspend(c_int),
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Running,
    /// The command is a tracee, in a group-stop for this signal.
    Trapped(c_int),
    Pausing {
        since: Instant,
    },
    /// ugc has stopped for the command's present stop, and has been continued before it.
    Suspended,
}

#[derive(Default)]
pub struct Job {
    state: State,
    /// The last stop signal that ugc got, unless SIGCONT came after it.
    asked_to_stop: Option<(c_int, Instant)>,
}

impl Job {
    pub fn note_signal(&mut self, signal: c_int, now: Instant) {
        if is_stop_signal(signal) {
            self.asked_to_stop = Some((signal, now));
        } else if signal == libc::SIGCONT {
            self.asked_to_stop = None;
            if let State::Pausing { .. } = self.state {
                self.state = State::Running;
            }
        }
    }

    /// Notes a `PTRACE_EVENT_STOP` of the command. Outside a group-stop, its signal is SIGTRAP.
    pub fn note_trap(&mut self, signal: c_int) {
        match self.state {
            _ if signal == libc::SIGTRAP => self.state = State::Running,
            State::Running | State::Trapped(_) => self.state = State::Trapped(signal),
            State::Pausing { .. } | State::Suspended => {}
        }
    }

    pub fn note_suspension(&mut self) {
        *self = Self { state: State::Suspended, asked_to_stop: None };
    }

    pub fn next_action(&mut self, report: Report, now: Instant) -> Action {
        let own_signal = match report {
            Report::Stopped(signal) => self.own_signal(signal, now),
            // With no command to stand in for, ugc stops as any program does.
            Report::Gone => self.own_signal(libc::SIGSTOP, now),
            Report::Nothing | Report::Continued => None,
        };
        if let Some(signal) = own_signal {
            return Action::Suspend(signal);
        }
        self.state = match self.state {
            _ if report == Report::Gone => State::Running,
            State::Trapped(signal) if self.own_signal(signal, now).is_some() => {
                State::Pausing { since: now }
            }
            State::Pausing { since } if now >= since + TIME_TO_REPORT => State::Running,
            State::Suspended if report != Report::Nothing => State::Running,
            unchanged => unchanged,
        };
        match self.state {
            State::Running | State::Trapped(_) => Action::Hold,
            State::Pausing { .. } | State::Suspended => Action::Pause,
        }
    }

    /// The signal with which ugc stops if `signal` has stopped the command. A SIGSTOP that answers
    /// no stop signal does not count: whoever sent it will continue only the command.
    fn own_signal(&self, signal: c_int, now: Instant) -> Option<c_int> {
        let asked = self.asked_to_stop.filter(|&(_, at)| now <= at + TIME_TO_ANSWER);
        if is_stop_signal(signal) { Some(signal) } else { asked.map(|(signal, _)| signal) }
    }
}

/// Stops all of ugc with `signal`, unless `is_too_late`. Returns once ugc is continued.
pub fn suspend(signal: c_int, is_too_late: impl Fn() -> bool) {
    let signal = Signal::try_from(signal).ok().filter(|&signal| !sys::is_ignored(signal));
    let signal = signal.unwrap_or(Signal::SIGSTOP);
    // The signal is blocked, so it stays pending, where any SIGCONT after the check cancels it.
    if !is_too_late() && signal::raise(signal).is_ok() && !is_too_late() {
        let only = SigSet::from(signal);
        let _ = only.thread_unblock().and_then(|()| only.thread_block());
    }
}

#[cfg(test)]
mod tests {
    use libc::{SIGCONT, SIGSTOP, SIGTRAP, SIGTSTP, SIGTTIN};

    use super::*;

    #[test]
    fn the_hold_lets_go_before_ugc_stops_and_until_the_command_runs_again() {
        let (mut job, now) = (Job::default(), Instant::now());
        job.note_trap(SIGTTIN);
        // An earlier stop's end is reported until every thread has joined this one.
        assert_eq!(job.next_action(Report::Continued, now), Action::Pause);
        assert_eq!(job.next_action(Report::Stopped(SIGTTIN), now), Action::Suspend(SIGTTIN));
        job.note_suspension();
        job.note_signal(SIGCONT, now);
        assert_eq!(job.next_action(Report::Nothing, now), Action::Pause);
        assert_eq!(job.next_action(Report::Continued, now), Action::Hold);
    }

    #[test]
    fn a_stop_signal_stops_ugc_only_with_the_command_or_after_it() {
        let (mut job, now) = (Job::default(), Instant::now());
        job.note_signal(SIGTSTP, now);
        assert_eq!(job.next_action(Report::Nothing, now), Action::Hold);
        assert_eq!(job.next_action(Report::Gone, now), Action::Suspend(SIGTSTP));
    }

    #[test]
    fn sigstop_counts_only_in_answer_to_a_stop_signal() {
        let (mut job, now) = (Job::default(), Instant::now());
        let stopped = Report::Stopped(SIGSTOP);
        assert_eq!(job.next_action(stopped, now), Action::Hold);
        job.note_signal(SIGTSTP, now);
        assert_eq!(job.next_action(stopped, now), Action::Suspend(SIGTSTP));
        assert_eq!(job.next_action(stopped, now + 2 * TIME_TO_ANSWER), Action::Hold);
        job.note_signal(SIGCONT, now);
        assert_eq!(job.next_action(stopped, now), Action::Hold);
    }

    #[test]
    fn a_group_stop_that_ends_at_once_does_not_stop_ugc() {
        let (mut job, now) = (Job::default(), Instant::now());
        job.note_trap(SIGTSTP);
        job.note_trap(SIGTRAP);
        assert_eq!(job.next_action(Report::Continued, now), Action::Hold);
        job.note_trap(SIGTSTP);
        assert_eq!(job.next_action(Report::Continued, now), Action::Pause);
        assert_eq!(job.next_action(Report::Continued, now + TIME_TO_REPORT), Action::Hold);
    }
}
