//! Job control. A shell waits for ugc and not for the command, so when the command is stopped, as
//! by Ctrl-Z, ugc must stop too.

use std::{
    ffi::c_int,
    time::{Duration, Instant},
};

use nix::sys::signal::{self, SigSet, Signal};

use super::relay::is_stop_signal;
use crate::sys::signals::is_ignored;

/// A program that catches SIGTSTP may tidy up for this long before it stops itself with SIGSTOP.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

/// What the kernel tells the command's parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobReport {
    Nothing,
    /// It was stopped by this signal. That is reported until ugc has acted on it.
    Stopped(c_int),
    Continued,
    Gone,
}

#[derive(Default)]
pub struct Job {
    /// The last stop signal that ugc got, unless SIGCONT came after it.
    asked_to_stop: Option<(c_int, Instant)>,
}

impl Job {
    pub fn note_signal(&mut self, signal: c_int, now: Instant) {
        if is_stop_signal(signal) {
            self.asked_to_stop = Some((signal, now));
        } else if signal == libc::SIGCONT {
            self.asked_to_stop = None;
        }
    }

    /// The signal with which ugc must stop itself now, if any.
    pub fn own_signal(&self, report: JobReport, now: Instant) -> Option<c_int> {
        let asked = self.asked_to_stop.filter(|&(_, at)| now <= at + TIME_TO_ANSWER);
        match report {
            JobReport::Stopped(signal) if is_stop_signal(signal) => Some(signal),
            // A SIGSTOP counts only if it follows a stop signal to ugc. Otherwise it was sent to the
            // command alone, and its sender would never continue ugc. With no command to stand in
            // for, ugc stops as any program does.
            JobReport::Stopped(_) | JobReport::Gone => asked.map(|(signal, _)| signal),
            JobReport::Nothing | JobReport::Continued => None,
        }
    }
}

/// Stops all of ugc with `signal`, unless `is_too_late`. Returns once ugc is continued.
pub fn suspend(signal: c_int, is_too_late: impl Fn() -> bool) {
    let signal = Signal::try_from(signal).ok().filter(|&signal| !is_ignored(signal));
    let signal = signal.unwrap_or(Signal::SIGSTOP);
    // The signal is blocked, so it stays pending, where any SIGCONT after the check cancels it.
    if !is_too_late() && signal::raise(signal).is_ok() && !is_too_late() {
        let only = SigSet::from(signal);
        let _ = only.thread_unblock().and_then(|()| only.thread_block());
    }
}

#[cfg(test)]
mod tests {
    use libc::{SIGCONT, SIGSTOP, SIGTSTP};

    use super::*;

    #[test]
    fn a_stop_signal_stops_ugc_only_with_the_command_or_after_it() {
        let (mut job, now) = (Job::default(), Instant::now());
        assert_eq!(job.own_signal(JobReport::Stopped(SIGTSTP), now), Some(SIGTSTP));
        job.note_signal(SIGTSTP, now);
        assert_eq!(job.own_signal(JobReport::Nothing, now), None);
        assert_eq!(job.own_signal(JobReport::Gone, now), Some(SIGTSTP));
    }

    #[test]
    fn sigstop_counts_only_in_answer_to_a_stop_signal() {
        let (mut job, now) = (Job::default(), Instant::now());
        let stopped = JobReport::Stopped(SIGSTOP);
        assert_eq!(job.own_signal(stopped, now), None);
        job.note_signal(SIGTSTP, now);
        assert_eq!(job.own_signal(stopped, now), Some(SIGTSTP));
        assert_eq!(job.own_signal(stopped, now + 2 * TIME_TO_ANSWER), None);
        job.note_signal(SIGCONT, now);
        assert_eq!(job.own_signal(stopped, now), None);
    }
}
