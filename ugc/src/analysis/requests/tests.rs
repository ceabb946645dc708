//! Made-up servers, in which the cause of each slow request is known.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    time::Duration,
};

use proptest::prelude::*;

use super::{Answer, Request, Standstills, answer};
use crate::{
    analysis::directory::Directory,
    record::{Class, Heap, Span},
    testing::seeded,
};

const MS: u64 = 1_000_000;
const MINUTE: u64 = 60_000 * MS;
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
                server.requests.push(Request { time: start..now, pid: Some(pid) });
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

    fn ask(self) -> Answer {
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
fn a_burst_of_requests_that_meets_a_pause_is_one_coincidence() {
    let is_blamed = |&seed: &u64| {
        let mut server = Server::simulate(seed, 12, 0, 0);
        let hiccup = server.draw(0..MINUTE / 2);
        for _ in 0..50 {
            let start = hiccup + server.draw(0..10 * MS);
            server.requests.push(Request { time: start..hiccup + 2 * SLOW, pid: None });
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
    server.requests.extend((0..50).map(|n| Request { time: time(n), pid: None }));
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
            server.requests.push(Request { time: start..start + 4 * SLOW, pid: Some(1) });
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
            (prop::option::of(1..5u32), any_time(), any_time()),
            1..12,
        ),
    ) {
        let mut server = Server::default();
        pauses.into_iter().for_each(|(pid, start, length)| server.stop(pid, start, length));
        let request = |(pid, a, b): (_, u64, u64)| Request { time: a.min(b)..a.max(b), pid };
        let requests = requests.into_iter().map(request).collect();
        let it = answer(server.standstills, requests, 0..u64::MAX, 0, Some(Duration::ZERO));
        let counts = [it.slow_beyond_chance, it.slow_from_pause, it.slow_from_pause_max, it.slow];
        let p99s =
            [it.p99_without_gc_min_ns, it.p99_without_gc_ns, it.p99_without_gc_max_ns, it.p99_ns];
        prop_assert!(counts.is_sorted() && p99s.is_sorted(), "{counts:?} {p99s:?}");
    }
}

fn any_time() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, any::<u64>(), u64::MAX - 3..=u64::MAX]
}
