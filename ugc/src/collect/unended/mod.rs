//! Follows the pauses of one process that have begun and not ended.
//!
//! A pairing knows only that no end has come. But the thread may have died, or left the pause
//! without firing a probe, as by `longjmp`. So an [`inquiry`] checks the thread each time that the
//! ring buffer is drained, and the [`ledger`] keeps the findings. A pause whose end is never seen
//! is reported as a *partial stall*, which lasts until the last inquiry that found the thread in
//! it.

mod inquiry;
mod ledger;
mod newcomers;

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, TryRecvError},
    },
    time::Duration,
};

pub use self::newcomers::Newcomers;
use self::{inquiry::Answer, ledger::Ledger};
use crate::{
    probe::{Anchor, LocatedFlag, Mark, OpenSpans, span::Unended},
    process::Process,
    record::Span,
};

/// How long the end of a trace waits for its last inquiry.
const PATIENCE: Duration = Duration::from_millis(250);

/// Identifies a pause. In this order, a thread's outer pauses come before its inner ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    tid: u32,
    start_ns: u64,
}

/// What shows that a pause goes on.
#[derive(Clone)]
enum Evidence {
    /// Only that its thread is alive.
    Thread,
    Stack(Anchor),
    Flag(Arc<LocatedFlag>),
}

pub struct Vigil {
    process: Arc<Process>,
    /// The pause that may have been under way at the attach, until something shows otherwise.
    surmise: Option<(Unended, Evidence)>,
    ledger: Ledger,
    inquiry: Option<Receiver<Answer>>,
}

impl Vigil {
    /// `flag` is the runtime's own sign of a pause, and `attach_ns` when its probes became live.
    pub fn new(process: Arc<Process>, flag: Option<Arc<LocatedFlag>>, attach_ns: u64) -> Self {
        // The flag does not say which thread is collecting.
        let attach = Mark { time: attach_ns, tid: process.pid(), sample: None };
        let surmise = flag.map(|flag| (attach.unended_pause("GC"), Evidence::Flag(flag)));
        Self { process, surmise, ledger: Ledger::default(), inquiry: None }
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
        self.surmise.take_if(|_| !open.is_empty());
        open.extend(self.surmise.clone());
        open.iter_mut().for_each(|(pause, _)| pause.start_ns = pause.start_ns.max(epoch));

        let mut stalls = self.ledger.update(open);
        if !self.ledger.is_settled() && has_lost_hits() {
            stalls.extend(self.ledger.settle_after_loss());
        }
        self.surmise.take_if(|_| self.ledger.is_settled());
        stalls
    }

    /// Takes each pause and stall that has ended.
    pub fn account_for(&mut self, span: &Span) {
        self.surmise = None;
        self.ledger.account_for(span);
    }

    /// Returns the partial stalls of the pauses that were left, and the pauses that are due for a
    /// report. All hits from before `now` must have been taken.
    pub fn look(&mut self, now: u64, ends_interval: bool) -> (Vec<Span>, Vec<Unended>) {
        match self.inquiry.as_ref().map(Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => {}
            answer => {
                answer.into_iter().flatten().for_each(|answer| self.ledger.hear(answer, now));
                self.inquiry = self.inquire(now);
            }
        }
        let left = self.ledger.settle_left(now, || inquiry::lives_on(&self.process));
        (left, self.ledger.due(now, ends_interval))
    }

    /// The partial stalls of the pauses that are open when their probes go. `trace_end` is the
    /// time, if the probes go because the trace ends.
    pub fn close(&mut self, trace_end: Option<u64>) -> Vec<Span> {
        if let Some(answer) = self.inquiry.take().and_then(|inquiry| inquiry.try_recv().ok()) {
            let now = trace_end.unwrap_or(answer.time);
            self.ledger.hear(answer, now);
        }
        let Some(end) = trace_end.filter(|_| inquiry::lives_on(&self.process)) else {
            return self.ledger.settle_at_death();
        };
        if self.ledger.is_in_doubt(end)
            && let Some(Ok(answer)) = self.inquire(end).map(|last| last.recv_timeout(PATIENCE))
        {
            self.ledger.hear(answer, end);
        }
        self.ledger.settle_at_trace_end(end)
    }

    fn inquire(&self, now: u64) -> Option<Receiver<Answer>> {
        let questions = self.ledger.questions(now);
        (!questions.is_empty()).then(|| inquiry::start(&self.process, questions))
    }
}
