//! Reads the scheduler's counters for one thread.
//!
//! Those counters only advance at ticks and context switches, which is useless for a 2 ms pause.
//! So each is brought up to date with the time that its thread has been running or waiting since.

use ugc_common::Totals;

use crate::{
    kernel::{self, current_task, read},
    settings::offset,
    shared::Shared,
};

/// The scheduler's clock, which no helper reads, minus the monotonic clock. Only [`calibrate`]
/// writes it, on one thread.
#[unsafe(no_mangle)]
static CLOCK_OFFSET: Shared<u64> = Shared::new(0);
/// The latest measurement of [`CLOCK_OFFSET`], or 0 before the first.
#[unsafe(no_mangle)]
static MEASURED_OFFSET: Shared<u64> = Shared::new(0);

/// Measures [`CLOCK_OFFSET`]. ugc has just made the kernel update this CPU's run queue clock.
///
/// If a hypervisor has taken the CPU since then, the measurement is too low by as much. None can be
/// too high, so the higher of the last two is used.
#[inline(always)]
pub fn calibrate() {
    let clock: u64 = read(run_queue(current_task()), offset!(rq_clock));
    let (measured, previous) = (clock.wrapping_sub(kernel::now()), MEASURED_OFFSET.get());
    MEASURED_OFFSET.set(measured);
    let has_fallen = previous != 0 && (measured.wrapping_sub(previous) as i64) < 0;
    CLOCK_OFFSET.set(if has_fallen { previous } else { measured });
}

/// The monotonic `time` by the scheduler's clock, which the functions below take as `now`.
#[inline(always)]
pub fn clock_at(time: u64) -> u64 {
    time.wrapping_add(CLOCK_OFFSET.get())
}

/// Whether a thread has run, runs, or wants to.
pub struct RunState {
    task: u64,
    /// Its CPU time, as far as the kernel has accounted for it.
    accounted: u64,
    is_on_cpu: bool,
    /// Since when the kernel takes it to be waiting for a CPU, or 0.
    queued_since: u64,
}

impl RunState {
    #[inline(always)]
    pub fn of(task: u64) -> Self {
        Self {
            task,
            accounted: read(task, offset!(task_cpu_time)),
            is_on_cpu: read::<u8>(task, offset!(task_on_cpu)) != 0,
            queued_since: read(task, offset!(task_last_queued)),
        }
    }

    /// Whether the thread has slept ever since it had these totals.
    #[inline(always)]
    pub fn has_slept_since(&self, totals: &Totals) -> bool {
        self.accounted == totals.cpu && !self.is_on_cpu && self.queued_since == 0
    }

    #[inline(always)]
    pub fn totals(&self, now: u64) -> Totals {
        Totals {
            cpu: self.accounted + if self.is_on_cpu { unaccounted_time(self.task, now) } else { 0 },
            wait: read::<u64>(self.task, offset!(task_run_delay)) + self.queued_time(now),
            major_faults: read(self.task, offset!(task_major_faults)),
        }
    }

    /// The part of its wait for which the thread has in fact been asleep.
    ///
    /// Since Linux 6.12, a thread that has had more than its share of a CPU stays on the run queue
    /// for a while after it goes to sleep. If it is moved to another CPU meanwhile, the kernel takes
    /// it to be waiting from then until it next runs.
    #[inline(always)]
    pub fn false_wait(&self, now: u64) -> u64 {
        let is_asleep = read::<u32>(self.task, offset!(task_state)) != 0;
        if is_asleep { self.queued_time(now) } else { 0 }
    }

    /// For how long the thread has been waiting, if it is now.
    #[inline(always)]
    fn queued_time(&self, now: u64) -> u64 {
        if self.queued_since == 0 { 0 } else { now - self.queued_since }
    }
}

/// The CPU time of a thread that is running.
#[inline(always)]
pub fn running_cpu_time(task: u64, now: u64) -> u64 {
    read::<u64>(task, offset!(task_cpu_time)) + unaccounted_time(task, now)
}

#[inline(always)]
fn unaccounted_time(task: u64, now: u64) -> u64 {
    let elapsed = now - read::<u64>(task, offset!(task_exec_start));
    // `exec_start` is on the task clock, which lags by the time lost to interrupts and steal.
    let queue = run_queue(task);
    let lag = read::<u64>(queue, offset!(rq_clock)) - read::<u64>(queue, offset!(rq_clock_task));
    elapsed - lag
}

#[inline(always)]
fn run_queue(task: u64) -> u64 {
    read(read(task, offset!(task_cfs_rq)), offset!(cfs_rq_rq))
}
