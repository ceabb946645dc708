//! Keeps the states of a process's open pauses up to date, and has their threads checked.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, TryRecvError},
    },
    time::Duration,
};

use super::{
    check::{self, Answer, Evidence},
    states::PauseStates,
};
use crate::{
    probe::{Anchor, LocatedFlag, Mark, OpenSpans, span::Unended},
    process::Process,
    record::Span,
};

/// How long the end of a trace waits for its last check.
const LAST_CHECK_TIMEOUT: Duration = Duration::from_millis(250);

pub struct UnendedPauses {
    process: Arc<Process>,
    /// The pause that may have been under way at the attach, until something shows otherwise.
    possible_pause: Option<(Unended, Evidence)>,
    states: PauseStates,
    check: Option<Receiver<Answer>>,
}

impl UnendedPauses {
    /// `flag` is the runtime's own sign of a pause, and `attach_ns` when its probes became live.
    pub fn new(process: Arc<Process>, flag: Option<Arc<LocatedFlag>>, attach_ns: u64) -> Self {
        // The flag does not say which thread is collecting.
        let attach = Mark { time: attach_ns, tid: process.pid(), sample: None };
        let possible_pause = flag.map(|flag| (attach.unended_pause("GC"), Evidence::Flag(flag)));
        Self { process, possible_pause, states: PauseStates::default(), check: None }
    }

    /// Takes the pauses that are open in `spans`, in a trace that began at `epoch`. Returns the
    /// partial stalls of those whose end will not be seen, which is all of them if hits were lost.
    pub fn update(
        &mut self,
        spans: &OpenSpans,
        epoch: u64,
        has_lost_hits: impl FnOnce() -> bool,
    ) -> Vec<Span> {
        let evidence = |anchor: Option<Anchor>| anchor.map_or(Evidence::Thread, Evidence::Stack);
        let mut open = Vec::from_iter(spans.unended().map(|(pause, at)| (pause, evidence(at))));
        self.possible_pause.take_if(|_| !open.is_empty());
        open.extend(self.possible_pause.clone());
        for (pause, _) in &mut open {
            pause.start_ns = pause.start_ns.max(epoch);
        }

        let mut stalls = self.states.update(open);
        if !self.states.is_settled() && has_lost_hits() {
            stalls.extend(self.states.settle_after_loss());
        }
        self.possible_pause.take_if(|_| self.states.is_settled());
        stalls
    }

    /// Takes each pause and stall that has ended.
    pub fn account_for(&mut self, span: &Span) {
        self.possible_pause = None;
        self.states.account_for(span);
    }

    /// Returns the partial stalls of the pauses that were left, and the pauses that are due for a
    /// report. All hits from before `now` must have been taken.
    pub fn review(&mut self, now: u64, ends_interval: bool) -> (Vec<Span>, Vec<Unended>) {
        match self.check.as_ref().map(Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => {}
            answer => {
                if let Some(Ok(answer)) = answer {
                    self.states.apply(answer, now);
                }
                self.check = self.start_check(now);
            }
        }
        let left = self.states.settle_left(now, || check::lives_on(&self.process));
        (left, self.states.due(now, ends_interval))
    }

    /// The partial stalls of the pauses that are open when their probes go. `trace_end` is the
    /// time, if the probes go because the trace ends.
    pub fn close(&mut self, trace_end: Option<u64>) -> Vec<Span> {
        if let Some(answer) = self.check.take().and_then(|check| check.try_recv().ok()) {
            let now = trace_end.unwrap_or(answer.time);
            self.states.apply(answer, now);
        }
        let Some(end) = trace_end.filter(|_| check::lives_on(&self.process)) else {
            return self.states.settle_at_death();
        };
        if self.states.is_in_doubt(end)
            && let Some(Ok(answer)) =
                self.start_check(end).map(|last| last.recv_timeout(LAST_CHECK_TIMEOUT))
        {
            self.states.apply(answer, end);
        }
        self.states.settle_at_trace_end(end)
    }

    fn start_check(&self, now: u64) -> Option<Receiver<Answer>> {
        let to_check = self.states.to_check(now);
        (!to_check.is_empty()).then(|| check::start(&self.process, to_check))
    }
}
