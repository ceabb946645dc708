//! Spaces out the removal of probes, so that the machine's other programs can still fork.
//!
//! To remove one probe, the kernel visits every process that maps its file. It holds a lock
//! meanwhile which every `fork` on the machine needs. With hundreds of processes of one runtime
//! that adds up to seconds, so ugc leaves the lock free for most of the time.

use std::{
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use crate::{process::own_thread_cpu_time, threads::lock};

/// The kernel's lock may be held for at most `1 / PARTS` of the time.
const PARTS: u32 = 3;
/// After a rest, removals that would be spread over this long may all start at once.
const BURST: Duration = Duration::from_millis(100);
/// What a removal is expected to cost until one has been measured.
const FIRST_GUESS: Duration = Duration::from_millis(2);

pub struct Pacer {
    /// Held by the thread whose turn is next.
    queue: Mutex<()>,
    budget: Mutex<Budget>,
}

struct Budget {
    next_turn: Instant,
    /// The CPU time that the latest removal took.
    cost: Duration,
}

impl Pacer {
    pub fn new() -> Self {
        let now = Instant::now();
        let budget = Budget { next_turn: now.checked_sub(BURST).unwrap_or(now), cost: FIRST_GUESS };
        Self { queue: Mutex::new(()), budget: Mutex::new(budget) }
    }

    /// Waits for a turn, and drops `probes`. Turns overlap, because a removal ends with a long
    /// sleep in which it holds no lock. So a removal is charged its CPU time, and not its duration.
    pub fn remove<T>(&self, probes: T) {
        let expected = {
            let _next = lock(&self.queue);
            let next_turn = lock(&self.budget).next_turn;
            thread::sleep(next_turn.saturating_duration_since(Instant::now()));
            lock(&self.budget).take_turn(Instant::now())
        };
        let began = own_thread_cpu_time();
        drop(probes);
        lock(&self.budget).settle(expected, own_thread_cpu_time().saturating_sub(began));
    }
}

impl Budget {
    /// Returns the cost that the turn was charged.
    fn take_turn(&mut self, now: Instant) -> Duration {
        let earliest = now.checked_sub(BURST).unwrap_or(now);
        self.next_turn = self.next_turn.max(earliest) + self.cost * PARTS;
        self.cost
    }

    fn settle(&mut self, charged: Duration, cost: Duration) {
        self.next_turn = self.next_turn + cost * PARTS - charged * PARTS;
        self.cost = cost;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When the last of `count` removals starts. Each is measured only ten turns later.
    fn last_start(count: usize, cost: Duration) -> Duration {
        let start = Instant::now() + BURST;
        let mut budget = Budget { next_turn: start - BURST, cost: FIRST_GUESS };
        let (mut now, mut charges) = (start, Vec::new());
        for turn in 0..count {
            now = now.max(budget.next_turn);
            charges.push(budget.take_turn(now));
            if let Some(earlier) = turn.checked_sub(10) {
                budget.settle(charges[earlier], cost);
            }
        }
        now - start
    }

    #[test]
    fn a_few_removals_start_at_once() {
        assert_eq!(last_start(10, Duration::from_millis(1)), Duration::ZERO);
    }

    #[test]
    fn many_leave_the_lock_free_for_two_thirds_of_the_time() {
        for cost in [1, 8].map(Duration::from_millis) {
            let share = (cost * 600).div_duration_f64(last_start(600, cost));
            assert!((0.32..0.36).contains(&share), "{cost:?}: {share}");
        }
    }
}
