//! Spaces out the removal of probes, which is [costly in a large pool](super::pools).

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, Semaphore},
    task, time,
};

use crate::sys::threads::lock;

/// Every `fork` on the machine waits for the kernel's lock. Removals hold it for this share of the
/// time...
const LOCK_SHARE: f64 = 0.25;
/// ...or for up to this share, if ugc could not otherwise exit within [`EXIT_TIME`].
const HURRIED_LOCK_SHARE: f64 = 0.8;
const EXIT_TIME: Duration = Duration::from_secs(7);
/// Until ugc exits, removals may take this share of a CPU.
const CPU_SHARE: f64 = 0.015;
/// How much of the time since the last removal each of the two budgets remembers.
const LOCK_BURST: Duration = Duration::from_millis(100);
const CPU_BURST: Duration = Duration::from_secs(10);
/// What a removal costs in a small pool, at most.
const CHEAP: Duration = Duration::from_millis(2);
/// A removal ends with a long sleep in which it holds no lock, so many must overlap.
pub const MAX_OVERLAPPING: usize = 64;

pub struct Pacer {
    /// Held by the removal whose turn is next.
    queue: tokio::sync::Mutex<()>,
    running: Semaphore,
    schedule: Mutex<Schedule>,
    hurried: Notify,
}

struct Schedule {
    /// When each budget allows the next removal.
    lock_free_at: Instant,
    cpu_free_at: Instant,
    /// What each removal may cost without being charged for the CPU.
    allowance: Duration,
    waiting: u32,
    /// When ugc should have exited, once the trace is over.
    deadline: Option<Instant>,
}

impl Pacer {
    /// A command's children are all to be traced, however brief. So while they are few, their
    /// removals must keep up with them.
    pub fn new(is_for_command: bool) -> Self {
        let now = Instant::now();
        let schedule = Schedule {
            lock_free_at: now - LOCK_BURST,
            cpu_free_at: now - CPU_BURST,
            allowance: if is_for_command { CHEAP } else { Duration::ZERO },
            waiting: 0,
            deadline: None,
        };
        Self {
            queue: Default::default(),
            running: Semaphore::new(MAX_OVERLAPPING),
            schedule: Mutex::new(schedule),
            hurried: Notify::new(),
        }
    }

    /// From now on, ugc's exit waits for the removals.
    pub fn hurry(&self) {
        lock(&self.schedule).deadline = Some(Instant::now() + EXIT_TIME);
        self.hurried.notify_waiters();
    }

    /// Waits for a turn, and drops `probes` on another thread. `cost` is asked only then, because
    /// each removal makes the next one cheaper.
    pub async fn remove(&self, probes: impl Send + 'static, cost: impl FnOnce() -> Duration) {
        lock(&self.schedule).waiting += 1;
        let next = self.queue.lock().await;
        let _running = self.running.acquire().await;
        while let Some(turn) = self.turn_in_future() {
            let _ = time::timeout_at(turn.into(), self.hurried.notified()).await;
        }
        lock(&self.schedule).take_turn(cost(), Instant::now());
        drop(next);
        let _ = task::spawn_blocking(move || drop(probes)).await;
    }

    fn turn_in_future(&self) -> Option<Instant> {
        Some(lock(&self.schedule).next_turn()).filter(|&turn| turn > Instant::now())
    }
}

impl Schedule {
    fn next_turn(&self) -> Instant {
        match self.deadline {
            Some(_) => self.lock_free_at,
            None => self.lock_free_at.max(self.cpu_free_at),
        }
    }

    fn take_turn(&mut self, cost: Duration, now: Instant) {
        let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(now));
        let needed = time_left.map_or(0.0, |left| (cost * self.waiting).div_duration_f64(left));
        let lock_time = cost.div_f64(needed.clamp(LOCK_SHARE, HURRIED_LOCK_SHARE));
        let cpu_time = cost.saturating_sub(self.allowance).div_f64(CPU_SHARE);
        self.lock_free_at = self.lock_free_at.max(now - LOCK_BURST) + lock_time;
        self.cpu_free_at = self.cpu_free_at.max(now - CPU_BURST) + cpu_time;
        self.waiting -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    #[derive(Clone, Copy, PartialEq)]
    enum Phase {
        Tracing,
        TracingCommand,
        Exiting,
    }

    /// When the last of `count` removals starts.
    fn last_start(phase: Phase, count: u32, cost: Duration) -> Duration {
        let pacer = Pacer::new(phase == Phase::TracingCommand);
        if phase == Phase::Exiting {
            pacer.hurry();
        }
        let (mut schedule, start) = (lock(&pacer.schedule), Instant::now());
        schedule.waiting = count;
        let last = (0..count).fold(start, |now, _| {
            let turn = now.max(schedule.next_turn());
            schedule.take_turn(cost, turn);
            turn
        });
        last - start
    }

    fn share(phase: Phase, count: u32, cost: Duration) -> f64 {
        (cost * count).div_duration_f64(last_start(phase, count, cost))
    }

    #[test]
    fn a_few_removals_start_at_once() {
        assert_eq!(last_start(Phase::Tracing, 10, MILLISECOND), Duration::ZERO);
    }

    #[test]
    fn during_a_trace_only_a_commands_cheap_removals_take_much_of_a_cpu() {
        for (phase, cost, expected) in [
            (Phase::Tracing, 1, 0.014..0.016),
            (Phase::Tracing, 20, 0.014..0.016),
            (Phase::TracingCommand, 20, 0.014..0.017),
            (Phase::TracingCommand, 1, 0.24..0.27),
        ] {
            let share = share(phase, 5000, MILLISECOND * cost);
            assert!(expected.contains(&share), "{cost} ms: {share}");
        }
    }

    #[test]
    fn an_exit_holds_the_lock_for_longer_only_to_be_in_time() {
        let cheap = share(Phase::Exiting, 500, MILLISECOND);
        assert!((0.24..0.27).contains(&cheap), "{cheap}");
        assert!(last_start(Phase::Exiting, 500, MILLISECOND * 8) < EXIT_TIME);
        let hopeless = share(Phase::Exiting, 500, MILLISECOND * 50);
        assert!((0.79..0.81).contains(&hopeless), "{hopeless}");
    }
}
