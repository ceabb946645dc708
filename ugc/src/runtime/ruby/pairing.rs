//! Turns CRuby's hits into pauses and lazy sweeps.

use super::{CYCLE, FLAGS, LATEST_INFO, MORE_FLAGS, Role, STAGE_BITS, Stage};
use crate::{
    hit::{Call, Hit, Mark},
    record::Kind,
    runtime::plan::Pairing,
    span::{Span, Unended},
    stack::Cause,
};

pub const MAJOR_BY: [(u64, &str); 5] =
    [(1, "nofree"), (2, "oldgen"), (4, "shady"), (8, "force"), (0x20, "oldmalloc")];
pub const TRIGGERED_BY: [(u64, &str); 5] =
    [(0x100, "newobj"), (0x200, "malloc"), (0x400, "method"), (0x800, "capi"), (0x1000, "stress")];
pub const DURING_MINOR_GC: u8 = 0x04;

/// The stage that the cycle is in at a hit; `None` between cycles.
fn stage_at(hit: &Hit) -> Option<Stage> {
    match hit.get(FLAGS)? & STAGE_BITS {
        0 => None,
        1 => Some(Stage::Mark),
        _ => Some(Stage::Sweep),
    }
}

impl Stage {
    fn description(self) -> &'static str {
        match self {
            Self::Mark => "GC mark stage",
            Self::Sweep => "GC sweep stage",
        }
    }

    fn pause(self, begin: &Mark, end: &Hit) -> Span {
        let name = if self == Self::Mark { "mark" } else { "sweep" };
        with_facts(begin.pause_until(&end.mark, name, self.description()), end)
    }
}

/// The collector holds the VM's lock, so a process has one pause at a time.
#[derive(Clone, Default)]
pub(super) struct Pauses {
    open: Option<Open>,
    /// The outermost call on the way to a pause, and the cycle count at its entry.
    call: Option<(Call, Option<u64>)>,
    /// The latest cycle whose marking was seen, and where its lazy sweep began.
    marked: Option<u64>,
    lazy_sweep: Option<Mark>,
    first_hit: Option<Mark>,
    /// The later steps of a cycle run at whichever line happens to allocate. So all its pauses get
    /// the cause of the first.
    cause: Cause,
    /// Whether a pause has been seen to begin, other than a sweep, which may lie within an older
    /// one. From then on it is ordinary for an end to fire with nothing open.
    has_seen_begin: bool,
}

#[derive(Clone, Copy)]
struct Open {
    begin: Mark,
    stage: Stage,
    /// Whether it is sure to be a pause, and not a call that finds nothing to do.
    is_work: bool,
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        let first_hit = *self.first_hit.get_or_insert(hit.mark);
        self.has_seen_begin |=
            matches!(role, Role::Begin(Stage::Mark) | Role::Resume | Role::Enter);
        if role.may_start_cycle() && stage_at(hit).is_none() {
            self.cause.backtrace = hit.backtrace.clone();
        }
        let is_open = |stage| {
            self.open.is_some_and(|open| open.stage == stage && open.begin.tid == hit.tid())
        };
        match role {
            // A sweep may start inside a mark stage. The mark stage then ends here, so that no time
            // is counted twice.
            Role::Begin(Stage::Sweep) | Role::Sweep if is_open(Stage::Mark) => {
                self.close(hit, done);
                self.open = Some(Open { begin: hit.mark, stage: Stage::Sweep, is_work: true });
            }
            Role::Begin(stage) => self.open = Some(Open { begin: hit.mark, stage, is_work: true }),
            Role::Resume => {
                let stage = stage_at(hit).filter(|&stage| stage == Stage::Mark);
                self.open = stage.map(|stage| Open { begin: hit.mark, stage, is_work: true });
            }
            Role::End(stage) if is_open(stage) => self.close(hit, done),
            // A mark stage ends where its sweep starts, and that may have had a row already.
            Role::End(stage) if !self.has_seen_begin => {
                done.push(first_hit.end_of_unseen_pause(stage.description()));
            }
            Role::Return if !self.has_seen_begin => done.push(hit.mark.end_of_unseen_pause("GC")),
            Role::OutOfMemory if is_open(Stage::Mark) || is_open(Stage::Sweep) => {
                self.call = None;
                self.close(hit, done);
            }
            Role::End(_) | Role::Sweep | Role::OutOfMemory => {}
            Role::Enter => {
                let stage = stage_at(hit);
                self.call = Some((hit.call(), hit.get(CYCLE)));
                self.open = Some(Open {
                    begin: hit.mark,
                    stage: stage.unwrap_or(Stage::Mark),
                    is_work: stage.is_some(),
                });
            }
            Role::Return => match self.call.take_if(|(call, _)| *call == hit.call()) {
                Some((_, count))
                    if count != hit.get(CYCLE) || self.open.is_some_and(|open| open.is_work) =>
                {
                    self.close(hit, done);
                }
                Some(_) => self.open = None,
                None => {}
            },
        }
    }

    fn unended(&self) -> Vec<Unended> {
        Vec::from_iter(self.open.map(|open| open.begin.unended_pause(open.stage.description())))
    }
}

impl Pauses {
    fn close(&mut self, end: &Hit, done: &mut Vec<Span>) {
        let Some(Open { begin, stage, .. }) = self.open.take() else { return };
        let cycle = end.get(CYCLE);
        done.push(stage.pause(&begin, end).caused_by(&self.cause));
        match stage {
            Stage::Mark => (self.marked, self.lazy_sweep) = (cycle, None),
            Stage::Sweep => {
                if stage_at(end).is_some() {
                    self.lazy_sweep.get_or_insert(begin);
                } else if let Some(first) = self.lazy_sweep.take().filter(|_| self.marked == cycle)
                {
                    done.push(
                        with_facts(
                            first.concurrent_until(&end.mark, "lazy sweep", "GC lazy sweep"),
                            end,
                        )
                        .caused_by(&self.cause),
                    );
                }
            }
        }
    }
}

fn with_facts(mut span: Span, hit: &Hit) -> Span {
    span.facts.cycle = hit.get(CYCLE);
    if let Some(info) = hit.get(LATEST_INFO) {
        let first_of = |flags: [(u64, &'static str); 5]| {
            Some(flags.into_iter().find(|(bit, _)| info & bit != 0)?.1)
        };
        let is_minor = match hit.get(MORE_FLAGS) {
            Some(flags) => flags as u8 & DURING_MINOR_GC != 0,
            None => first_of(MAJOR_BY).is_none(),
        };
        span.facts.set_kind(Some(if is_minor { Kind::Minor } else { Kind::Major }));
        span.facts.reason = first_of(TRIGGERED_BY).map(str::to_owned);
    }
    span
}

#[cfg(test)]
mod tests {
    use super::{Role::*, Stage, *};
    use crate::testing::{hit, loose_ends, pair};

    fn spans(hits: &[(Role, u64, [u64; 2])]) -> Vec<(String, u64, u64)> {
        let hits = hits.iter().map(|&(role, time, [cycle, flags])| {
            (role, hit(time, 1).with(CYCLE, cycle).with(FLAGS, flags))
        });
        pair(Pauses::default(), hits)
            .into_iter()
            .map(|c| (c.name.to_string(), c.start_ns, c.end_ns()))
            .collect()
    }

    #[test]
    fn a_sweep_inside_a_mark_stage_is_counted_once_and_a_lazy_one_is_a_span() {
        let found = spans(&[
            (Begin(Stage::Mark), 0, [7, 0]),
            (Begin(Stage::Sweep), 10, [7, 2]),
            (End(Stage::Sweep), 12, [7, 2]),
            (End(Stage::Mark), 13, [7, 2]),
            (Begin(Stage::Sweep), 50, [7, 2]),
            (End(Stage::Sweep), 53, [7, 0]),
        ]);
        let expected =
            [("mark", 0, 10), ("sweep", 10, 12), ("sweep", 50, 53), ("lazy sweep", 10, 53)];
        assert_eq!(found, expected.map(|(name, start, end)| (name.to_owned(), start, end)));
    }

    fn loose(roles: &[Role]) -> Vec<String> {
        loose_ends(Pauses::default(), roles.iter().zip(1..).map(|(&role, at)| (role, hit(at, 1))))
    }

    #[test]
    fn a_pause_from_before_the_attach_ends_where_the_first_row_begins() {
        let roles = [Begin(Stage::Sweep), End(Stage::Sweep), End(Stage::Mark), Begin(Stage::Mark)];
        assert_eq!(loose(&roles), ["..1 GC mark stage", "4.. GC mark stage"]);
        assert_eq!(loose(&[Sweep, Return, Enter, Sweep]), ["..2 GC", "4.. GC sweep stage"]);
    }

    #[test]
    fn ordinary_running_and_a_want_of_memory_leave_no_loose_end() {
        let nested = [Begin(Stage::Mark), Begin(Stage::Sweep), End(Stage::Sweep), End(Stage::Mark)];
        for roles in [
            &nested[..],
            &[Resume, End(Stage::Mark)],
            &[Enter, Return, Return],
            &[Enter, OutOfMemory],
            &[OutOfMemory, Begin(Stage::Sweep), OutOfMemory],
        ] {
            assert_eq!(loose(roles), [] as [&str; 0], "{roles:?}");
        }
    }

    #[test]
    fn a_resumed_cycle_is_a_step_of_marking_only_while_it_marks() {
        let found = spans(&[
            (Resume, 0, [7, 1]),
            (End(Stage::Mark), 4, [7, 1]),
            (Resume, 10, [7, 2]),
            (Begin(Stage::Sweep), 11, [7, 2]),
            (End(Stage::Sweep), 15, [7, 2]),
            (End(Stage::Mark), 16, [7, 2]),
        ]);
        assert_eq!(found, [("mark".to_owned(), 0, 4), ("sweep".to_owned(), 11, 15)]);
    }

    #[test]
    fn a_call_with_nothing_to_do_is_no_pause_and_a_sweep_joined_late_no_span() {
        let found = spans(&[
            (Enter, 0, [7, 2]),
            (Return, 1, [7, 2]),
            (Enter, 2, [7, 2]),
            (Return, 3, [7, 0]),
            (Enter, 4, [7, 0]),
            (Return, 5, [7, 0]),
        ]);
        assert_eq!(found, [("sweep".to_owned(), 0, 1), ("sweep".to_owned(), 2, 3)]);
    }
}
