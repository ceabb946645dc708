//! Turns Go's hits into pauses, stalls and concurrent cycles.

use std::{mem, sync::Arc};

use super::{
    other_stops::{Reasons, SWEEP_TERMINATION, UNNAMED},
    probes::*,
    triggers::{self, Triggers},
};
use crate::{
    probe::{
        Begun, Cause, Concurrent, Hit, Label, Mark, OpenSpans, PROCESS, Pairing, Span,
        stack::Backtrace,
    },
    record::{Facts, StallKind, Text, TimedWork},
};

pub(super) const MARK_TERMINATION: &str = "GC mark termination";
const RETRY: &str = "GC mark termination retry";
const RESTART: &str = "starting the world after mark termination";

#[derive(Clone, Default)]
pub(super) struct Cycles {
    reasons: Reasons,
    triggers: Triggers,
    /// A background worker ends a cycle, and its stack says nothing of the program. So all the
    /// cycle's stops get the cause of the first.
    cause: Cause,
    trigger: Option<&'static str>,
    /// The cause of the latest stop that was not the collector's.
    other_cause: Cause,
    /// The stack at [`Role::AskedForOther`]. The runtime lets only one goroutine get that far.
    asked: Option<Arc<Backtrace>>,
    /// When the world ran again after this cycle's first pause.
    marking_since: Option<Mark>,
    /// The size of the roots, from within that pause.
    root_bytes: Option<u64>,
    /// What the latest cycle left on the heap.
    marked_bytes: Option<u64>,
}

/// A stop of the world. A process has one at a time, and any thread may end it.
struct Stop {
    purpose: Purpose,
    /// Whether its work is done. Some threads may already run, so a program that exits now has not
    /// died in a pause.
    is_ending: bool,
    /// False if it began before ugc attached.
    has_begin: bool,
}

impl Begun for Stop {
    fn label(&self) -> Option<Label> {
        self.has_begin.then(|| Label { is_ending: self.is_ending, ..self.purpose.label() })
    }
}

#[derive(Clone)]
enum Purpose {
    Pause {
        description: &'static str,
        cycle: Option<u64>,
    },
    /// The rest of the stop for mark termination, after the end of its pause.
    Restart,
    Other(Text),
}

impl Cycles {
    pub fn new(reasons: Reasons, triggers: Triggers) -> Self {
        Self { reasons, triggers, ..Self::default() }
    }

    fn with_cause(&self, mut span: Span) -> Span {
        if !span.is_stall() {
            span.facts.reason = self.trigger.map(String::from);
        }
        let cause = if span.gc { &self.cause } else { &self.other_cause };
        span.caused_by(cause)
    }

    /// Takes the hit at which a cycle's marking is finished.
    fn timed_work(&mut self, hit: &Hit) -> Option<TimedWork> {
        let marked_before = mem::replace(&mut self.marked_bytes, hit.get(HEAP_AFTER));
        let times = [ASSIST, DEDICATED, FRACTIONAL, IDLE].map(|field| hit.get(field));
        let at_start = hit.get(HEAP_AT_START)?;
        Some(TimedWork {
            elapsed_ns: times.into_iter().sum::<Option<u64>>()?,
            allocated: hit.get(HEAP_BEFORE)?.saturating_sub(at_start),
            allocated_before: marked_before.map_or(0, |marked| at_start.saturating_sub(marked)),
        })
    }
}

impl Pairing for Cycles {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let (now, cycle) = (hit.mark, hit.get(CYCLE));
        let pause = |description| Purpose::Pause { description, cycle };
        if let Role::AskedForOther = role {
            self.asked = hit.backtrace.clone();
            return;
        }
        let open = spans.take::<Stop>(PROCESS);
        let stopped = open.as_ref().filter(|stop| !stop.is_ending);
        let begin = stopped.map(|stop| stop.begin);
        let (begin, purpose, is_ending) = match role {
            Role::StopForSweep => {
                self.trigger = self.triggers.of(hit);
                let explicit = self.trigger.map(|trigger| trigger == triggers::CYCLE);
                self.cause = Cause { backtrace: hit.backtrace.clone(), explicit };
                (Some(now), pause(SWEEP_TERMINATION), false)
            }
            Role::StopForMark => (Some(now), pause(MARK_TERMINATION), false),
            Role::StopForOther => {
                let backtrace = self.asked.take().or(hit.backtrace.clone());
                self.other_cause = Cause { backtrace, explicit: None };
                (Some(now), Purpose::Other(self.reasons.describe(hit)), false)
            }
            Role::SweepTerminated => {
                let roots = hit.get(STACKS).zip(hit.get(GLOBALS));
                self.root_bytes = roots.map(|(stacks, globals)| stacks + globals);
                if let Some(begin) = begin {
                    spans.begin(PROCESS, begin, Concurrent);
                }
                (begin, pause(SWEEP_TERMINATION), true)
            }
            Role::MarkResumed => (begin, pause(RETRY), true),
            // By Go's own accounting, this pause ends here, before the world is started.
            Role::MarkTerminated => {
                let facts = Facts { root_bytes: self.root_bytes.take(), ..of_marking(hit) };
                let marking = pause(MARK_TERMINATION).span(begin, &now).with(facts);
                let timed = self.timed_work(hit);
                let whole = spans.take::<Concurrent>(PROCESS).map(|open| {
                    let whole = open.begin.concurrent_until(&now, "cycle", "GC cycle");
                    let marking = self.marking_since.take().zip(begin);
                    let samples = marking.and_then(|(from, to)| from.samples_until(&to, timed));
                    Span { samples, ..whole }.with(of_cycle(cycle))
                });
                spans.report_all([marking].into_iter().chain(whole).map(|it| self.with_cause(it)));
                (Some(now.continued()), Purpose::Restart, true)
            }
            Role::OtherDone => {
                let purpose = stopped.map(|stop| stop.purpose.clone());
                (begin, purpose.unwrap_or(Purpose::Other(UNNAMED.into())), true)
            }
            Role::Running | Role::AskedForOther => {
                if let Some(stop) = open.filter(|stop| stop.is_ending) {
                    if let Purpose::Pause { description: SWEEP_TERMINATION, .. } = stop.purpose {
                        self.marking_since = Some(now);
                    }
                    let begin = stop.has_begin.then_some(stop.begin);
                    spans.report(self.with_cause(stop.state.purpose.span(begin, &now)));
                }
                return;
            }
        };
        let stop = Stop { purpose, is_ending, has_begin: begin.is_some() };
        spans.begin(PROCESS, begin.unwrap_or(now), stop);
    }
}

impl Purpose {
    fn label(&self) -> Label {
        match self {
            Self::Pause { description, .. } => (*description).into(),
            Self::Restart => RESTART.into(),
            Self::Other(description) => Label { gc: false, ..description.clone().into() },
        }
    }

    fn span(self, begin: Option<Mark>, end: &Mark) -> Span {
        let Some(begin) = begin else { return end.end_of_unseen_pause(self.label()) };
        match self {
            Self::Pause { description, cycle } => {
                begin.gc_pause_until(end, description).with(of_cycle(cycle))
            }
            Self::Restart => begin.stall_until(end, StallKind::Operation, RESTART),
            Self::Other(description) => begin.stall_until(end, StallKind::Stop, description),
        }
    }
}

fn of_cycle(cycle: Option<u64>) -> Facts {
    Facts { cycle, ..Facts::default() }
}

/// The facts of a whole cycle, from the hit at which its marking is finished.
fn of_marking(hit: &Hit) -> Facts {
    let background = hit.get(DEDICATED).zip(hit.get(FRACTIONAL));
    Facts {
        heap_before_bytes: hit.get(HEAP_BEFORE),
        heap_after_bytes: hit.get(HEAP_AFTER),
        assist_ns: hit.get(ASSIST),
        background_mark_ns: background.map(|(dedicated, fractional)| dedicated + fractional),
        ..of_cycle(hit.get(CYCLE))
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::{
        code::locate::strings::EnumNames,
        runtime::go::other_stops::REASON,
        testing::{hit, pair, unended_after_each},
    };

    const READ_MEM_STATS: &str = "read mem stats (runtime.ReadMemStats)";

    fn cycles() -> Cycles {
        let reasons = Reasons::ByNumber(EnumNames(vec![None, Some("read mem stats".into())]));
        Cycles::new(reasons, Triggers::default())
    }

    /// A cycle that changes thread, with a stop for something else and a retry inside it.
    fn one_cycle() -> [(Role, Hit<'static>); 12] {
        let marked = hit(44, 2).with(CYCLE, 7).with(HEAP_BEFORE, 900).with(HEAP_AFTER, 300);
        [
            (StopForSweep, hit(10, 1)),
            (SweepTerminated, hit(12, 1).with(CYCLE, 7)),
            (Running, hit(13, 1)),
            (StopForOther, hit(20, 2).with(REASON, 1)),
            (OtherDone, hit(24, 2)),
            (Running, hit(25, 2)),
            (StopForMark, hit(30, 3)),
            (MarkResumed, hit(31, 3).with(CYCLE, 7)),
            (Running, hit(32, 3)),
            (StopForMark, hit(40, 2)),
            (MarkTerminated, marked.with(ASSIST, 5).with(DEDICATED, 20).with(FRACTIONAL, 3)),
            (Running, hit(46, 2)),
        ]
    }

    fn spans(done: &[Span]) -> Vec<(&str, u64, u64)> {
        done.iter().map(|c| (&*c.name, c.start_ns, c.end_ns())).collect()
    }

    #[test]
    fn only_the_collectors_stops_are_pauses_and_one_carries_the_cycles_facts() {
        let done = pair(cycles(), one_cycle());
        assert_eq!(
            spans(&done),
            [
                ("sweep termination", 10, 13),
                ("stop", 20, 25),
                ("mark termination retry", 30, 32),
                ("mark termination", 40, 44),
                ("cycle", 10, 44),
                ("operation", 44, 46),
            ]
        );
        assert_eq!((&*done[1].description, done[1].gc), (READ_MEM_STATS, false));
        let marked = Facts {
            heap_before_bytes: Some(900),
            heap_after_bytes: Some(300),
            assist_ns: Some(5),
            background_mark_ns: Some(23),
            ..of_cycle(Some(7))
        };
        let (seventh, none) = (&of_cycle(Some(7)), &Facts::default());
        let facts: Vec<_> = done.iter().map(|span| &span.facts).collect();
        assert_eq!(facts, [seventh, none, seventh, &marked, seventh, none]);
    }

    #[test]
    fn a_stop_is_unended_until_it_has_its_span() {
        let unended = unended_after_each(&cycles(), &one_cycle()[..3]).into_iter();
        let unended = unended.map(|pause| pause.map(|pause| (pause.start_ns, pause.is_ending)));
        assert_eq!(unended.collect::<Vec<_>>(), [Some((10, false)), Some((10, true)), None]);
    }

    #[test]
    fn without_their_probes_other_stops_leave_no_trace() {
        let hits = one_cycle().into_iter();
        let done =
            pair(cycles(), hits.filter(|(role, _)| !matches!(role, StopForOther | OtherDone)));
        let mut expected = pair(cycles(), one_cycle());
        expected.retain(|span| span.gc);
        assert_eq!(done, expected);
    }

    #[test]
    fn a_trace_that_starts_anywhere_has_all_that_began_since_and_the_end_of_a_stop() {
        let whole = pair(cycles(), one_cycle());
        let mut ends = Vec::new();
        for (skipped, (_, first)) in one_cycle().into_iter().enumerate() {
            let mut expected = spans(&whole);
            expected.retain(|&(_, start, _)| start >= first.mark.time);
            let mut done = pair(cycles(), one_cycle().into_iter().skip(skipped));
            ends.extend(done.extract_if(.., |span| span.stall_kind() == Some(StallKind::Partial)));
            assert_eq!(spans(&done), expected);
        }
        let ends: Vec<_> =
            ends.iter().map(|end| (&*end.description, end.gc, end.end_ns())).collect();
        assert_eq!(
            ends,
            [
                (SWEEP_TERMINATION, true, 13),
                (UNNAMED, false, 25),
                (RETRY, true, 32),
                (MARK_TERMINATION, true, 44)
            ]
        );
    }

    #[test]
    fn a_stop_is_unended_with_its_purpose_until_its_work_is_done() {
        let open = unended_after_each(&cycles(), &one_cycle());
        let open = open.iter().flatten().filter(|pause| !pause.is_ending);
        let open: Vec<_> = open.map(|o| (&*o.description, o.gc, o.start_ns)).collect();
        assert_eq!(
            open,
            [
                (SWEEP_TERMINATION, true, 10),
                (READ_MEM_STATS, false, 20),
                (MARK_TERMINATION, true, 30),
                (MARK_TERMINATION, true, 40)
            ]
        );
    }
}
