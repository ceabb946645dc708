//! How a pairing makes spans, from the hit at a begin and the hit at an end. A pairing does not
//! know which process it serves, so a span becomes a record only when the trace adds its [`Owner`].

use std::sync::Arc;

use super::{Mark, stack::Cause};
use crate::record::{Class, Facts, Heap, Record, Samples, Scope, Span, StallKind, Text, TimedWork};

/// A pause or stall that has begun, and has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Unended {
    pub tid: u32,
    pub start_ns: u64,
    /// This and the remaining fields are those of its [`Label`].
    pub description: Text,
    pub scope: Scope,
    pub gc: bool,
    pub is_ending: bool,
}

/// What a pause or stall is, as far as one of its ends tells.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub description: Text,
    pub scope: Scope,
    pub gc: bool,
    /// Whether its work is done, so that some threads may run again, although its span is still to
    /// come.
    pub is_ending: bool,
}

/// A description alone is that of a pause in which the collector stops the whole process.
impl<T: Into<Text>> From<T> for Label {
    fn from(description: T) -> Self {
        Self { description: description.into(), scope: Scope::Process, gc: true, is_ending: false }
    }
}

impl Label {
    /// A wait of one thread for the collector.
    pub fn of_thread(description: impl Into<Text>) -> Self {
        Self { scope: Scope::Thread, ..Self::from(description) }
    }
}

/// Why only a part of a pause was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    BeganBeforeTrace,
    ProcessDied,
    TraceEnded,
    /// Its end fired no probe, or that hit was lost.
    EndUnseen,
}

/// The process whose spans these are.
#[derive(Clone)]
pub struct Owner {
    pub pid: u32,
    pub comm: Arc<str>,
    pub language: Arc<str>,
}

impl Mark {
    /// The pause from here to `end`. It leaves out the time that either probe spent on reading the
    /// scheduler's counters.
    pub fn pause_until(
        &self,
        end: &Self,
        name: impl Into<Text>,
        description: impl Into<Text>,
    ) -> Span {
        let begin = self.after_sampling();
        let start_ns = begin.time.min(end.time.max(self.time));
        Span {
            tid: self.tid,
            start_ns,
            duration_ns: end.time.saturating_sub(start_ns),
            pause: true,
            gc: true,
            name: name.into(),
            description: description.into(),
            samples: begin.samples_until(end, None),
            ..Span::default()
        }
    }

    /// The counters here and at `end`, if both have them.
    pub fn samples_until(&self, end: &Self, timed: Option<TimedWork>) -> Option<Box<Samples>> {
        let same_thread = self.tid == end.tid;
        Some(Box::new(Samples { begin: self.sample?, end: end.sample?, same_thread, timed }))
    }

    /// As [`Self::pause_until`], for a pause whose description is `GC` and then its name.
    pub fn gc_pause_until(&self, end: &Self, description: impl Into<Text>) -> Span {
        let description = description.into();
        let name: Text = match &description {
            Text::Borrowed(text) => text.trim_start_matches("GC ").into(),
            Text::Owned(text) => text.trim_start_matches("GC ").to_owned().into(),
        };
        self.pause_until(end, name, description)
    }

    /// The span from here to `end`, during which the program ran on.
    pub fn concurrent_until(
        &self,
        end: &Self,
        name: impl Into<Text>,
        description: impl Into<Text>,
    ) -> Span {
        Span { pause: false, samples: None, ..self.pause_until(end, name, description) }
    }

    /// The stall from here to `end`. `what` says what it was for.
    pub fn stall_until(&self, end: &Self, kind: StallKind, what: impl Into<Text>) -> Span {
        Span {
            pause: !matches!(kind, StallKind::Allocation | StallKind::GcLocker),
            class: Class::Stall,
            gc: kind != StallKind::Stop,
            ..self.pause_until(end, kind.name(), what)
        }
    }

    /// The span for a pause that ends here, and whose begin was not seen. It has no length until
    /// the trace has found that it began before the attach.
    pub fn end_of_unseen_pause(&self, label: impl Into<Label>) -> Span {
        let Label { description, scope, gc, .. } = label.into();
        let end = self.stall_until(self, StallKind::Partial, description);
        Span { pause: scope == Scope::Process, gc, samples: None, ..end }
    }

    /// The pause that began here, and has not ended.
    pub fn unended_pause(&self, label: impl Into<Label>) -> Unended {
        let Label { description, scope, gc, is_ending } = label.into();
        let Self { tid, time: start_ns, .. } = self.after_sampling();
        Unended { tid, start_ns, description, scope, gc, is_ending }
    }
}

impl Span {
    pub fn caused_by(mut self, cause: &Cause) -> Self {
        cause.describe(&mut self.facts);
        self
    }

    /// What was seen of this span by a trace that began at `start_ns`, in the middle of it.
    pub fn seen_from(self, start_ns: u64) -> Self {
        let duration_ns = self.end_ns().saturating_sub(start_ns);
        Self { start_ns, duration_ns, ..self }.into_partial(Cut::BeganBeforeTrace)
    }

    fn into_partial(self, cut: Cut) -> Self {
        let reason = match cut {
            Cut::BeganBeforeTrace => "began-before-trace",
            Cut::ProcessDied => "process-died",
            Cut::TraceEnded => "trace-ended",
            Cut::EndUnseen => "end-unseen",
        };
        Self {
            class: Class::Stall,
            name: StallKind::Partial.name().into(),
            facts: Facts { reason: Some(reason.into()), ..Facts::default() },
            samples: None,
            description: format!("{} ({reason})", self.description).into(),
            ..self
        }
    }

    /// The record of this span. A stall's description has so far said only what the stall was for.
    pub fn into_record(mut self, Owner { pid, comm, language }: Owner, heap: Heap) -> Record {
        if self.is_stall() {
            self.description = format!("STALL {} {}", self.name, self.description).into();
        }
        Record::Span(Self { pid, comm, language, heap, samples: None, ..self })
    }
}

impl Unended {
    /// The partial stall that this is, if the last that was seen of it was at `end_ns`.
    pub fn cut_at(self, end_ns: u64, cut: Cut) -> Span {
        let [begin, end] =
            [self.start_ns, end_ns].map(|time| Mark { time, tid: self.tid, sample: None });
        let seen = begin.pause_until(&end, "", self.description);
        Span { pause: self.scope == Scope::Process, gc: self.gc, ..seen }.into_partial(cut)
    }

    pub fn into_record(self, owner: Owner, heap: Heap, now: u64) -> Record {
        let Self { tid, start_ns, description, scope, gc, is_ending: _ } = self;
        let span = Span {
            class: Class::Ongoing,
            tid,
            start_ns,
            duration_ns: now.saturating_sub(start_ns),
            pause: scope == Scope::Process,
            gc,
            description,
            ..Span::default()
        };
        span.into_record(owner, heap)
    }
}

#[cfg(test)]
mod tests {
    use ugc_common::Sample;

    use super::*;

    /// A hit whose sample took 30 ns, for 10 of which its thread was preempted.
    fn sampled(time: u64, cpu: u64, wait: u64) -> Mark {
        let own = Sample { own_cpu: cpu, own_wait: wait, ..Sample::default() };
        Mark { time, tid: 1, sample: Some(Sample { cpu, wait, cost: 30, cost_cpu: 20, ..own }) }
    }

    #[test]
    fn a_pause_holds_neither_of_its_samples() {
        let pause = sampled(100, 0, 0).pause_until(&sampled(135, 25, 10), "", "");
        assert_eq!((pause.start_ns, pause.duration_ns), (130, 5));
        let Samples { begin, end, .. } = *pause.samples.unwrap();
        assert_eq!([end.cpu - begin.cpu, end.own_cpu - begin.own_cpu], [5, 5]);
        assert_eq!([end.wait - begin.wait, end.own_wait - begin.own_wait], [0, 0]);
        assert_eq!(sampled(100, 0, 0).unended_pause("").start_ns, pause.start_ns);
    }

    #[test]
    fn a_span_ends_at_its_last_hit_even_if_the_first_is_still_sampling() {
        let span = sampled(100, 0, 0).pause_until(&sampled(110, 0, 0), "", "");
        assert_eq!((span.start_ns, span.end_ns()), (110, 110));
    }
}
