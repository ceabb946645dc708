//! Spaces out the removal of probes, so that the machine's other programs can still fork.
//!
//! To remove one probe, the kernel visits every process that maps its file. It holds a lock
//! meanwhile which every `fork` on the machine needs. With hundreds of processes of one runtime
//! that adds up to seconds, so ugc leaves the lock free for most of the time.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use tokio::{task, time};

use crate::{process::own_thread_cpu_time, threads::lock};

/// The kernel's lock may be held for at most `1 / PARTS` of the time.
const PARTS: u32 = 4;
/// After a rest, removals that would be spread over this long may all start at once.
const BURST: Duration = Duration::from_millis(100);
/// Until it has been measured, a removal is expected to cost at least this.
const LEAST_GUESS: Duration = Duration::from_millis(2);

pub struct Pacer {
    /// Held by the removal whose turn is next.
    queue: tokio::sync::Mutex<()>,
    budget: Mutex<Budget>,
}

struct Budget {
    next_turn: Instant,
    /// What the next removal is expected to cost. It rises at once, and falls slowly.
    guess: Duration,
}

impl Pacer {
    pub fn new() -> Self {
        let now = Instant::now();
        let budget =
            Budget { next_turn: now.checked_sub(BURST).unwrap_or(now), guess: LEAST_GUESS };
        Self { queue: Default::default(), budget: Mutex::new(budget) }
    }

    /// Waits for a turn, and drops `probes` on another thread. Turns overlap, because a removal ends
    /// with a long sleep in which it holds no lock. So it is charged its CPU time, not its duration.
    pub async fn remove(&self, probes: impl Send + 'static) {
        let charged = {
            let _next = self.queue.lock().await;
            let next_turn = lock(&self.budget).next_turn;
            time::sleep_until(next_turn.into()).await;
            lock(&self.budget).take_turn(Instant::now())
        };
        let cost = task::spawn_blocking(move || {
            let began = own_thread_cpu_time();
            drop(probes);
            own_thread_cpu_time().saturating_sub(began)
        });
        let cost = cost.await.unwrap_or(charged);
        lock(&self.budget).settle(charged, cost);
    }
}

impl Budget {
    /// Returns the cost that the turn was charged.
    fn take_turn(&mut self, now: Instant) -> Duration {
        let earliest = now.checked_sub(BURST).unwrap_or(now);
        self.next_turn = self.next_turn.max(earliest) + self.guess * PARTS;
        self.guess
    }

    fn settle(&mut self, charged: Duration, cost: Duration) {
        self.next_turn = self.next_turn + cost * PARTS - charged * PARTS;
        self.guess = cost.max(self.guess * 7 / 8).max(LEAST_GUESS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When the last of `count` removals starts. Each is measured only ten turns later.
    fn last_start(count: usize, cost: Duration) -> Duration {
        let start = Instant::now() + BURST;
        let mut budget = Budget { next_turn: start - BURST, guess: LEAST_GUESS };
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
    fn one_cheap_removal_does_not_let_hundreds_start_at_once() {
        let now = Instant::now() + BURST;
        let mut budget = Budget { next_turn: now - BURST, guess: LEAST_GUESS };
        let charged = budget.take_turn(now);
        budget.settle(charged, Duration::from_micros(50));
        (0..20).for_each(|_| _ = budget.take_turn(now));
        assert!(budget.next_turn > now);
    }

    #[test]
    fn many_leave_the_lock_free_for_three_quarters_of_the_time() {
        for cost in [1, 8].map(Duration::from_millis) {
            let share = (cost * 600).div_duration_f64(last_start(600, cost));
            assert!((0.24..0.27).contains(&share), "{cost:?}: {share}");
        }
    }
}
