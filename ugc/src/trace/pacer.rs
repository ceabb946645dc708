//! Spaces out the removal of probes, which is [costly in a large pool](super::pools).

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use tokio::{sync::Notify, task, time};

use crate::{bpf::cpu_time_with_children, threads::lock};

/// Every `fork` on the machine waits for the kernel's lock. Removals hold it for this share of the
/// time...
const LOCK_SHARE: f64 = 0.25;
/// ...or for up to this share, if ugc could not otherwise exit within [`EXIT_TIME`].
const HURRIED_LOCK_SHARE: f64 = 0.8;
const EXIT_TIME: Duration = Duration::from_secs(7);
/// Until ugc exits, removals may take this share of a CPU.
const CPU_SHARE: f64 = 0.01;
/// How much of the time since the last removal each of the two budgets remembers.
const LOCK_BURST: Duration = Duration::from_millis(100);
const CPU_BURST: Duration = Duration::from_secs(10);
/// What a removal costs in a small pool, at most. It is also the guess until one has been measured.
const CHEAP: Duration = Duration::from_millis(2);

pub struct Pacer {
    /// Held by the removal whose turn is next.
    queue: tokio::sync::Mutex<()>,
    schedule: Mutex<Schedule>,
    hurried: Notify,
}

struct Schedule {
    lock: Budget,
    cpu: Budget,
    /// What each removal may cost without being charged to `cpu`.
    allowance: Duration,
    /// What the next removal is expected to cost. It rises at once, and falls slowly.
    guess: Duration,
    waiting: u32,
    /// When ugc should have exited, once the trace is over.
    deadline: Option<Instant>,
}

struct Budget {
    next_turn: Instant,
    burst: Duration,
}

/// What a removal was charged before its cost was known.
#[derive(Clone, Copy)]
struct Turn {
    guess: Duration,
    lock_share: f64,
}

impl Pacer {
    /// A command's children are all to be traced, however brief. So while they are few, their
    /// removals must keep up with them.
    pub fn new(is_for_command: bool) -> Self {
        let allowance = if is_for_command { CHEAP } else { Duration::ZERO };
        let schedule = Mutex::new(Schedule::new(allowance, Instant::now()));
        Self { queue: Default::default(), schedule, hurried: Notify::new() }
    }

    /// From now on, ugc's exit waits for the removals.
    pub fn hurry(&self) {
        lock(&self.schedule).deadline = Some(Instant::now() + EXIT_TIME);
        self.hurried.notify_waiters();
    }

    /// Waits for a turn, and drops `probes` on another thread. Turns overlap, because a removal ends
    /// with a long sleep in which it holds no lock. So it is charged its CPU time, not its duration.
    pub async fn remove(&self, probes: impl Send + 'static) {
        let turn = self.wait_for_turn().await;
        let cost = task::spawn_blocking(move || {
            let began = cpu_time_with_children();
            drop(probes);
            cpu_time_with_children().saturating_sub(began)
        });
        let cost = cost.await.unwrap_or(turn.guess);
        lock(&self.schedule).settle(turn, cost);
    }

    async fn wait_for_turn(&self) -> Turn {
        lock(&self.schedule).waiting += 1;
        let _next = self.queue.lock().await;
        loop {
            let next_turn = lock(&self.schedule).next_turn();
            if next_turn <= Instant::now() {
                return lock(&self.schedule).take_turn(Instant::now());
            }
            let _ = time::timeout_at(next_turn.into(), self.hurried.notified()).await;
        }
    }
}

impl Schedule {
    fn new(allowance: Duration, now: Instant) -> Self {
        let [lock, cpu] = [LOCK_BURST, CPU_BURST].map(|burst| Budget::new(burst, now));
        Self { lock, cpu, allowance, guess: CHEAP, waiting: 0, deadline: None }
    }

    fn next_turn(&self) -> Instant {
        match self.deadline {
            Some(_) => self.lock.next_turn,
            None => self.lock.next_turn.max(self.cpu.next_turn),
        }
    }

    fn take_turn(&mut self, now: Instant) -> Turn {
        let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(now));
        // Each removal makes the next cheaper, so the rest cost less than this one does.
        let rest = self.guess * self.waiting * 2 / 3;
        let needed = time_left.map_or(0.0, |time_left| rest.div_duration_f64(time_left));
        let lock_share = needed.clamp(LOCK_SHARE, HURRIED_LOCK_SHARE);
        self.waiting -= 1;
        self.lock.charge(self.guess.div_f64(lock_share), now);
        self.cpu.charge(self.time_to_earn(self.guess), now);
        Turn { guess: self.guess, lock_share }
    }

    fn settle(&mut self, Turn { guess, lock_share }: Turn, cost: Duration) {
        self.lock.correct(guess.div_f64(lock_share), cost.div_f64(lock_share));
        self.cpu.correct(self.time_to_earn(guess), self.time_to_earn(cost));
        self.guess = cost.max(self.guess * 7 / 8).max(CHEAP);
    }

    fn time_to_earn(&self, cpu_time: Duration) -> Duration {
        cpu_time.saturating_sub(self.allowance).div_f64(CPU_SHARE)
    }
}

impl Budget {
    fn new(burst: Duration, now: Instant) -> Self {
        Self { next_turn: now - burst, burst }
    }

    fn charge(&mut self, time: Duration, now: Instant) {
        self.next_turn = self.next_turn.max(now - self.burst) + time;
    }

    fn correct(&mut self, charged: Duration, due: Duration) {
        self.next_turn = self.next_turn + due - charged;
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

    /// When the last of `count` removals starts. Each is measured only ten turns later.
    fn last_start(phase: Phase, count: u32, cost: Duration) -> Duration {
        let (start, pacer) = (Instant::now(), Pacer::new(phase == Phase::TracingCommand));
        if phase == Phase::Exiting {
            pacer.hurry();
        }
        let (mut schedule, mut now, mut turns) = (lock(&pacer.schedule), start, Vec::new());
        schedule.waiting = count;
        for turn in 0..count as usize {
            now = now.max(schedule.next_turn());
            turns.push(schedule.take_turn(now));
            if let Some(earlier) = turn.checked_sub(10) {
                schedule.settle(turns[earlier], cost);
            }
        }
        now - start
    }

    fn share(phase: Phase, count: u32, cost: Duration) -> f64 {
        (cost * count).div_duration_f64(last_start(phase, count, cost))
    }

    #[test]
    fn a_few_removals_start_at_once() {
        assert_eq!(last_start(Phase::Tracing, 10, MILLISECOND), Duration::ZERO);
    }

    #[test]
    fn one_cheap_removal_does_not_let_hundreds_start_at_once() {
        let now = Instant::now();
        let mut schedule = Schedule { waiting: 21, ..Schedule::new(Duration::ZERO, now) };
        let turn = schedule.take_turn(now);
        schedule.settle(turn, Duration::from_micros(50));
        (0..20).for_each(|_| _ = schedule.take_turn(now));
        assert!(schedule.next_turn() > now);
    }

    #[test]
    fn during_a_trace_only_a_commands_cheap_removals_take_over_a_hundredth_of_a_cpu() {
        for (phase, cost, expected) in [
            (Phase::Tracing, 1, 0.009..0.012),
            (Phase::Tracing, 20, 0.009..0.012),
            (Phase::TracingCommand, 20, 0.009..0.012),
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
        assert!(last_start(Phase::Exiting, 500, MILLISECOND * 8) < EXIT_TIME.mul_f64(1.1));
        let hopeless = share(Phase::Exiting, 500, MILLISECOND * 50);
        assert!((0.75..0.85).contains(&hopeless), "{hopeless}");
    }
}
