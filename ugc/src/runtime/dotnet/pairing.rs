//! Turns .NET's hits into pauses.
//!
//! ```text
//! Suspend       Suspended    CollectionBegin    CollectionEnd    Restarted
//!    |- safepoint -|------------------- pause -----------------------|
//! ```
//!
//! One thread suspends and restarts the others, but any may run the collector. A background
//! collection has a pause at its start, which may also hold a young collection, and one for its
//! final marking. It ends outside any pause, and young collections run meanwhile.

use super::collector;
use crate::{
    probe::{Begun, Field, Hit, Label, Mark, Open, OpenSpans, PROCESS, Pairing, Span, Wants, Word},
    record::{Facts, StallKind, Text},
};

/// A `ThreadSuspend::SUSPEND_REASON`.
pub const PURPOSE: Field<Word> = Field::new("purpose");

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// The entry and the exits of `GC.Collect`.
    Asked,
    Answered,
    Suspend,
    Suspended,
    Restarted,
    CollectionBegin,
    CollectionEnd,
}

/// The values of `SUSPEND_REASON`. The collector's are [`FOR_GC`] and [`FOR_GC_PREPARATION`].
const PURPOSES: [&str; 9] = [
    "other",
    "GC",
    "AppDomain shutdown",
    "code pitching or ReJIT",
    "shutdown",
    "debugger",
    "GC",
    "debugger sweep",
    "profiler",
];
const FOR_GC: u64 = 1;
const FOR_GC_PREPARATION: u64 = 6;
/// The description of a stop for the collector in which no collection was seen.
const PAUSE: &str = "GC pause";
const UNKNOWN: &str = "suspension of unknown purpose";

#[derive(Clone, Default)]
pub(super) struct Stops {
    wants: Wants,
    /// Whether the plan has the probes for [`Role::Asked`].
    sees_requests: bool,
    /// The collection that ended last, if that was outside any stop whose begin was seen.
    unmatched_collection: Option<Text>,
    /// Where the last stop ended. A thread may have asked for the next before then.
    last_end: Option<Mark>,
}

/// A thread's wait for the others to stop, or for its turn to stop them.
#[derive(Clone, Copy)]
struct Request {
    purpose: Option<u64>,
    is_shown: bool,
}

impl Begun for Request {
    fn label(&self) -> Option<Label> {
        self.is_shown.then(|| Label { gc: self.is_for_gc(), ..self.description().into() })
    }
}

/// A time in which all the program's threads are suspended. It begins with the wait for that.
struct Stop {
    /// Whether it is shown even if it is not the collector's.
    is_always_shown: bool,
    /// `None` if the suspension was asked for before ugc attached.
    request: Option<Request>,
    suspended: Mark,
    /// The latest moment at which the threads are known to have been suspended still.
    latest: Mark,
    /// The blocking collections in it. Short of memory, a full one may follow a young one.
    collections: Vec<Collection>,
    starts_background: bool,
}

impl Begun for Stop {
    fn label(&self) -> Option<Label> {
        let gc = self.is_for_gc();
        (gc || self.is_always_shown).then(|| Label { gc, ..self.description().into() })
    }
}

struct Collection {
    begin: Mark,
    facts: Facts,
}

/// A background collection, with what its begin says of it.
struct Background(Facts);

impl Begun for Background {}

/// A call of `GC.Collect`, which lasts until its collection has begun, on whichever thread.
struct Collect;

impl Begun for Collect {}

impl Pairing for Stops {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, spans: &mut OpenSpans) {
        match role {
            Role::Asked => spans.begin(hit.thread(), hit.mark, Collect),
            Role::Answered => _ = spans.take::<Collect>(hit.thread()),
            Role::Suspend => {
                let request = Request { purpose: hit.get(PURPOSE), is_shown: false };
                spans.begin(hit.thread(), hit.mark, request);
            }
            Role::Suspended => self.begin_stop(hit, spans),
            Role::Restarted => self.restart(hit, spans),
            Role::CollectionBegin => self.begin_collection(hit, spans),
            Role::CollectionEnd => self.end_collection(hit, spans),
        }
        self.trim_requests(spans);
        let collections = spans.get::<Stop>(PROCESS).map_or(0, |stop| stop.collections.len());
        spans.bound_parts(collections);
    }
}

impl Stops {
    pub(super) fn new(wants: Wants, sees_requests: bool) -> Self {
        Self { wants, sees_requests, ..Self::default() }
    }

    fn facts(&self, hit: &Hit, spans: &mut OpenSpans) -> Facts {
        let facts = collector::facts(hit);
        let is_induced = facts.reason.as_deref().map(|it| collector::INDUCED.contains(&it));
        let is_asked_for = spans.all::<Collect>().next().is_some();
        let explicit = is_induced.filter(|_| self.sees_requests).map(|it| it && is_asked_for);
        Facts { explicit, ..facts }
    }

    /// Keeps any time from being counted twice. A request that was made during the last stop is
    /// moved to the end of that stop. Only the oldest request is shown, and none during a stop.
    fn trim_requests(&self, spans: &mut OpenSpans) {
        let oldest = spans.all::<Request>().map(|it| it.begin).min_by_key(|begin| begin.time);
        let next = oldest.filter(|_| spans.get::<Stop>(PROCESS).is_none()).map(|begin| begin.tid);
        for request in spans.all::<Request>() {
            let tid = request.begin.tid;
            if let Some(end) = self.last_end.filter(|end| end.time > request.begin.time) {
                request.begin = Mark { tid, ..end.continued() };
            }
            request.is_shown = next == Some(tid) && (request.is_for_gc() || self.wants.all_stops);
        }
    }

    fn begin_stop(&mut self, hit: &Hit, spans: &mut OpenSpans) {
        // The thread that restarts the others may lose its CPU to them, and return only after one
        // of them has stopped the world again.
        if let Some(overtaken) = spans.take::<Stop>(PROCESS) {
            let asked = spans.get::<Request>(hit.thread()).map(|request| request.begin);
            let end =
                asked.filter(|at| at.time > overtaken.latest.time).unwrap_or(overtaken.latest);
            self.end_stop(overtaken, end, spans);
            self.trim_requests(spans);
        }
        let request = spans.end::<Request>(hit.thread(), hit, unseen(None));
        let stop = Stop {
            is_always_shown: self.wants.all_stops,
            request: request.as_ref().map(|request| request.state),
            suspended: hit.mark,
            latest: hit.mark,
            collections: Vec::new(),
            starts_background: false,
        };
        spans.begin(PROCESS, request.map_or(hit.mark, |request| request.begin), stop);
    }

    fn restart(&mut self, hit: &Hit, spans: &mut OpenSpans) {
        let is_its_own = spans.get::<Stop>(PROCESS).is_some_and(|it| it.suspended.tid == hit.tid());
        // With a debugger attached, a suspension may restart the threads and try again.
        let is_retry = spans.get::<Request>(hit.thread()).is_some();
        if is_its_own && let Some(stop) = spans.take(PROCESS) {
            self.end_stop(stop, hit.mark, spans);
        } else if !is_retry && self.last_end.is_none() {
            // After the first stop, an unmatched restart is only the late return of a thread whose
            // stop `begin_stop` has already ended.
            spans.end_unseen(&hit.mark, unseen(self.unmatched_collection.take()));
        }
    }

    fn begin_collection(&self, hit: &Hit, spans: &mut OpenSpans) {
        let (facts, stop) = (self.facts(hit, spans), spans.get::<Stop>(PROCESS));
        if collector::is_background(hit) {
            if let Some(stop) = stop {
                stop.starts_background = true;
            }
            spans.begin(PROCESS, hit.mark, Background(facts));
        } else if let Some(stop) = stop {
            stop.add(Collection { begin: hit.mark, facts });
        }
    }

    fn end_collection(&mut self, hit: &Hit, spans: &mut OpenSpans) {
        let facts = self.facts(hit, spans);
        let is_announced =
            spans.get::<Background>(PROCESS).is_some_and(|it| it.0.cycle == facts.cycle);
        let announced = if is_announced { spans.take::<Background>(PROCESS) } else { None };
        if collector::is_background(hit) {
            if let Some(announced) = announced {
                let span =
                    announced.begin.concurrent_until(&hit.mark, "background", "GC background");
                spans.report(span.with(Facts { explicit: announced.0.explicit, ..facts }));
            }
            return;
        }
        let Some(stop) = spans.get::<Stop>(PROCESS) else {
            self.unmatched_collection = Some(describe(&facts));
            return;
        };
        stop.starts_background &= announced.is_none();
        stop.latest = hit.mark;
        stop.add(Collection { begin: announced.map_or(hit.mark, |it| it.begin), facts });
    }

    fn end_stop(&mut self, stop: Open<Stop>, end: Mark, spans: &mut OpenSpans) {
        self.last_end = Some(end);
        if !stop.is_for_gc() {
            let stall = stop.begin.stall_until(&end, StallKind::Stop, stop.description());
            return spans.report_all(self.wants.all_stops.then_some(stall));
        }
        let safepoint = stop.request.map(|_| {
            let what = format!("for {}", stop.description());
            stop.begin.stall_until(&stop.suspended, StallKind::Safepoint, what)
        });
        let mut pauses = stop.pauses(&end, spans.get::<Background>(PROCESS).map(|it| &it.state.0));
        pauses[0].facts.safepoint_ns =
            safepoint.as_ref().map(|stall| stall.duration_ns).filter(|_| self.wants.why);
        spans.report_all(safepoint.into_iter().chain(pauses));
    }
}

impl Request {
    fn is_for_gc(&self) -> bool {
        matches!(self.purpose, Some(FOR_GC | FOR_GC_PREPARATION))
    }

    fn description(&self) -> Text {
        match self.purpose.and_then(|purpose| PURPOSES.get(purpose as usize)) {
            _ if self.is_for_gc() => PAUSE.into(),
            Some(purpose) => format!("suspension ({purpose})").into(),
            None => UNKNOWN.into(),
        }
    }
}

impl Stop {
    /// Adds a collection, or what its end says of it.
    fn add(&mut self, collection: Collection) {
        match self.collections.last_mut() {
            Some(last) if last.facts.cycle == collection.facts.cycle => {
                last.facts = collection.facts
            }
            _ => self.collections.push(collection),
        }
    }

    fn is_for_gc(&self) -> bool {
        self.request.is_some_and(|request| request.is_for_gc())
            || self.starts_background
            || !self.collections.is_empty()
    }

    fn description(&self) -> Text {
        match (self.collections.last(), self.request) {
            (Some(collection), _) => describe(&collection.facts),
            _ if self.starts_background => "GC background start".into(),
            (None, Some(request)) => request.description(),
            (None, None) => UNKNOWN.into(),
        }
    }

    /// One pause for each blocking collection, or a single one if there was none. Together they
    /// cover the whole time in which the threads were suspended.
    fn pauses(&self, end: &Mark, background: Option<&Facts>) -> Vec<Span> {
        if self.collections.is_empty() {
            let is_final = self.request.is_some_and(|it| it.purpose == Some(FOR_GC_PREPARATION));
            let background = background.filter(|_| is_final || self.starts_background);
            let what = match background {
                Some(_) if is_final => "GC background final marking".into(),
                _ => self.description(),
            };
            let facts = background.cloned().unwrap_or_default();
            return vec![self.suspended.gc_pause_until(end, what).with(facts)];
        }
        let divides = self.collections[1..].iter().map(|it| Mark { tid: end.tid, ..it.begin });
        let edges = Vec::from_iter([self.suspended].into_iter().chain(divides).chain([*end]));
        let pause = |(edges, it): (&[Mark], &Collection)| {
            edges[0].gc_pause_until(&edges[1], describe(&it.facts)).with(it.facts.clone())
        };
        edges.windows(2).zip(&self.collections).map(pause).collect()
    }
}

fn describe(facts: &Facts) -> Text {
    facts.generation.map_or(PAUSE.into(), |generation| format!("GC generation {generation}").into())
}

/// The label of a stop whose begin was not seen. It counts as GC only if it held a `collection`.
fn unseen(collection: Option<Text>) -> Label {
    Label { gc: collection.is_some(), ..collection.unwrap_or(UNKNOWN.into()).into() }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, outline, pair, unended_after_each};

    type Event = (Role, Hit<'static>);

    fn suspend(time: u64, tid: u32, purpose: u64) -> Event {
        (Suspend, hit(time, tid).with(PURPOSE, purpose))
    }

    fn blocking(role: Role, time: u64, index: u64, generation: u64) -> Event {
        (role, collector::hit_of(hit(time, 9), index, generation, false))
    }

    fn background(role: Role, time: u64, index: u64) -> Event {
        (role, collector::hit_of(hit(time, 9), index, 2, true))
    }

    /// A stop by thread 1, which takes from `start` to the next multiple of 10.
    fn stop(start: u64, purpose: u64, inside: &[Event]) -> Vec<Event> {
        let begin = [suspend(start, 1, purpose), (Suspended, hit(start + 1, 1))];
        [&begin, inside, &[(Restarted, hit(start + 9, 1))]].concat()
    }

    fn outline_of(events: &[Vec<Event>]) -> Vec<String> {
        outline(&pair(Stops::new(Wants::EVERYTHING, true), events.concat()))
    }

    #[test]
    fn a_background_collection_has_two_pauses_and_young_ones_run_meanwhile() {
        let young = [blocking(CollectionBegin, 12, 8, 0), blocking(CollectionEnd, 13, 8, 0)];
        let events = [
            stop(0, FOR_GC, &[background(CollectionBegin, 2, 7)]),
            stop(10, FOR_GC, &young),
            stop(20, FOR_GC_PREPARATION, &[]),
            vec![background(CollectionEnd, 30, 7)],
            stop(40, FOR_GC_PREPARATION, &[]),
        ];
        let mut found = outline_of(&events);
        found.retain(|span| !span.contains("safepoint"));
        let expected = [
            "1..9 GC background start",
            "11..19 GC generation 0",
            "21..29 GC background final marking",
            "2..30 GC background",
            "41..49 GC pause",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_collection_that_is_announced_as_a_background_one_may_block() {
        let inside = [background(CollectionBegin, 2, 7), blocking(CollectionEnd, 3, 7, 2)];
        let expected = ["0..1 safepoint for GC generation 2", "1..9 GC generation 2"];
        assert_eq!(outline_of(&[stop(0, FOR_GC, &inside)]), expected);
    }

    #[test]
    fn two_blocking_collections_in_one_stop_share_it() {
        let inside = [
            blocking(CollectionBegin, 2, 7, 1),
            blocking(CollectionEnd, 3, 7, 1),
            blocking(CollectionBegin, 4, 8, 2),
            blocking(CollectionEnd, 5, 8, 2),
        ];
        let expected = ["1..4 GC generation 1", "4..9 GC generation 2"];
        assert_eq!(outline_of(&[stop(0, FOR_GC, &inside)])[1..], expected);
    }

    #[test]
    fn endless_collections_in_one_stop_are_an_overflow() {
        let (mut stops, mut spans) = (Stops::default(), OpenSpans::default());
        let inside = Vec::from_iter((0..200).map(|index| blocking(CollectionBegin, 2, index, 0)));
        for (role, hit) in stop(0, FOR_GC, &inside) {
            stops.hit(role, &hit, &mut spans);
        }
        assert_eq!(spans.overflow(), Some(200));
    }

    #[test]
    fn stops_never_overlap_though_their_calls_do() {
        let waits_its_turn = vec![
            suspend(0, 1, FOR_GC),
            (Suspended, hit(1, 1)),
            suspend(2, 2, 0),
            (Restarted, hit(3, 1)),
            (Suspended, hit(4, 2)),
        ];
        let overtakes = vec![suspend(5, 3, FOR_GC), (Suspended, hit(6, 3)), (Restarted, hit(7, 3))];
        let expected = [
            "0..1 safepoint for GC pause",
            "1..3 GC pause",
            "3..5 stop suspension (other)",
            "5..6 safepoint for GC pause",
            "6..7 GC pause",
        ];
        assert_eq!(outline_of(&[waits_its_turn, overtakes]), expected);
    }

    #[test]
    fn a_stop_for_another_purpose_is_shown_only_if_all_are_wanted() {
        let stops = Stops::default();
        assert_eq!(unended_after_each(&stops, &stop(0, 5, &[])), [None, None, None]);
        assert_eq!(pair(stops, stop(0, 5, &[])), []);
    }

    #[test]
    fn the_late_return_of_an_overtaken_thread_is_no_pause_from_before_the_attach() {
        let overtaken = vec![suspend(0, 2, 5), (Suspended, hit(1, 2))];
        let hits = [overtaken, stop(10, 5, &[]), vec![(Restarted, hit(30, 2))]].concat();
        assert_eq!(pair(Stops::default(), hits), []);
    }

    #[test]
    fn a_stop_may_lack_its_begin_or_its_end() {
        let hits = [
            blocking(CollectionEnd, 1, 7, 2),
            (Restarted, hit(2, 1)),
            (Restarted, hit(3, 2)),
            suspend(4, 1, FOR_GC),
            (Suspended, hit(5, 1)),
            blocking(CollectionBegin, 6, 8, 0),
        ];
        let expected = ["..2 GC generation 2", &format!("..3 {UNKNOWN}"), "4.. GC generation 0"];
        assert_eq!(loose_ends(Stops::default(), hits), expected);
    }
}
