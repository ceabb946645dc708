//! Turns CRuby's hits into pauses and lazy sweeps.

use super::{probes::*, size_pools::SizePools};
use crate::{
    probe::{
        Begun, Cause, Concurrent, Hit, Key, Label, Mark, Open, OpenSpans, PROCESS, Pairing, Span,
    },
    record::Kind,
};

/// The name of a pause that marks.
pub const MARK: &str = "mark";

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
        let name = if self == Self::Mark { MARK } else { "sweep" };
        with_facts(begin.pause_until(&end.mark, name, self.description()), end)
    }
}

/// The collector holds the VM's lock, so a process has one pause at a time.
#[derive(Clone, Default)]
pub(super) struct Pauses {
    /// The outermost call on the way to a pause, and the cycle count at its entry.
    call: Option<(Key, Option<u64>)>,
    /// The latest cycle whose marking was seen.
    marked: Option<u64>,
    first_hit: Option<Mark>,
    /// The later steps of a cycle run at whichever line happens to allocate. So all its pauses get
    /// the cause of the first.
    cause: Cause,
    /// Whether a pause has been seen to begin. From then on, an end with nothing open is normal,
    /// and not a pause from before the attach. A sweep does not count, as it may lie within such a
    /// pause.
    has_seen_begin: bool,
    /// As the latest cycle began.
    malloc_increase: Option<u64>,
    size_pools: Option<SizePools>,
}

#[derive(Clone, Copy)]
struct Pause {
    stage: Stage,
    /// Whether it is sure to be a pause, and not a call that finds nothing to do.
    is_work: bool,
}

impl Begun for Pause {
    fn label(&self) -> Option<Label> {
        Some(self.stage.description().into())
    }
}

impl Pairing for Pauses {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let first_hit = *self.first_hit.get_or_insert(hit.mark);
        self.has_seen_begin |=
            matches!(role, Role::Begin(Stage::Mark) | Role::Resume | Role::Enter);
        if role.may_start_cycle() && stage_at(hit).is_none() {
            self.cause.backtrace = hit.backtrace.clone();
            self.malloc_increase = hit.get(MALLOC_INCREASE);
        }
        let open = spans.get::<Pause>(PROCESS).map(|open| (open.begin.tid, open.state));
        let is_open =
            |stage| open.is_some_and(|(tid, open)| open.stage == stage && tid == hit.tid());
        let work = |stage| Pause { stage, is_work: true };
        match role {
            // A sweep may start inside a mark stage. The mark stage then ends here, so that no time
            // is counted twice.
            Role::Begin(Stage::Sweep) | Role::Sweep if is_open(Stage::Mark) => {
                self.close(role, hit, spans);
                spans.begin(PROCESS, hit.mark, work(Stage::Sweep));
            }
            Role::Begin(stage) => spans.begin(PROCESS, hit.mark, work(stage)),
            Role::Resume if stage_at(hit) == Some(Stage::Mark) => {
                spans.begin(PROCESS, hit.mark, work(Stage::Mark));
            }
            Role::Resume => _ = spans.take::<Pause>(PROCESS),
            Role::End(stage) if is_open(stage) => self.close(role, hit, spans),
            // A sweep inside this stage may have been reported already, so the stage is cut off at
            // the first hit.
            Role::End(stage) if !self.has_seen_begin => {
                spans.end_unseen(&first_hit, stage.description());
            }
            Role::Return if !self.has_seen_begin => spans.end_unseen(&hit.mark, "GC"),
            Role::OutOfMemory if is_open(Stage::Mark) || is_open(Stage::Sweep) => {
                self.call = None;
                self.close(role, hit, spans);
            }
            // An incremental cycle marks them again at its end.
            Role::Roots => {
                self.cause.backtrace = self.cause.backtrace.take().or(hit.backtrace.clone())
            }
            Role::End(_) | Role::Sweep | Role::OutOfMemory => {}
            Role::Enter => {
                self.call = Some((hit.call(), hit.get(CYCLE)));
                let pause =
                    stage_at(hit).map_or(Pause { stage: Stage::Mark, is_work: false }, work);
                spans.begin(PROCESS, hit.mark, pause);
            }
            Role::Return => match self.call.take_if(|(call, _)| *call == hit.call()) {
                Some((_, count))
                    if count != hit.get(CYCLE) || open.is_some_and(|(_, open)| open.is_work) =>
                {
                    self.close(role, hit, spans);
                }
                Some(_) => _ = spans.take::<Pause>(PROCESS),
                None => {}
            },
        }
    }
}

impl Pauses {
    pub(super) fn new(size_pools: Option<SizePools>) -> Self {
        Self { size_pools, ..Self::default() }
    }

    /// Ends the open pause. A lazy sweep lasts from a cycle's first step of sweeping to its last.
    fn close(&mut self, role: Role, end: &Hit, spans: &mut OpenSpans) {
        let Some(Open { begin, state: Pause { stage, .. }, .. }) = spans.take(PROCESS) else {
            return;
        };
        let mut pause = stage.pause(&begin, end).caused_by(&self.cause);
        // Only the last pause that marks is ended by the begin of sweeping.
        if matches!(role, Role::Sweep | Role::Begin(Stage::Sweep)) {
            pause.facts.malloc_increase_bytes = self.malloc_increase.take();
            pause.facts.marked_slots = end.get(MARKED_SLOTS);
            let size_pools = self.size_pools.as_mut().and_then(|pools| pools.at(end));
            pause.facts.size_pools = size_pools.unwrap_or_default();
        }
        spans.report(pause);
        let lazy_sweep = spans.take::<Concurrent>(PROCESS).map(|sweep| sweep.begin);
        if stage == Stage::Mark {
            self.marked = end.get(CYCLE);
        } else if stage_at(end).is_some() {
            spans.begin(PROCESS, lazy_sweep.unwrap_or(begin), Concurrent);
        } else if let Some(first) = lazy_sweep.filter(|_| self.marked == end.get(CYCLE)) {
            let sweep = first.concurrent_until(&end.mark, "lazy sweep", "GC lazy sweep");
            spans.report(with_facts(sweep, end).caused_by(&self.cause));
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
        span.facts.major_by = first_of(MAJOR_BY).filter(|_| !is_minor).map(str::to_owned);
        // Ruby says `force` of a major cycle only if it had no other cause for one.
        let is_asked_for = span.facts.reason.as_deref().is_some_and(|it| ASKED_FOR.contains(&it));
        let has_other_cause = first_of(MAJOR_BY).is_some_and(|cause| cause != "force");
        span.facts.due = (is_asked_for && !is_minor && has_other_cause).then_some(true);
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
