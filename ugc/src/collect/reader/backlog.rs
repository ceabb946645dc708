//! The hits of a process that wait for a [literal](crate::collect::literals), while those of other
//! processes go on.

use std::time::{Duration, Instant};

use super::{Output, Stream};
use crate::{
    attach::workers::SLOW, bpf::Delivery, collect::literals::Literals, probe::Plan,
    sys::diagnostics,
};

/// The most hits of one process that wait. Beyond that they go on without their literals.
const MAX_BACKLOG: usize = 1024;

impl Stream {
    /// Takes a hit as [`Self::take`] does, or has it wait its turn.
    pub(super) fn accept(&mut self, delivery: &Delivery, part: Option<&Plan>, output: &mut Output) {
        if self.backlog.is_empty() && self.take(delivery, part, output).is_ready() {
            return;
        }
        debug_assert!(part.is_none(), "no runtime in two files reads literals");
        self.backlog.push_back((delivery.raw, delivery.contents.to_vec()));
        if self.backlog.len() > MAX_BACKLOG {
            self.flush_backlog(Duration::ZERO, output);
        }
    }

    /// Takes the hits whose literals have come.
    pub(super) fn take_backlog(&mut self, output: &mut Output) {
        while let Some((raw, contents)) = self.backlog.pop_front() {
            if self.take(&Delivery { raw, contents: &contents }, None, output).is_pending() {
                self.backlog.push_front((raw, contents));
                if self.source.literals.as_ref().and_then(Literals::age_of_read) >= Some(SLOW) {
                    self.warn_of_slow_file("its rows wait until ugc has read a name in it");
                }
                return;
            }
        }
    }

    /// Takes all hits that wait, without the literals that have not come within `timeout`.
    pub(super) fn flush_backlog(&mut self, timeout: Duration, output: &mut Output) {
        let deadline = Instant::now() + timeout;
        while let Some(literals) =
            self.source.literals.as_mut().filter(|_| !self.backlog.is_empty())
        {
            if !literals.wait(deadline.saturating_duration_since(Instant::now())) {
                literals.give_up();
                self.warn_of_slow_file(
                    "some of its rows lack the names and reasons that are in it",
                );
            }
            self.take_backlog(output);
        }
    }

    fn warn_of_slow_file(&self, consequence: &str) {
        let pid = self.source.process.pid();
        diagnostics::warn_once(format!("a file of process {pid} is slow to read: {consequence}"));
    }
}
