//! Job control. A shell waits for ugc and not for the command, so when the command is stopped, as
//! by Ctrl-Z, ugc must stop too.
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
/// If the kernel does not report the command as stopped within this time of its group-stop, the
/// command was continued at once.
const TIME_TO_REPORT: Duration = Duration::from_secs(5);

/// What the kernel tells the command's parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobReport {
    Nothing,
    /// It was stopped by this signal. That is reported until ugc has acted on it.
    Stopped(c_int),
    Continued,
    Gone,
}

/// What the supervisor must do about job control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobStep {
    Hold,
    /// Let go of every tracee for now.
    Pause,
    /// Let go, and then stop ugc with this signal.
    Suspend(c_int),
}

#[derive(Clone, Copy, Default)]
enum JobState {
    #[default]
    Running,
    /// The command is a tracee, in a group-stop for this signal.
    Trapped(c_int),
    Pausing {
        since: Instant,
    },
    /// ugc has already stopped for the command's current stop. ugc has been continued, and the
    /// command has not yet.
    Suspended,
}

#[derive(Default)]
pub struct Job {
    state: JobState,
    /// The last stop signal that ugc got, unless SIGCONT came after it.
    asked_to_stop: Option<(c_int, Instant)>,
}

impl Job {
    pub fn note_signal(&mut self, signal: c_int, now: Instant) {
        if is_stop_signal(signal) {
            self.asked_to_stop = Some((signal, now));
        } else if signal == libc::SIGCONT {
            self.asked_to_stop = None;
            if let JobState::Pausing { .. } = self.state {
                self.state = JobState::Running;
            }
        }
    }

    /// Notes a `PTRACE_EVENT_STOP` of the command. Outside a group-stop, its signal is SIGTRAP.
    pub fn note_trap(&mut self, signal: c_int) {
        match self.state {
            _ if signal == libc::SIGTRAP => self.state = JobState::Running,
            JobState::Running | JobState::Trapped(_) => self.state = JobState::Trapped(signal),
            JobState::Pausing { .. } | JobState::Suspended => {}
        }
    }

    pub fn note_suspension(&mut self) {
        *self = Self { state: JobState::Suspended, asked_to_stop: None };
    }

    pub fn next_action(&mut self, report: JobReport, now: Instant) -> JobStep {
        let own_signal = match report {
            JobReport::Stopped(signal) => self.own_signal(signal, now),
            // With no command to stand in for, ugc stops as any program does.
            JobReport::Gone => self.own_signal(libc::SIGSTOP, now),
            JobReport::Nothing | JobReport::Continued => None,
        };
        if let Some(signal) = own_signal {
            return JobStep::Suspend(signal);
        }
        self.state = match self.state {
            _ if report == JobReport::Gone => JobState::Running,
            JobState::Trapped(signal) if self.own_signal(signal, now).is_some() => {
                JobState::Pausing { since: now }
            }
            JobState::Pausing { since } if now >= since + TIME_TO_REPORT => JobState::Running,
            JobState::Suspended if report != JobReport::Nothing => JobState::Running,
            unchanged => unchanged,
        };
        match self.state {
            JobState::Running | JobState::Trapped(_) => JobStep::Hold,
            JobState::Pausing { .. } | JobState::Suspended => JobStep::Pause,
        }
    }

    /// The signal with which ugc must stop itself, now that `signal` has stopped the command. A
    /// SIGSTOP counts only if it follows a stop signal to ugc. Otherwise it was sent to the command
    /// alone, and its sender would never continue ugc.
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
        assert_eq!(job.next_action(JobReport::Continued, now), JobStep::Pause);
        assert_eq!(job.next_action(JobReport::Stopped(SIGTTIN), now), JobStep::Suspend(SIGTTIN));
        job.note_suspension();
        job.note_signal(SIGCONT, now);
        assert_eq!(job.next_action(JobReport::Nothing, now), JobStep::Pause);
        assert_eq!(job.next_action(JobReport::Continued, now), JobStep::Hold);
    }

    #[test]
    fn a_stop_signal_stops_ugc_only_with_the_command_or_after_it() {
        let (mut job, now) = (Job::default(), Instant::now());
        job.note_signal(SIGTSTP, now);
        assert_eq!(job.next_action(JobReport::Nothing, now), JobStep::Hold);
        assert_eq!(job.next_action(JobReport::Gone, now), JobStep::Suspend(SIGTSTP));
    }

    #[test]
    fn sigstop_counts_only_in_answer_to_a_stop_signal() {
        let (mut job, now) = (Job::default(), Instant::now());
        let stopped = JobReport::Stopped(SIGSTOP);
        assert_eq!(job.next_action(stopped, now), JobStep::Hold);
        job.note_signal(SIGTSTP, now);
        assert_eq!(job.next_action(stopped, now), JobStep::Suspend(SIGTSTP));
        assert_eq!(job.next_action(stopped, now + 2 * TIME_TO_ANSWER), JobStep::Hold);
        job.note_signal(SIGCONT, now);
        assert_eq!(job.next_action(stopped, now), JobStep::Hold);
    }

    #[test]
    fn a_group_stop_that_ends_at_once_does_not_stop_ugc() {
        let (mut job, now) = (Job::default(), Instant::now());
        job.note_trap(SIGTSTP);
        job.note_trap(SIGTRAP);
        assert_eq!(job.next_action(JobReport::Continued, now), JobStep::Hold);
        job.note_trap(SIGTSTP);
        assert_eq!(job.next_action(JobReport::Continued, now), JobStep::Pause);
        assert_eq!(job.next_action(JobReport::Continued, now + TIME_TO_REPORT), JobStep::Hold);
    }
}
