//! Turns Go's hits into pauses, stalls and concurrent cycles.

use std::{mem, sync::Arc};

use super::{
    ASSIST, CALLERS, CYCLE, DEDICATED, FRACTIONAL, HEAP_AFTER, HEAP_BEFORE, LOAD_ADDRESS, Role,
    other_stops::{Reasons, UNNAMED},
};
use crate::{
    hit::{Hit, Mark},
    locate::Function,
    record::{Facts, StallKind, Text},
    runtime::plan::Pairing,
    span::{Span, Unended},
    stack::{Backtrace, Cause},
};

pub(super) const SWEEP_TERMINATION: &str = "GC sweep termination";
const MARK_TERMINATION: &str = "GC mark termination";
const RETRY: &str = "GC mark termination retry";
const RESTART: &str = "starting the world after mark termination";

#[derive(Clone, Default)]
pub(super) struct Cycles {
    reasons: Reasons,
    world: World,
    cycle_begin: Option<Mark>,
    /// The code of `runtime.GC`.
    asker: Function,
    /// A background worker ends a cycle, and its stack says nothing of the program. So all the
    /// cycle's stops get the cause of the first.
    cause: Cause,
    /// The cause of the latest stop that was not the collector's.
    other_cause: Cause,
    /// The stack at [`Role::AskedForOther`]. The runtime lets only one goroutine get that far.
    asked: Option<Arc<Backtrace>>,
}

/// A process has one world to stop, and any thread may stop it.
#[derive(Clone, Default)]
enum World {
    #[default]
    Running,
    Stopped(Mark, Purpose),
    /// The stop's work is done, and its begin is here if that was seen. Some threads may already
    /// run, so a program that exits now has not died in a pause.
    Starting(Option<Mark>, Purpose),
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
    pub fn new(reasons: Reasons, asker: Function) -> Self {
        Self { reasons, asker, ..Self::default() }
    }

    fn cause_at(&self, hit: &Hit) -> Cause {
        let explicit = hit.get(LOAD_ADDRESS).map(|file| {
            let mut callers = CALLERS.into_iter().filter_map(|field| hit.get(field));
            callers.any(|address| self.asker.contains(&address.wrapping_sub(file)))
        });
        Cause { backtrace: hit.backtrace.clone(), explicit }
    }
}

impl Pairing for Cycles {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        let (now, cycle) = (hit.mark, hit.get(CYCLE));
        let pause = |description| Purpose::Pause { description, cycle };
        let (world, known) = (mem::take(&mut self.world), done.len());
        let begin = match world {
            World::Stopped(begin, _) => Some(begin),
            _ => None,
        };
        self.world = match (role, world) {
            (Role::StopForSweep, _) => {
                self.cause = self.cause_at(hit);
                World::Stopped(now, pause(SWEEP_TERMINATION))
            }
            (Role::StopForMark, _) => World::Stopped(now, pause(MARK_TERMINATION)),
            (Role::AskedForOther, world) => {
                self.asked = hit.backtrace.clone();
                world
            }
            (Role::StopForOther, _) => {
                let backtrace = self.asked.take().or(hit.backtrace.clone());
                self.other_cause = Cause { backtrace, explicit: None };
                World::Stopped(now, Purpose::Other(self.reasons.describe(hit)))
            }
            (Role::SweepTerminated, _) => {
                self.cycle_begin = begin;
                World::Starting(begin, pause(SWEEP_TERMINATION))
            }
            (Role::MarkResumed, _) => World::Starting(begin, pause(RETRY)),
            // By Go's own accounting, this pause ends here, before the world is started.
            (Role::MarkTerminated, _) => {
                done.push(pause(MARK_TERMINATION).span(begin, &now).with(of_marking(hit)));
                done.extend(self.cycle_begin.take().map(|begin| {
                    begin.concurrent_until(&now, "cycle", "GC cycle").with(of_cycle(cycle))
                }));
                World::Starting(Some(now.continued()), Purpose::Restart)
            }
            (Role::OtherDone, World::Stopped(_, purpose)) => World::Starting(begin, purpose),
            (Role::OtherDone, _) => World::Starting(None, Purpose::Other(UNNAMED.into())),
            (Role::Running, World::Starting(begin, purpose)) => {
                done.push(purpose.span(begin, &now));
                World::Running
            }
            (Role::Running, _) => World::Running,
        };
        for span in &mut done[known..] {
            if span.gc { &self.cause } else { &self.other_cause }.describe(&mut span.facts);
        }
    }

    fn unended(&self) -> Vec<Unended> {
        let (begin, purpose, is_ending) = match &self.world {
            World::Stopped(begin, purpose) => (begin, purpose, false),
            World::Starting(Some(begin), purpose) => (begin, purpose, true),
            _ => return Vec::new(),
        };
        vec![Unended {
            gc: purpose.is_gc(),
            is_ending,
            ..begin.unended_pause(purpose.description())
        }]
    }
}

impl Purpose {
    fn is_gc(&self) -> bool {
        !matches!(self, Self::Other(_))
    }

    fn description(&self) -> Text {
        match self {
            Self::Pause { description, .. } => (*description).into(),
            Self::Restart => RESTART.into(),
            Self::Other(description) => description.clone(),
        }
    }

    fn span(self, begin: Option<Mark>, end: &Mark) -> Span {
        let Some(begin) = begin else {
            return Span { gc: self.is_gc(), ..end.end_of_unseen_pause(self.description()) };
        };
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
        locate::words::EnumNames,
        runtime::go::other_stops::REASON,
        testing::{hit, pair},
    };

    const READ_MEM_STATS: &str = "read mem stats (runtime.ReadMemStats)";

    fn cycles() -> Cycles {
        Cycles::new(Reasons::ByNumber(EnumNames(vec![None, Some("read mem stats".into())])), 0..0)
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
        let mut cycles = cycles();
        let unended = one_cycle().into_iter().take(3).map(|(role, hit)| {
            cycles.hit(role, &hit, &mut Vec::new());
            cycles.unended().pop().map(|pause| (pause.start_ns, pause.is_ending))
        });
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
            ends.extend(done.extract_if(.., |span| span.stall == Some(StallKind::Partial)));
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
        let (mut cycles, mut open) = (cycles(), Vec::new());
        for (role, hit) in one_cycle() {
            cycles.hit(role, &hit, &mut Vec::new());
            open.extend(cycles.unended().into_iter().filter(|pause| !pause.is_ending));
        }
        let open: Vec<_> = open.iter().map(|o| (&*o.description, o.gc, o.start_ns)).collect();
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
