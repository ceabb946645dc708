//! What became of a process, for its `exit` record. Nothing here is a guess.

use std::os::unix::process::ExitStatusExt;

use super::prober::Probes;
use crate::{
    process::{Ending, Process},
    record::{ExitCause, Usage},
};

/// A process that fails this soon after its runtime ran out of memory has died of that.
const AFTERMATH_NS: u64 = 10_000_000_000;
/// The signals with which runtimes end themselves. Any other came from outside.
const SIGNALS_OF_ABORT: [i32; 4] = [libc::SIGABRT, libc::SIGILL, libc::SIGSEGV, libc::SIGTRAP];

#[derive(Default)]
pub struct Fate {
    ending: Option<Ending>,
    exhausted_at: Option<u64>,
}

impl Fate {
    /// Takes what one attachment knows. Only its probes can tell the ending, so this must come
    /// before they are removed.
    pub fn learn(&mut self, process: &Process, probes: &dyn Probes, exhausted_at: Option<u64>) {
        self.exhausted_at = self.exhausted_at.max(exhausted_at);
        if self.ending.is_none() && !has_memory(process) {
            self.ending = probes.ending();
        }
    }

    /// Adds the cause to the last `usage` of `process`.
    pub fn describe(&self, process: &Process, usage: Usage) -> Usage {
        let Some(Ending { status, is_oom_victim }) = self.ending else {
            return Usage { cause: has_memory(process).then_some(ExitCause::TraceEnded), ..usage };
        };
        let was_exhausted = self.exhausted_at.map(|at| at + AFTERMATH_NS) >= usage.time_ns;
        let cause = match status.signal() {
            Some(libc::SIGKILL) if is_oom_victim => ExitCause::OomKilled,
            Some(it) if was_exhausted && SIGNALS_OF_ABORT.contains(&it) => ExitCause::HeapExhausted,
            Some(_) => ExitCause::Signal,
            None if was_exhausted && !status.success() => ExitCause::HeapExhausted,
            None => ExitCause::Exited,
        };
        Usage { cause: Some(cause), status: status.code(), signal: status.signal(), ..usage }
    }
}

fn has_memory(process: &Process) -> bool {
    process.resident().is_some()
}

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use super::*;

    #[test]
    fn running_out_is_the_cause_only_of_a_failure_that_follows_it() {
        let process = Process::open(std::process::id()).unwrap();
        let cause = |status, is_oom_victim, seconds_since_exhaustion: u64| {
            let ending = Some(Ending { status: ExitStatus::from_raw(status), is_oom_victim });
            let time_ns = Some(seconds_since_exhaustion * 1_000_000_000);
            let usage = Usage { time_ns, ..Usage::default() };
            Fate { ending, exhausted_at: Some(0) }.describe(&process, usage).cause.unwrap()
        };
        assert_eq!(cause(1 << 8, false, 1), ExitCause::HeapExhausted);
        assert_eq!(cause(libc::SIGABRT, false, 1), ExitCause::HeapExhausted);
        assert_eq!(cause(libc::SIGKILL, true, 1), ExitCause::OomKilled);
        assert_eq!(cause(libc::SIGKILL, false, 1), ExitCause::Signal);
        assert_eq!(cause(libc::SIGTERM, true, 1), ExitCause::Signal);
        assert_eq!([cause(0, false, 1), cause(1 << 8, false, 60)], [ExitCause::Exited; 2]);
    }
}
