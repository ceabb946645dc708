//! A JVM's stops of the world, and the time in them that lies outside the logged pauses.
//!
//! ```text
//! begin         synchronized                              end
//!   |- safepoint -|- operation -|--- pause ---|- operation -|
//! ```
//!
//! These parts tile the stop, so they add up to the total of `-Xlog:safepoint`. A stop that is not
//! the collector's, and holds no pause, is one stall called `stop`.

use std::sync::Arc;

use super::{operation::push_bounded, purpose::Purpose};
use crate::{
    hit::Mark,
    record::StallKind,
    runtime::Wants,
    span::{Span, Unended},
    stack::{Backtrace, Cause},
};

#[derive(Clone, Default)]
pub struct Safepoints {
    wants: Wants,
    open: Option<Stop>,
    /// The operation that ended last, if that was outside any stop whose begin was seen.
    stray_operation: Option<String>,
}

#[derive(Clone)]
struct Stop {
    /// The part of the stop before this mark has had its records.
    reported_until: Mark,
    /// When all threads had stopped, until the time to safepoint is reported.
    synchronized: Option<Mark>,
    has_reported_safepoint: bool,
    /// What the VM thread meant to do when the stop began.
    intended: Option<String>,
    /// Up to Java 11, it does all the operations that have queued up in the same stop.
    operations: Vec<String>,
    holds_pause: bool,
    /// The cause of its latest pause, or else of its first operation.
    cause: Cause,
}

impl Safepoints {
    pub fn new(wants: Wants) -> Self {
        Self { wants, ..Self::default() }
    }

    pub fn begin(&mut self, mark: Mark, operation: Option<String>) {
        self.stray_operation = None;
        self.open = Some(Stop::new(mark, operation));
    }

    pub fn synchronize(&mut self, mark: Mark, operation: Option<String>, done: &mut Vec<Span>) {
        if let Some(stop) = &mut self.open {
            stop.synchronized = Some(mark);
            return;
        }
        let stop = Stop { has_reported_safepoint: true, ..Stop::new(mark, operation) };
        done.extend(self.unseen_part(&stop, &mark));
        self.open = Some(stop);
    }

    pub fn begin_operation(
        &mut self,
        mark: Mark,
        name: Option<&str>,
        requester: Option<Arc<Backtrace>>,
    ) {
        let Some(stop) = &mut self.open else { return };
        stop.synchronized.get_or_insert(mark);
        stop.cause.backtrace = stop.cause.backtrace.take().or(requester);
        if let Some(name) = name.filter(|name| !stop.operations.iter().any(|known| known == name)) {
            push_bounded(&mut stop.operations, name.to_owned());
        }
    }

    /// Notes that a collection has begun, which in a heap dump its name does not tell.
    pub fn begin_collection(&mut self) {
        self.open.iter_mut().for_each(|stop| stop.holds_pause = true);
    }

    pub fn end_stray_operation(&mut self, name: Option<String>) {
        self.stray_operation = name;
    }

    /// Reports `pause`, after the stalls that lead up to it.
    pub fn add_pause(&mut self, pause: Span, cause: Cause, done: &mut Vec<Span>) {
        let mut pause = pause.caused_by(&cause);
        if let Some(stop) = &mut self.open {
            stop.cause = cause;
            let samples = pause.samples.filter(|_| self.wants.why);
            let at = |time, sample| Mark { time, tid: pause.tid, sample };
            let begin = at(pause.start_ns, samples.map(|samples| samples.begin));
            let end = at(pause.end_ns(), samples.map(|samples| samples.end));
            let safepoint_ns = stop.report_until(&begin, "before its pause", done);
            pause.facts.safepoint_ns = safepoint_ns.filter(|_| self.wants.why);
            (stop.reported_until, stop.holds_pause) = (end.continued(), true);
        }
        done.push(pause);
    }

    pub fn end(&mut self, mark: &Mark, done: &mut Vec<Span>) {
        let Some(mut stop) = self.open.take() else {
            let stop = Stop::new(*mark, self.stray_operation.take());
            return done.extend(self.unseen_part(&stop, mark));
        };
        if stop.is_the_collectors() {
            let has_paused = stop.has_reported_safepoint && stop.holds_pause;
            stop.report_until(
                mark,
                if has_paused { "after its pause" } else { "without a pause" },
                done,
            );
        } else if self.wants.all_stops {
            done.push(
                stop.reported_until
                    .stall_until(mark, StallKind::Stop, stop.name())
                    .caused_by(&stop.cause),
            );
        }
    }

    pub fn unended(&self) -> Option<Unended> {
        let stop = self.open.as_ref().filter(|stop| self.shows(stop))?;
        Some(Unended { gc: stop.is_for_gc(), ..stop.reported_until.unended_pause(stop.name()) })
    }

    /// What lay before `mark` of a stop whose begin was not seen.
    fn unseen_part(&self, stop: &Stop, mark: &Mark) -> Option<Span> {
        self.shows(stop)
            .then(|| Span { gc: stop.is_for_gc(), ..mark.end_of_unseen_pause(stop.name()) })
    }

    /// Whether a part of `stop` is worth a record. A JVM's last stop may have no operation.
    fn shows(&self, stop: &Stop) -> bool {
        stop.is_the_collectors() || (self.wants.all_stops && stop.is_for(|p| p == Purpose::Other))
    }
}

impl Stop {
    fn new(begin: Mark, intended: Option<String>) -> Self {
        Self {
            reported_until: begin,
            synchronized: None,
            has_reported_safepoint: false,
            intended,
            operations: Vec::new(),
            holds_pause: false,
            cause: Cause::default(),
        }
    }

    fn names(&self) -> &[String] {
        if self.operations.is_empty() { self.intended.as_slice() } else { &self.operations }
    }

    /// Up to Java 11, a stop that only does the JVM's periodic cleanup has no operation.
    fn name(&self) -> String {
        if self.names().is_empty() { "Cleanup".into() } else { self.names().join("+") }
    }

    fn is_for(&self, test: impl Fn(Purpose) -> bool) -> bool {
        self.names().iter().any(|name| test(Purpose::of(name)))
    }

    fn is_for_gc(&self) -> bool {
        self.is_for(Purpose::is_gc) || (self.holds_pause && self.names().is_empty())
    }

    fn is_the_collectors(&self) -> bool {
        self.holds_pause || self.is_for(|purpose| purpose.is_gc() || purpose == Purpose::Inspection)
    }

    /// Reports the stalls up to `end`. Returns the time to safepoint, if that is among them.
    fn report_until(&mut self, end: &Mark, part: &str, done: &mut Vec<Span>) -> Option<u64> {
        let (name, gc) = (self.name(), self.is_for_gc());
        let mut safepoint_ns = None;
        if !std::mem::replace(&mut self.has_reported_safepoint, true) {
            let synchronized = self.synchronized.unwrap_or(*end);
            let what = format!("for {name}");
            let stall = self.reported_until.stall_until(&synchronized, StallKind::Safepoint, what);
            (self.reported_until, safepoint_ns) =
                (synchronized.continued(), Some(stall.duration_ns));
            done.push(Span { gc, ..stall }.caused_by(&self.cause));
        }
        let stall =
            self.reported_until.stall_until(end, StallKind::Operation, format!("{name} {part}"));
        done.extend((stall.duration_ns > 0).then(|| Span { gc, ..stall }.caused_by(&self.cause)));
        safepoint_ns
    }
}
