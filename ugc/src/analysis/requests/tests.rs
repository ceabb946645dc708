//! Made-up servers, in which the cause of each slow request is known.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    time::Duration,
};

use proptest::prelude::*;

use super::{Answer, Request, Standstills, TooCoarse, answer};
use crate::{
    analysis::directory::Directory,
    record::{Class, Heap, Span},
    testing::seeded,
};

const MS: u64 = 1_000_000;
const SECOND: u64 = 1000 * MS;
const MINUTE: u64 = 60 * SECOND;
const SLOW: u64 = 150 * MS;

#[derive(Default)]
struct Server {
    standstills: Standstills,
    requests: Vec<Request>,
    /// The length of each request, less its worker's pauses.
    without_gc: Vec<u64>,
    slow_from_gc: u64,
    seed: u64,
}

impl Server {
    /// Each worker serves one request at a time. Of a hundred, `gc` have a long pause, and
    /// `downstream` a slow call. Between requests, each worker also pauses for a tenth of the time.
    fn simulate(seed: u64, workers: u32, gc: u64, downstream: u64) -> Self {
        let mut server = Self { seed: seed << 32, ..Self::default() };
        for pid in 1..=workers {
            let mut now = 0;
            while now < MINUTE - 2000 * MS {
                let (kind, long) = (server.draw(0..100), server.draw(SLOW..2 * SLOW));
                let (start, mut own) = (now + server.draw(0..100 * MS), server.draw(MS..10 * MS));
                now = start + own;
                if kind < gc {
                    server.stop(pid, start + own / 2, long);
                    (now, server.slow_from_gc) = (now + long, server.slow_from_gc + 1);
                } else if kind < gc + downstream {
                    (now, own) = (now + long, own + long);
                }
                server.requests.push(Request { time: start..now, slack_ns: 0, pid: Some(pid) });
                server.without_gc.push(own);
                if server.draw(0..100) < 3 {
                    let length = server.draw(SLOW..2 * SLOW);
                    server.stop(pid, now + 10 * MS, length);
                    now += 10 * MS + length;
                }
            }
        }
        server
    }

    fn draw(&mut self, range: Range<u64>) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.seed += 1;
        self.seed.hash(&mut hasher);
        range.start + hasher.finish() % (range.end - range.start)
    }

    fn add(&mut self, span: Span) {
        self.standstills.add(&span, &Directory::new(&Default::default()));
    }

    fn stop(&mut self, pid: u32, start_ns: u64, duration_ns: u64) {
        self.add(Span { pid, start_ns, duration_ns, pause: true, ..Span::default() });
    }

    fn true_p99_without_gc(&mut self) -> u64 {
        self.without_gc.sort_unstable();
        self.without_gc[(self.without_gc.len() * 99).div_ceil(100) - 1]
    }

    fn without_pids(mut self) -> Self {
        self.requests.iter_mut().for_each(|request| request.pid = None);
        self
    }

    /// As if the log had only the second in which each request ended.
    fn in_whole_seconds(mut self) -> Self {
        self.requests.retain(|request| request.time.start >= SECOND);
        for Request { time, slack_ns, .. } in &mut self.requests {
            let lost = time.end % SECOND;
            (*time, *slack_ns) = (time.start - lost..time.end - lost, SECOND);
        }
        self
    }

    fn ask(self) -> Answer {
        self.try_to_ask().unwrap()
    }

    fn try_to_ask(self) -> Result<Answer, TooCoarse> {
        answer(self.standstills, self.requests, 0..MINUTE, 0, Some(Duration::from_nanos(SLOW)))
    }
}

#[test]
fn with_pids_the_answer_is_exact() {
    for (gc, downstream, verdict) in [(4, 0, "most"), (0, 4, "look elsewhere"), (2, 5, "some")] {
        for workers in [1, 12, 32] {
            let mut server = Server::simulate(1, workers, gc, downstream);
            let (count, p99) = (server.slow_from_gc, server.true_p99_without_gc());
            let it = server.ask();
            assert_eq!([it.slow_from_pause, it.slow_from_pause_max], [count; 2]);
            assert_eq!(
                [it.p99_without_gc_min_ns, it.p99_without_gc_ns, it.p99_without_gc_max_ns],
                [p99; 3]
            );
            assert!(it.text.contains(verdict), "{}", it.text);
        }
    }
}

#[test]
fn without_pids_the_estimate_is_near_and_the_bounds_hold() {
    for (seed, (gc, downstream)) in (0..).zip([(4, 0), (0, 4), (2, 5)].repeat(3)) {
        for workers in [12, 32] {
            let mut server = Server::simulate(seed, workers, gc, downstream).without_pids();
            let (count, p99) = (server.slow_from_gc, server.true_p99_without_gc());
            let it = server.ask();
            let context = format!("{count} by GC, {workers} workers: {}", it.text);
            assert!(it.slow_by_chance > it.slow as f64 / 2.0, "{context}");
            assert!(it.slow_from_pause.abs_diff(count) <= it.slow / 10, "{context}");
            assert!(count <= it.slow_from_pause_max, "{context}");
            for p99 in [p99, it.p99_without_gc_ns] {
                assert!([it.p99_without_gc_min_ns, p99, it.p99_without_gc_max_ns].is_sorted());
            }
            assert_eq!(it.text.contains("cannot tell"), gc == 0, "{context}");
            assert_eq!(it.p99_without_gc_ns < SLOW, downstream == 0, "{context}");
            assert!(it.text.contains("Add a `pid` column"), "{context}");
        }
    }
}

#[test]
fn whole_seconds_give_the_true_verdict_or_none() {
    for (gc, downstream, verdict) in [(2, 0, "most"), (0, 2, "look elsewhere"), (1, 3, "some")] {
        let mut verdicts = 0;
        for (seed, workers) in (0..).zip([1, 12].repeat(10)) {
            let mut server = Server::simulate(seed, workers, gc, downstream);
            let (count, p99) = (server.slow_from_gc, server.true_p99_without_gc());
            let Ok(it) = server.in_whole_seconds().try_to_ask() else { continue };
            assert!(it.text.contains(verdict) || it.slow < 5, "{count} by GC: {}", it.text);
            assert!(it.p99_without_gc_min_ns <= p99, "{p99}: {}", it.text);
            verdicts += u32::from(it.slow >= 5);
        }
        assert!(verdicts >= 10 || downstream > 0, "{verdicts}");
    }
}

#[test]
fn in_whole_seconds_a_short_pause_after_each_slow_request_is_not_blamed() {
    let mut server = Server::default();
    for start in (1..10).map(|n| n * 6 * SECOND) {
        server.requests.push(Request { time: start..start + 2 * SLOW, slack_ns: 0, pid: None });
        server.stop(1, start + 3 * SLOW, SLOW);
    }
    assert!(server.in_whole_seconds().try_to_ask().is_err());
}

#[test]
fn a_burst_of_requests_that_meets_a_pause_is_one_coincidence() {
    let is_blamed = |&seed: &u64| {
        let mut server = Server::simulate(seed, 12, 0, 0);
        let hiccup = server.draw(0..MINUTE / 2);
        for _ in 0..50 {
            let start = hiccup + server.draw(0..10 * MS);
            server.requests.push(Request {
                time: start..hiccup + 2 * SLOW,
                slack_ns: 0,
                pid: None,
            });
        }
        server.ask().slow_from_pause > 0
    };
    let blamed = (0..100).filter(is_blamed).count();
    assert!(blamed <= 3, "{blamed}");
}

#[test]
fn a_burst_of_requests_in_a_rare_pause_is_blamed_on_it() {
    let mut server = Server::default();
    server.stop(1, MINUTE / 2, 2 * SLOW);
    let time = |n| MINUTE / 2 + n * MS..MINUTE / 2 + 2 * SLOW + n * MS / 10;
    server.requests.extend((0..50).map(|n| Request { time: time(n), slack_ns: 0, pid: None }));
    assert_eq!(server.ask().slow_beyond_chance, 50);
}

#[test]
fn a_pause_of_one_heap_or_a_stall_of_one_thread_may_be_of_another_request() {
    let of_heap = |n: u32| Span { pause: true, heap: Heap::OfThread(n % 2), ..Span::default() };
    let of_thread = |tid: u32| Span { class: Class::Stall, tid, ..Span::default() };
    for span in [&of_heap as &dyn Fn(u32) -> Span, &of_thread] {
        let mut server = Server::default();
        for n in 0..600 {
            let start_ns = u64::from(n) * 100 * MS;
            server.add(Span { pid: 1, start_ns, duration_ns: 90 * MS, ..span(n) });
        }
        for _ in 0..20 {
            let start = server.draw(0..MINUTE / 2);
            server.requests.push(Request {
                time: start..start + 4 * SLOW,
                slack_ns: 0,
                pid: Some(1),
            });
        }
        let it = server.ask();
        assert_eq!([it.slow_from_pause, it.slow_from_pause_max], [0, 20]);
        assert!(it.text.contains("cannot tell") && it.text.contains("which thread"), "{}", it.text);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_times_give_ordered_figures(
        pauses in prop::collection::vec((1..4u32, any_time(), any_time()), 0..8),
        requests in prop::collection::vec(
            (prop::option::of(1..5u32), any_time(), any_time(), any_time()),
            1..12,
        ),
    ) {
        let mut server = Server::default();
        pauses.into_iter().for_each(|(pid, start, length)| server.stop(pid, start, length));
        let request = |(pid, a, b, slack): (_, u64, u64, u64)| Request {
            time: a.min(b)..a.max(b),
            slack_ns: slack.min(u64::MAX - a.max(b)),
            pid,
        };
        let requests = requests.into_iter().map(request).collect();
        let it = answer(server.standstills, requests, 0..u64::MAX, 0, Some(Duration::ZERO));
        let Ok(it) = it else { return Ok(()) };
        let counts = [it.slow_beyond_chance, it.slow_from_pause, it.slow_from_pause_max, it.slow];
        let p99s =
            [it.p99_without_gc_min_ns, it.p99_without_gc_ns, it.p99_without_gc_max_ns, it.p99_ns];
        prop_assert!(counts.is_sorted() && p99s.is_sorted(), "{counts:?} {p99s:?}");
    }
}

fn any_time() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, any::<u64>(), u64::MAX - 3..=u64::MAX]
}
