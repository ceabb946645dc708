//! Turns the hits of the user's probes into spans.

use super::{LABEL_NUMBER, LABEL_TEXT, Labelled, Role};
use crate::{
    hit::{Call, Hit, Mark},
    record::Facts,
    runtime::{
        pending::Pending,
        plan::{Anchor, Pairing},
    },
    span::{Span, Unended},
};

/// Spans that may be open on one thread. Beyond that, the outermost is forgotten.
const MAX_DEPTH: usize = 256;

#[derive(Clone, Default)]
pub(super) struct Spans {
    span_naming: Option<Labelled>,
    phase_naming: Option<Labelled>,
    calls: Pending<Call, Open>,
    /// Until an entry has been seen, a return ends a call that began before the attach. After that,
    /// an unmatched return is ignored: it is ordinary in a program whose stacks move, as Go's do.
    has_seen_entry: bool,
    nested: Pending<u32, Vec<Open>>,
    /// A collector is in one phase, whichever thread moves it on.
    phase: Option<Open>,
}

#[derive(Clone)]
struct Open {
    begin: Mark,
    name: String,
    anchor: Anchor,
    /// Whether its thread has been seen higher up the stack, so that a `longjmp` or an exception
    /// has left the call. If that was on another stack, its return still comes.
    seems_left: bool,
}

impl Pairing for Spans {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        for call in self.calls.values_mut().filter(|call| call.begin.tid == hit.tid()) {
            call.seems_left |= hit.stack_pointer > call.anchor.stack_pointer;
        }
        match role {
            Role::Enter => {
                self.has_seen_entry = true;
                self.calls.begin(hit.call(), Open::new(&self.span_naming, hit));
            }
            Role::Return if !self.has_seen_entry => {
                let function = self.span_naming.as_ref().map(|naming| naming.0.name.clone());
                done.extend(function.map(|function| hit.mark.end_of_unseen_pause(function)));
            }
            Role::Return => done.extend(self.calls.end(hit.call()).map(|open| open.until(hit))),
            Role::Begin => {
                let open = self.nested.get_or_begin(hit.tid());
                open.drain(..(open.len() + 1).saturating_sub(MAX_DEPTH));
                open.push(Open::new(&self.span_naming, hit));
            }
            // The user's end probe may fire without any begin, so an end alone makes no row.
            Role::End => {
                let open = self.nested.get(hit.tid()).and_then(Vec::pop);
                done.extend(open.map(|open| open.until(hit)));
            }
            Role::Phase => {
                let next = Open::new(&self.phase_naming, hit);
                let facts = Facts { next_phase: Some(next.name.clone()), ..Facts::default() };
                // Whether the program runs during a phase is not known, so it is no pause.
                let ended = self.phase.replace(next).map(|phase| phase.until(hit));
                done.extend(ended.map(|phase| Span { pause: false, facts, ..phase }));
            }
        }
    }

    fn unended(&self) -> Vec<Unended> {
        self.open().map(|open| open.begin.unended_pause(open.name.clone())).collect()
    }

    fn anchor(&self, pause: &Unended) -> Option<Anchor> {
        self.open().find(|open| open.begin.time == pause.start_ns).map(|open| open.anchor)
    }
}

impl Spans {
    pub(super) fn new(span_naming: Option<Labelled>, phase_naming: Option<Labelled>) -> Self {
        Self { span_naming, phase_naming, ..Self::default() }
    }

    /// The spans that may be reported as unended. Of a thread's nested spans, only the outermost
    /// few are, which bounds the work.
    fn open(&self) -> impl Iterator<Item = &Open> {
        const FOLLOWED: usize = 4;
        let nested = self.nested.values().flat_map(|open| open.iter().take(FOLLOWED));
        self.calls.values().filter(|call| !call.seems_left).chain(nested)
    }
}

impl Open {
    fn new(naming: &Option<Labelled>, hit: &Hit) -> Self {
        let name = naming.as_ref().and_then(|Labelled(point, label)| match label {
            None => Some(point.name.clone()),
            Some(label) if label.is_text() => hit.get(LABEL_TEXT).map(str::to_owned),
            Some(_) => hit.get(LABEL_NUMBER).map(|number| number.to_string()),
        });
        let name = name.unwrap_or_else(|| "?".into());
        Self { begin: hit.mark, name, anchor: Anchor::at(hit), seems_left: false }
    }

    fn until(self, end: &Hit) -> Span {
        self.begin.pause_until(&end.mark, self.name.clone(), self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, pair};

    /// Takes each hit's role and stack pointer. Their times count from 0.
    fn loose(hits: &[(Role, u64)]) -> Vec<String> {
        let spans = Spans::new(Some(Labelled("f".parse().unwrap(), None)), None);
        let hits = hits.iter().zip(0..);
        loose_ends(
            spans,
            hits.map(|(&(role, sp), at)| (role, Hit { stack_pointer: sp, ..hit(at, 1) })),
        )
    }

    #[test]
    fn a_call_is_unended_until_its_thread_is_seen_above_it() {
        assert_eq!(loose(&[(Enter, 900), (Enter, 800)]), ["0.. f", "1.. f"]);
        assert_eq!(loose(&[(Enter, 800), (Enter, 900)]), ["1.. f"]);
    }

    #[test]
    fn only_a_return_before_any_entry_is_from_before_the_attach() {
        assert_eq!(loose(&[(Return, 900), (Enter, 900), (Return, 500)]), ["..0 f", "1.. f"]);
        assert_eq!(loose(&[(End, 900), (Phase, 900), (Begin, 900)]), ["2.. f"]);
    }

    #[test]
    fn spans_nest_and_each_phase_names_the_next() {
        let naming = Some(Labelled("f".parse().unwrap(), Some("arg0".parse().unwrap())));
        let spans = Spans::new(naming.clone(), naming);
        let roles = [
            (End, 0),
            (Phase, 7),
            (Begin, 1),
            (Begin, 2),
            (End, 0),
            (Phase, 8),
            (End, 0),
            (Begin, 3),
        ];
        let done = pair(
            spans,
            roles
                .into_iter()
                .zip(0..)
                .map(|((role, label), time)| (role, hit(time, 1).with(LABEL_NUMBER, label))),
        );
        let found: Vec<_> = done
            .iter()
            .map(|c| (&*c.name, c.start_ns, c.end_ns(), c.facts.next_phase.as_deref()))
            .collect();
        assert_eq!(found, [("2", 3, 4, None), ("7", 1, 5, Some("8")), ("1", 2, 6, None)]);
    }
}
