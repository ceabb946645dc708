//! Hides from a held thread that a signal which it ignores has woken it.
//!
//! The kernel discards such a signal, as SIGCHLD is by default, unless the thread has a tracer.
//! Most system calls then go on unharmed. But some that wait, such as `epoll_wait`, fail with EINTR.
//! Others, such as `nanosleep`, go on through `restart_syscall`, which a seccomp filter may punish.
//!
//! So the thread is made to repeat its call. The arguments are left alone, and so the timeout begins
//! anew. When the first timeout would have ended, the call is interrupted and given that result.

mod registers;
mod switches;
mod timeout;

use std::{
    ffi::c_int,
    mem,
    time::{Duration, Instant},
};

use nix::{sys::ptrace, unistd::Pid};
use procfs::process::Status;

use self::{
    registers::{ERESTART_RESTARTBLOCK, Fate, Interrupted},
    switches::SwitchLog,
    timeout::{Limit, Timeout},
};
use super::call::Edge;
use crate::{launch::tree::ProcessTree, process};

/// A thread gets its log only at this age, which the commands of a script seldom reach. A wait
/// that began earlier may be lengthened by as much.
const AGE_FOR_LOG: Duration = Duration::from_millis(10);

/// The waits of one thread.
pub struct Waiter {
    process: Pid,
    thread: Pid,
    log: Option<SwitchLog>,
    log_due: Option<Instant>,
    stage: Stage,
    /// The thread's count of sleeps and stops, at its last interruption that was not the hold's doing.
    last_real_interruption: Option<u64>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    /// It was seen to leave a call that was interrupted, and will stop for the reason next.
    Woken {
        slept_at: Instant,
        timeout: Option<Timeout>,
    },
    /// It is about to repeat the call.
    Rewound {
        call: Box<Interrupted>,
        timeout: Option<Timeout>,
    },
    Repeating {
        timeout: Timeout,
        is_ending: bool,
    },
}

impl Waiter {
    pub fn new(process: Pid, thread: Pid) -> Self {
        let log_due = Some(Instant::now() + AGE_FOR_LOG);
        Self {
            process,
            thread,
            log: None,
            log_due,
            stage: Stage::Idle,
            last_real_interruption: None,
        }
    }

    /// Whether the thread must stay traced, and stop at its next system call.
    pub fn is_busy(&self) -> bool {
        !matches!(self.stage, Stage::Idle)
    }

    /// The thread has stopped for `signal`. A stop that only tracees make counts as one for 0.
    pub fn on_interruption(&mut self, signal: c_int, tree: &ProcessTree) {
        let stage = mem::take(&mut self.stage);
        let shown = || tree.shown_thread(self.process, self.thread);
        let call = match &stage {
            Stage::Rewound { call, .. } => Some(**call),
            _ => Interrupted::at_stop(self.thread, shown),
        };
        let Some((call, status)) =
            call.and_then(|call| Some((call, process::status_of(shown()?).ok()?)))
        else {
            return;
        };

        // If it has not slept since a real interruption, then this EINTR is still that one's.
        let sleeps = status.voluntary_ctxt_switches;
        let is_earlier = self.last_real_interruption.is_some_and(|then| sleeps == Some(then + 1));
        if is_earlier || !ignores(&status, signal) {
            self.last_real_interruption = sleeps;
            if let Stage::Rewound { .. } = stage {
                call.restore();
            }
            return;
        }
        if call.fate == Fate::Resumes && status.seccomp == Some(0) {
            return;
        }
        let slept_at = match stage {
            Stage::Rewound { .. } => return self.stage = stage,
            Stage::Woken { timeout: Some(timeout), .. } => return self.rewind(call, Some(timeout)),
            Stage::Woken { slept_at, .. } => slept_at,
            Stage::Idle | Stage::Repeating { .. } => self.slept_at(),
        };
        match timeout::limit_of(&call, self.process, slept_at) {
            Some(Limit::Until(timeout)) => self.rewind(call, Some(timeout)),
            Some(Limit::Unchanged) => self.rewind(call, None),
            None => {}
        }
    }

    fn rewind(&mut self, call: Interrupted, timeout: Option<Timeout>) {
        call.rewind();
        self.stage = Stage::Rewound { call: Box::new(call), timeout };
    }

    /// When the thread began the sleep that came before its present stop.
    fn slept_at(&self) -> Instant {
        Instant::now() - self.log.as_ref().map_or(Duration::ZERO, SwitchLog::time_since_sleep)
    }

    pub fn on_system_call(&mut self, edge: &Edge) {
        let is_interrupted =
            |result| result == -i64::from(libc::EINTR) || result == -ERESTART_RESTARTBLOCK;
        self.stage = match (mem::take(&mut self.stage), edge) {
            (Stage::Rewound { call, timeout }, Edge::Entry(entered)) => {
                let is_repeated =
                    call.fate == Fate::Fails || entered.number == libc::SYS_restart_syscall;
                if is_repeated && call.fate == Fate::Resumes {
                    registers::replace_call(self.thread, call.number);
                }
                let timeout = timeout.filter(|_| is_repeated);
                timeout
                    .map_or(Stage::Idle, |timeout| Stage::Repeating { timeout, is_ending: false })
            }
            (Stage::Repeating { timeout, is_ending: true }, &Edge::Exit(result))
                if is_interrupted(result) =>
            {
                registers::set_result(self.thread, timeout.result);
                Stage::Idle
            }
            (stage, &Edge::Exit(result)) if is_interrupted(result) => {
                // Another thread may take the signal meanwhile, and this one must stop all the same.
                let _ = ptrace::interrupt(self.thread);
                let timeout = match stage {
                    Stage::Repeating { timeout, .. } => Some(timeout),
                    _ => None,
                };
                Stage::Woken { slept_at: self.slept_at(), timeout }
            }
            _ => Stage::Idle,
        };
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Repeating { timeout, is_ending: false } => Some(timeout.at),
            _ => self.log_due,
        }
    }

    pub fn enforce_deadline(&mut self, now: Instant) {
        if self.log_due.take_if(|due| *due <= now).is_some() {
            self.log = SwitchLog::open(self.thread).ok();
        }
        if let Stage::Repeating { timeout, is_ending } = &mut self.stage
            && timeout.at <= now
            && !mem::replace(is_ending, true)
        {
            let _ = ptrace::interrupt(self.thread);
        }
    }
}

/// Whether the kernel would have discarded `signal`, had the thread had no tracer.
fn ignores(status: &Status, signal: c_int) -> bool {
    let is_in = |set: u64| set >> (signal - 1) & 1 != 0;
    match signal {
        0 => true,
        libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH => !is_in(status.sigcgt),
        _ => is_in(status.sigign),
    }
}
