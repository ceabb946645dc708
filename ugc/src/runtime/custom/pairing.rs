//! Turns the hits of the user's probes into spans.

use super::syntax::Labelled;
use crate::{
    probe::{
        Begun, Field, Hit, Key, Label, Mark, Open, OpenSpans, PROCESS, Pairing, Signed, Span, Str,
    },
    record::Facts,
};

/// The label of a hit is one of these two.
pub const LABEL_TEXT: Field<Str> = Field::new("label_text");
pub const LABEL_NUMBER: Field<Signed> = Field::new("label_number");

/// `Begin` and `End` are the points of `--begin` and `--end`. Without `--end`, `Enter` and `Return`
/// are the entry and the exits of the function that `--begin` names.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Begin,
    End,
    Enter,
    Return,
    Phase,
}

/// Of a thread's nested spans, only this many of the outermost are watched while they last, which
/// bounds the work.
const WATCHED_DEPTH: usize = 4;

#[derive(Clone)]
pub(super) struct Spans {
    span_naming: Option<Labelled>,
    phase_naming: Option<Labelled>,
    /// Until an entry has been seen, a return ends a call that began before the attach. After that,
    /// an unmatched return is ignored: it is ordinary in a program whose stacks move, as Go's do.
    has_seen_entry: bool,
}

/// A call of the user's function, or the time from the user's begin to the user's end.
struct Nested {
    name: String,
    /// How many others are open around it on its thread.
    depth: usize,
}

impl Begun for Nested {
    fn label(&self) -> Option<Label> {
        (self.depth < WATCHED_DEPTH).then(|| self.name.clone().into())
    }
}

/// A call whose thread has since been seen higher up the stack, probably after a `longjmp` or an
/// exception. It is kept, because it may still return if the thread has only switched stacks.
struct Abandoned(Nested);

impl Begun for Abandoned {}

/// The collector's current phase, which any thread may change. ugc cannot tell whether the program
/// runs meanwhile, so a phase is not reported as a pause.
struct InPhase(String);

impl Begun for InPhase {}

impl Pairing for Spans {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        let pause = |begin: Mark, name: String| begin.pause_until(&hit.mark, name.clone(), name);
        if self.has_seen_entry {
            abandon_calls_below(hit, spans);
        }
        match role {
            Role::Enter => {
                self.has_seen_entry = true;
                // An older call at the same stack pointer can no longer return.
                take_call(hit.call(), spans);
                let outer = spans.keys::<Nested>(hit.tid()).next();
                let outer = outer.and_then(|outer| spans.get::<Nested>(outer));
                let depth = outer.map_or(0, |outer| outer.depth + 1);
                let call = Nested { name: name_at(hit, &self.span_naming), depth };
                spans.begin_anchored(hit.call(), hit, call);
            }
            Role::Return if !self.has_seen_entry => {
                if let Some(Labelled(function, _)) = &self.span_naming {
                    spans.end_unseen(&hit.mark, function.name.clone());
                }
            }
            Role::Return => {
                if let Some((begin, call)) = take_call(hit.call(), spans) {
                    spans.report(pause(begin, call.name));
                }
            }
            Role::Begin => {
                let depth =
                    spans.keys::<Nested>(hit.tid()).next_back().map_or(0, |(_, outer)| outer + 1);
                let nested =
                    Nested { name: name_at(hit, &self.span_naming), depth: depth as usize };
                spans.begin_anchored((hit.tid(), depth), hit, nested);
            }
            // The user's end probe may fire without any begin, so an end alone makes no row.
            Role::End => {
                let innermost = spans.keys::<Nested>(hit.tid()).next_back();
                if let Some(open) = innermost.and_then(|key| spans.take::<Nested>(key)) {
                    spans.report(pause(open.begin, open.state.name));
                }
            }
            Role::Phase => {
                let next = name_at(hit, &self.phase_naming);
                if let Some(Open { begin, state: InPhase(name), .. }) = spans.take(PROCESS) {
                    let facts = Facts { next_phase: Some(next.clone()), ..Facts::default() };
                    spans.report(Span { pause: false, facts, ..pause(begin, name) });
                }
                spans.begin(PROCESS, hit.mark, InPhase(next));
            }
        }
    }
}

impl Spans {
    pub(super) fn new(span_naming: Option<Labelled>, phase_naming: Option<Labelled>) -> Self {
        Self { span_naming, phase_naming, has_seen_entry: false }
    }
}

fn abandon_calls_below(hit: &Hit, spans: &mut OpenSpans) {
    let below = spans.keys::<Nested>(hit.tid()).take_while(|&call| call < hit.call());
    for key in Vec::from_iter(below) {
        if let Some(call) = spans.take::<Nested>(key) {
            spans.begin(key, call.begin, Abandoned(call.state));
        }
    }
}

fn take_call(key: Key, spans: &mut OpenSpans) -> Option<(Mark, Nested)> {
    let abandoned =
        spans.take::<Abandoned>(key).map(|abandoned| (abandoned.begin, abandoned.state.0));
    spans.take::<Nested>(key).map(|call| (call.begin, call.state)).or(abandoned)
}

fn name_at(hit: &Hit, naming: &Option<Labelled>) -> String {
    let name = naming.as_ref().and_then(|Labelled(point, label)| match label {
        None => Some(point.name.clone()),
        Some(label) if label.is_text() => hit.get(LABEL_TEXT).map(str::to_owned),
        Some(_) => hit.get(LABEL_NUMBER).map(|number| number.to_string()),
    });
    name.unwrap_or_else(|| "?".into())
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
