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

use super::{PURPOSE, Role, collector};
use crate::{
    hit::{Hit, Mark},
    record::{Facts, StallKind, Text},
    runtime::{Wants, pending::Pending, plan::Pairing},
    span::{Span, Unended},
};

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
    /// The threads that wait for the others to stop, or for their turn to stop them.
    requests: Pending<u32, Request>,
    stop: Option<Stop>,
    background: Option<Collection>,
    /// The collection that ended last, if that was outside any stop whose begin was seen.
    stray: Option<Text>,
    /// Where the last stop ended. A thread may have asked for the next before then.
    last_end: Option<Mark>,
}

#[derive(Clone, Copy)]
struct Request {
    mark: Mark,
    purpose: Option<u64>,
}

/// A time in which all the program's threads are suspended.
#[derive(Clone)]
struct Stop {
    /// `None` if the suspension was asked for before ugc attached.
    request: Option<Request>,
    suspended: Mark,
    /// The latest moment at which the threads are known to have been suspended still.
    latest: Mark,
    /// The blocking collections in it. Short of memory, a full one may follow a young one.
    collections: Vec<Collection>,
    starts_background: bool,
}

#[derive(Clone)]
struct Collection {
    begin: Mark,
    facts: Facts,
}

impl Pairing for Stops {
    type Role = Role;

    fn hit(&mut self, role: Role, hit: &Hit, done: &mut Vec<Span>) {
        let (tid, now) = (hit.tid(), hit.mark);
        match role {
            Role::Suspend => {
                self.requests.begin(tid, Request { mark: now, purpose: hit.get(PURPOSE) })
            }
            Role::Suspended => self.begin_stop(now, done),
            Role::Restarted => match self.stop.take_if(|stop| stop.suspended.tid == tid) {
                Some(stop) => self.end_stop(stop, now, done),
                // With a debugger attached, a suspension may restart the threads and try again.
                None if self.requests.get(tid).is_some() => {}
                None => done.push(unseen(&now, self.stray.take())),
            },
            Role::CollectionBegin => self.begin_collection(hit),
            Role::CollectionEnd => self.end_collection(hit, done),
        }
    }

    fn unended(&self) -> Vec<Unended> {
        let unended = |begin: Mark, what: Text, gc| {
            (gc || self.wants.all_stops).then(|| Unended { gc, ..begin.unended_pause(what) })
        };
        let first_request = || {
            let request = self.requests.values().next()?;
            unended(self.start_of(request), request.description(), request.is_for_gc())
        };
        let stop = self.stop.as_ref().map(|stop| {
            let begin = stop.request.map_or(stop.suspended, |request| self.start_of(&request));
            unended(begin, stop.description(), stop.is_for_gc())
        });
        stop.unwrap_or_else(first_request).into_iter().collect()
    }
}

impl Stops {
    pub(super) fn new(wants: Wants) -> Self {
        Self { wants, ..Self::default() }
    }

    fn begin_stop(&mut self, suspended: Mark, done: &mut Vec<Span>) {
        let request = self.requests.end(suspended.tid);
        // The thread that restarts the others may lose its CPU to them, and return only after one
        // of them has stopped the world again.
        if let Some(overtaken) = self.stop.take() {
            let asked = request.map(|request| request.mark);
            let end =
                asked.filter(|at| at.time > overtaken.latest.time).unwrap_or(overtaken.latest);
            self.end_stop(overtaken, end, done);
        }
        if request.is_none() {
            done.push(unseen(&suspended, None));
        }
        let (collections, starts_background) = (Vec::new(), false);
        self.stop =
            Some(Stop { request, suspended, latest: suspended, collections, starts_background });
    }

    fn begin_collection(&mut self, hit: &Hit) {
        let collection = Collection { begin: hit.mark, facts: collector::facts(hit) };
        if collector::is_background(hit) {
            self.stop.iter_mut().for_each(|stop| stop.starts_background = true);
            self.background = Some(collection);
        } else if let Some(stop) = &mut self.stop {
            stop.add(collection);
        }
    }

    fn end_collection(&mut self, hit: &Hit, done: &mut Vec<Span>) {
        let facts = collector::facts(hit);
        let announced = self.background.take_if(|it| it.facts.cycle == facts.cycle);
        if collector::is_background(hit) {
            let span = |it: Collection| {
                it.begin.concurrent_until(&hit.mark, "background", "GC background").with(facts)
            };
            return done.extend(announced.filter(|_| self.wants.concurrent).map(span));
        }
        let Some(stop) = &mut self.stop else {
            return self.stray = Some(describe(&facts));
        };
        stop.starts_background &= announced.is_none();
        stop.latest = hit.mark;
        stop.add(Collection { begin: announced.map_or(hit.mark, |it| it.begin), facts });
    }

    /// When the wait for `request` begins. If it was made during the previous stop, that is the end
    /// of that stop, so that no time is counted twice.
    fn start_of(&self, request: &Request) -> Mark {
        let later = self.last_end.filter(|end| end.time > request.mark.time);
        later.map_or(request.mark, |end| Mark { tid: request.mark.tid, ..end.continued() })
    }

    fn end_stop(&mut self, stop: Stop, end: Mark, done: &mut Vec<Span>) {
        let start = stop.request.map(|request| self.start_of(&request));
        self.last_end = Some(end);
        if !stop.is_for_gc() {
            let stall = start.unwrap_or(stop.suspended).stall_until(
                &end,
                StallKind::Stop,
                stop.description(),
            );
            return done.extend(self.wants.all_stops.then_some(stall));
        }
        let safepoint = start.map(|start| {
            start.stall_until(
                &stop.suspended,
                StallKind::Safepoint,
                format!("for {}", stop.description()),
            )
        });
        let mut pauses = stop.pauses(&end, self.background.as_ref());
        pauses[0].facts.safepoint_ns =
            safepoint.as_ref().map(|stall| stall.duration_ns).filter(|_| self.wants.why);
        done.extend(safepoint.into_iter().chain(pauses));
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
        const MAX_COLLECTIONS: usize = 8;
        let is_full = self.collections.len() == MAX_COLLECTIONS;
        match self.collections.last_mut() {
            Some(last) if last.facts.cycle == collection.facts.cycle || is_full => {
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
    fn pauses(&self, end: &Mark, background: Option<&Collection>) -> Vec<Span> {
        if self.collections.is_empty() {
            let is_final = self.request.is_some_and(|it| it.purpose == Some(FOR_GC_PREPARATION));
            let background = background.filter(|_| is_final || self.starts_background);
            let what = match background {
                Some(_) if is_final => "GC background final marking".into(),
                _ => self.description(),
            };
            let facts = background.map(|it| it.facts.clone()).unwrap_or_default();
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

/// The part before `end` of a stop whose begin was not seen. Only a `collection` in it tells that
/// it was the collector's.
fn unseen(end: &Mark, collection: Option<Text>) -> Span {
    Span {
        gc: collection.is_some(),
        ..end.end_of_unseen_pause(collection.unwrap_or(UNKNOWN.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::{Role::*, *};
    use crate::testing::{hit, loose_ends, outline, pair};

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
        outline(&pair(Stops::new(Wants::EVERYTHING), events.concat()))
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
        let mut stops = Stops::new(Wants::default());
        assert_eq!(pair(stops.clone(), stop(0, 5, &[])), []);
        stops.hit(Suspend, &suspend(0, 1, 5).1, &mut Vec::new());
        assert_eq!(stops.unended(), []);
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
        assert_eq!(loose_ends(Stops::new(Wants::default()), hits), expected);
    }
}
