//! Bun, whose collector is JavaScriptCore's. A cycle marks in one or more pauses, and between them
//! beside the program. Each worker has a heap of its own.
//!
//! ```text
//! begin, fixpoint...  |  concurrent  |  reloop, fixpoint...  |  concurrent  |  reloop, ..., end
//! |---- GC mark ------|              |------- GC mark -------|              |--- GC finish ---|
//! ```
//!
//! The program polls the concurrent phase whenever it needs a new block of memory, which is too
//! often for a probe. So a pause ends at the call by which its last phase changes to the next.
//! Bun's own log ends it there too.

mod phases;

use anyhow::Result;

use self::phases::{CONCURRENT, Phases};
use super::Runtime;
use crate::probe::Concurrency;
use crate::{
    binary::{Binary, Machine},
    code::locate::strings,
    probe::{
        ANY_THREAD, Begun, Field, Hit, Key, Label, OpenSpans, PAUSE_AT_ATTACH, Pairing, Plan,
        Planner, Probe, Route, Wants, Word, Workers, argument, unknown_build,
    },
    record::{Fact, Facts, StallKind},
};

const MARK: &str = "GC mark";
const FINISH: &str = "GC finish";
const RESUME: &str = "GC resume";

pub struct Bun;

const HEAP: Field<Word> = Field::new("heap");
const NEXT_PHASE: Field<Word> = Field::new("next_phase");

#[derive(Clone, Copy, Debug)]
enum Role {
    /// The begin of a cycle's first pause, and of each later one.
    Begin,
    Reloop,
    /// The fixpoint phase is over. The pause ends if the concurrent phase is next, and goes on if
    /// marking is complete.
    Marked,
    /// The end phase is over, and with it the cycle and its last pause.
    Finished,
    /// The change of phase has returned. If it ended a pause, the program is running again.
    Resumed,
}

/// Bun gives the symbols that it exports a version, such as `BUN_1.2`.
pub(super) fn is_in(binary: &Binary) -> bool {
    binary.versions().iter().any(|version| version.starts_with("BUN_1."))
}

impl Runtime for Bun {
    fn language(&self) -> &'static str {
        "bun"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        is_in(binary)
    }

    fn machines(&self) -> &'static [Machine] {
        &[Machine::X86_64]
    }

    fn workers(&self) -> Option<Workers> {
        Some(
            Workers::named(&["HeapHelper", "Heap Helper"])
                .and_program()
                .with(Concurrency::Dedicated { except: &[] }),
        )
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        let phases = Phases::find(binary).map_err(unknown_build)?;
        let mut planner = Planner::new(binary, wants);
        let probe = |role| Probe::edge(role).read(HEAP, argument(0));
        planner.entry(&phases.begin, probe(Role::Begin))?;
        planner.entry(&phases.reloop, probe(Role::Reloop))?;
        let marked =
            probe(Role::Marked).read(NEXT_PHASE, argument(0).load(phases.next_phase).byte());
        let mut returns = Vec::new();
        for (phase, probe) in [(&phases.fixpoint, marked), (&phases.end, probe(Role::Finished))] {
            for (call, returns_to) in phases.changes_in(phase)? {
                let name = format!("the change of phase in {phase}");
                planner.instruction(&name, call, probe.clone())?;
                returns.push(returns_to);
            }
        }
        let has_resumes = returns.iter().all(Option::is_some);
        if has_resumes {
            for address in returns.into_iter().flatten() {
                let probe = Probe::edge(Role::Resumed);
                planner.instruction("the return from a change of phase", address, probe)?;
            }
        } else {
            planner.blind_spot("the time taken to resume the program after a pause is not shown");
        }
        planner.provides(&[Fact::Cycle]);
        planner.limit("the time taken to stop the program for a pause is not shown");
        planner.limit("the sweeping and marking done as the program allocates are not shown");
        planner.limit(PAUSE_AT_ATTACH);
        let version =
            if wants.facts { strings::version_after(binary, "/download/bun-v") } else { None };
        let cycles = Cycles { has_resumes, wants_spans: wants.concurrent, ..Cycles::default() };
        Ok(planner.finish(Route::Code, version, cycles))
    }
}

#[derive(Clone, Default)]
struct Cycles {
    /// Whether the plan has the probes for [`Role::Resumed`].
    has_resumes: bool,
    wants_spans: bool,
    /// JavaScriptCore does not number its cycles.
    count: u64,
}

#[derive(Clone, Copy)]
struct Cycle {
    number: u64,
    /// False if the cycle began before ugc attached.
    is_whole: bool,
}

impl Begun for Cycle {}

/// The time after a pause, in which its thread resumes the program.
struct Resume;

impl Begun for Resume {
    fn label(&self) -> Option<Label> {
        Some(RESUME.into())
    }
}

impl Pairing for Cycles {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let (thread, now) = (hit.thread(), hit.mark);
        match role {
            Role::Begin => {
                self.begin_cycle(hit, true, spans);
                spans.begin(thread, now, Label::from(MARK));
            }
            Role::Reloop => spans.begin(thread, now, Label::from(MARK)),
            Role::Marked if hit.get(NEXT_PHASE) != Some(CONCURRENT as u64) => {}
            Role::Marked => self.end_pause(hit, MARK, spans),
            Role::Finished => {
                self.end_pause(hit, FINISH, spans);
                let cycle = spans.take::<Cycle>(heap_of(hit));
                if let Some(cycle) = cycle.filter(|cycle| cycle.is_whole && self.wants_spans) {
                    let span = cycle.begin.concurrent_until(&now, "cycle", "GC cycle");
                    spans.report(span.with(cycle.facts()));
                }
            }
            Role::Resumed => {
                if let Some(resume) = spans.take::<Resume>(thread) {
                    spans.report(resume.begin.stall_until(&now, StallKind::Operation, RESUME));
                }
            }
        }
    }
}

/// A cycle is keyed by its heap, because the program's thread and the collector's take turns to run
/// its pauses.
fn heap_of(hit: &Hit) -> Key {
    (ANY_THREAD, hit.get(HEAP).unwrap_or_default())
}

impl Cycles {
    fn begin_cycle(&mut self, hit: &Hit, is_whole: bool, spans: &mut OpenSpans) -> Cycle {
        self.count += 1;
        let cycle = Cycle { number: self.count, is_whole };
        spans.begin(heap_of(hit), hit.mark, cycle);
        cycle
    }

    fn end_pause(&mut self, end: &Hit, what: &'static str, spans: &mut OpenSpans) {
        if self.has_resumes {
            spans.begin(end.thread(), end.mark.continued(), Resume);
        }
        let Some(pause) = spans.end::<Label>(end.thread(), end, what) else { return };
        let known = spans.get::<Cycle>(heap_of(end)).map(|cycle| cycle.state);
        let cycle = known.unwrap_or_else(|| self.begin_cycle(end, false, spans));
        spans.report(pause.begin.gc_pause_until(&end.mark, what).with(cycle.facts()));
    }
}

impl Cycle {
    fn facts(self) -> Facts {
        Facts { cycle: Some(self.number), ..Facts::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, outline, pair};

    fn cycles() -> Cycles {
        Cycles { has_resumes: true, wants_spans: true, ..Cycles::default() }
    }

    fn on(heap: u64, time: u64, tid: u32) -> Hit<'static> {
        hit(time, tid).with(HEAP, heap)
    }

    #[test]
    fn a_cycle_may_move_between_threads_and_overlap_that_of_another_heap() {
        let done = pair(
            cycles(),
            [
                (Begin, on(7, 0, 1)),
                (Marked, on(7, 1, 1).with(NEXT_PHASE, 3)),
                (Resumed, hit(2, 1)),
                (Reloop, on(8, 3, 3)),
                (Reloop, on(7, 4, 2)),
                (Marked, on(7, 5, 2).with(NEXT_PHASE, 5)),
                (Resumed, hit(6, 2)),
                (Finished, on(8, 7, 3)),
                (Finished, on(7, 8, 2)),
            ],
        );
        let expected = [
            "0..1 GC mark",
            "1..2 operation GC resume",
            "3..7 GC finish",
            "4..8 GC finish",
            "0..8 GC cycle",
        ];
        assert_eq!(outline(&done), expected);
        let numbers = Vec::from_iter(done.iter().filter_map(|span| span.facts.cycle));
        assert_eq!(numbers, [1, 2, 1, 1]);
    }

    #[test]
    fn a_pause_may_lack_its_begin_or_its_end() {
        let hits = [(Finished, on(7, 1, 1)), (Begin, on(8, 2, 2))];
        assert_eq!(loose_ends(cycles(), hits), ["..1 GC finish", "1.. GC resume", "2.. GC mark"]);
    }
}
