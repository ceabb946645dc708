//! The Boehm-Demers-Weiser collector, `libgc`, as Guile, Nix and many C programs use it.
//!
//! ```text
//! |- clears the marks -|- marks, with the world stopped -|- finalizes, and starts to sweep -|
//! ```
//!
//! Only the middle part is a pause. The other two occupy the thread that collects, which holds the
//! allocator's lock meanwhile. They are shown as stalls of that thread.

use anyhow::Result;

use super::Runtime;
use crate::tuning::Meanings;
use crate::{
    binary::Binary,
    code::locate,
    probe::{
        Field, Flag, Hit, Label, Mark, OpenSpans, OwnCount, PAUSE_AT_ATTACH, Pairing, Plan,
        Planner, Probe, Requests, Route, Span, Value, Wants, Word, Workers, unknown_build,
    },
    record::{Fact, Facts, StallKind},
};

const COUNT_GETTER: &str = "GC_get_gc_no";
const MARK: &str = "GC mark";
const BEFORE: &str = "GC before marking";
const AFTER: &str = "GC after marking";

pub struct Boehm;

const HAS_FINISHED: Field<Flag> = Field::new("has_finished");
const COUNT: Field<Word> = Field::new("count");

#[derive(Clone, Copy, Debug)]
enum Role {
    /// The program asks for a collection.
    Asked,
    /// The entry and the return of the function that does a whole collection. It may give up at any
    /// point, and the incremental mode does without it.
    Begin,
    End,
    MarkBegin,
    MarkEnd,
    FinishBegin,
    FinishEnd,
}

impl Runtime for Boehm {
    fn language(&self) -> &'static str {
        "boehm"
    }

    fn recognises(&self, binary: &Binary) -> bool {
        binary.defines(COUNT_GETTER)
    }

    fn libraries(&self) -> &'static [&'static str] {
        &["libgc."]
    }

    fn workers(&self) -> Option<Workers> {
        Some(Workers::named(&["GC-marker-"]).and_program())
    }

    fn meanings(&self) -> &'static Meanings {
        &Meanings {
            stalls_are_work: true,
            to_collect_less: "Give the heap more room, with GC_INITIAL_HEAP_SIZE, or allocate less",
            ..Meanings::NONE
        }
    }

    fn plan(&self, binary: &Binary, wants: Wants) -> Result<Plan> {
        // These functions are not exported, so each is found by the message that it logs.
        let logging = |text, name| locate::users_of(binary, text).one().map(|it| it.named(name));
        let mark =
            logging("World-stopped marking took", "GC_stopped_mark").map_err(unknown_build)?;

        let mut planner = Planner::new(binary, wants);
        let count = || locate::symbol(binary, COUNT_GETTER)?.variable();
        planner.own_count(|_| Ok(OwnCount::sum_of([count()?])));
        let count = planner.if_facts_wanted(&[Fact::Cycle], |_| count());
        let end = Probe::edge(Role::MarkEnd).read(HAS_FINISHED, Value::RETURNED.int());
        planner.own_call(&mark, Probe::edge(Role::MarkBegin), end.read(COUNT, count))?;

        planner.optional_spans("stalls around marking", |planner| {
            let whole = logging("Complete collection took", "GC_try_to_collect_inner")?;
            planner.own_call(&whole, Probe::edge(Role::Begin), Probe::new(Role::End))?;
            let finish = logging("initiate sweep took", "GC_finish_collection")?;
            planner.own_call(&finish, Probe::edge(Role::FinishBegin), Probe::edge(Role::FinishEnd))
        });
        let requests = planner.explicit(requests);
        planner.limit("sweeping, which is done bit by bit as the program allocates, is not shown");
        planner.limit("in the incremental mode, marking outside a pause is not shown");
        planner.limit(PAUSE_AT_ATTACH);
        let collections = Collections { requests };
        Ok(planner.finish(Route::Code, version(binary), collections))
    }
}

fn requests(planner: &mut Planner<Role>) -> Result<Requests> {
    for name in ["GC_gcollect", "GC_gcollect_and_unmap", "GC_try_to_collect"] {
        planner.entry_from_outside(&planner.binary.symbol(name)?, Probe::new(Role::Asked))?;
    }
    Ok(Requests::probed_in(planner.binary))
}

fn version(binary: &Binary) -> Option<String> {
    let packed = locate::evaluate(binary, binary.symbol("GC_get_version").ok()?.address, 0)?;
    let [micro, minor, major, ..] = packed.to_le_bytes();
    Some(format!("{major}.{minor}.{micro}"))
}

#[derive(Clone, Default)]
struct Collections {
    requests: Requests,
}

impl Pairing for Collections {
    type Role = Role;

    /// Each hit ends the part of a collection that its thread is in.
    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let (thread, now) = (hit.thread(), hit.mark);
        let part = match role {
            Role::MarkEnd => spans.end::<Label>(thread, hit, MARK),
            Role::FinishEnd => spans.end(thread, hit, Label::of_thread(AFTER)),
            _ => spans.take(thread),
        };
        match (role, part) {
            (Role::MarkBegin | Role::FinishEnd, Some(part)) => {
                let what = part.state.description;
                spans.report(part.begin.stall_until(&now, StallKind::Allocation, what));
            }
            (Role::MarkEnd, Some(part)) => {
                let pause = self.pause(&part.begin, hit, spans);
                spans.report(pause);
            }
            _ => {}
        }
        match role {
            Role::Asked => self.requests.begin(thread, hit, spans),
            Role::Begin => spans.begin(thread, now, Label::of_thread(BEFORE)),
            Role::MarkBegin => spans.begin(thread, now, Label::from(MARK)),
            Role::FinishBegin => spans.begin(thread, now, Label::of_thread(AFTER)),
            // While collections are disabled, a request leads to no marking, and must be dropped.
            Role::End => _ = self.requests.answer(thread, spans),
            Role::MarkEnd | Role::FinishEnd => {}
        }
    }
}

impl Collections {
    fn pause(&self, begin: &Mark, end: &Hit, spans: &mut OpenSpans) -> Span {
        // The incremental mode lets the world run on when its time is up, and tries again later.
        if end.get(HAS_FINISHED) == Some(false) {
            return begin.stall_until(&end.mark, StallKind::Operation, "GC abandoned mark");
        }
        let explicit = self.requests.answer(end.thread(), spans);
        let facts = Facts { cycle: end.get(COUNT), explicit, ..Facts::default() };
        begin.gc_pause_until(&end.mark, MARK).with(facts)
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, outline, pair};

    fn outline_of(roles: &[Role], has_finished: bool) -> Vec<String> {
        let hit = |time| hit(time, 1).with(HAS_FINISHED, has_finished.into());
        outline(&pair(Collections::default(), roles.iter().zip(0..).map(|(&it, t)| (it, hit(t)))))
    }

    #[test]
    fn only_marking_stops_the_whole_process() {
        let roles = [Begin, MarkBegin, MarkEnd, FinishBegin, FinishEnd, End];
        let expected = [
            "0..1 allocation GC before marking",
            "1..2 GC mark",
            "3..4 allocation GC after marking",
        ];
        assert_eq!(outline_of(&roles, true), expected);
    }

    #[test]
    fn what_gives_up_is_no_collection() {
        let roles = [Begin, End, MarkBegin, MarkEnd];
        assert_eq!(outline_of(&roles, false), ["2..3 operation GC abandoned mark"]);
    }

    #[test]
    fn a_part_may_lack_its_begin_or_its_end() {
        let hits = [(MarkEnd, hit(1, 1)), (FinishEnd, hit(2, 2)), (MarkBegin, hit(3, 1))];
        let expected = ["..1 GC mark", "..2 GC after marking", "3.. GC mark"];
        assert_eq!(loose_ends(Collections::default(), hits), expected);
    }
}
