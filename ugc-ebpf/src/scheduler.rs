//! Reads the scheduler's counters for one thread.
//!
//! Those counters only advance at ticks and context switches, which is useless for a 2 ms pause.
//! So each is brought up to date with the time that its thread has been running or waiting since.

use aya_ebpf::{helpers::generated::bpf_ktime_get_ns, macros::map, maps::Array};
use ugc_common::{KernelLayout, Totals};

use crate::{
    kernel::{LAYOUT, current_task, field},
    words::{fresh, mask_unless_zero, opaque},
};

/// The scheduler's clock, which no helper reads, minus the monotonic clock.
#[map]
static CLOCK_OFFSET: Array<u64> = Array::with_max_entries(1, 0);

/// The latest measurement of [`CLOCK_OFFSET`], or 0 before the first.
#[map]
static MEASURED_OFFSET: Array<u64> = Array::with_max_entries(1, 0);

/// Measures [`CLOCK_OFFSET`]. ugc has just made the kernel update this CPU's run queue clock.
///
/// If a hypervisor has taken the CPU since then, the measurement is too low by as much. None can be
/// too high, so the higher of the last two is used.
#[inline(always)]
pub fn calibrate() {
    let (Some(layout), Some(offset)) = (LAYOUT.get(0), CLOCK_OFFSET.get_ptr_mut(0)) else { return };
    let Some(latest) = MEASURED_OFFSET.get_ptr_mut(0) else { return };
    let clock: u64 = field(run_queue(layout, current_task()), &layout.rq_clock);
    // SAFETY: both point into their maps, and the helper only reads the clock.
    unsafe {
        let measured = clock.wrapping_sub(bpf_ktime_get_ns());
        let previous = latest.replace(measured);
        let has_fallen = previous != 0 && (measured.wrapping_sub(previous) as i64) < 0;
        *offset = if has_fallen { previous } else { measured };
    }
}

/// The monotonic `time` by the scheduler's clock, which the functions below take as `now`.
#[inline(always)]
pub fn clock_at(time: u64) -> Option<u64> {
    Some(time.wrapping_add(*CLOCK_OFFSET.get(0)?))
}

/// What shows whether a thread has run, runs, or wants to.
pub struct Glance {
    /// Its CPU time, as far as the kernel has accounted for it.
    accounted: u64,
    /// 1 or 0.
    on_cpu: u64,
    /// Since when the kernel takes it to be waiting for a CPU, or 0.
    queued_since: u64,
}

impl Glance {
    #[inline(always)]
    pub fn at(layout: &KernelLayout, task: u64) -> Self {
        Self {
            accounted: field(task, &layout.task_cpu_time),
            on_cpu: field::<u8>(task, &layout.task_on_cpu).into(),
            queued_since: field(task, &layout.task_last_queued),
        }
    }

    /// 0 if the thread has slept ever since it had these totals.
    #[inline(always)]
    pub fn news_since(&self, totals: &Totals) -> u64 {
        (self.accounted ^ totals.cpu) | self.on_cpu | self.queued_since
    }

    #[inline(always)]
    pub fn cpu_time(&self, layout: &KernelLayout, task: u64, now: u64) -> u64 {
        let unaccounted = unaccounted_time(layout, task, now);
        fresh(&self.accounted) + (unaccounted & fresh(&self.on_cpu).wrapping_neg())
    }

    /// For how long the thread has been waiting, if it is now.
    #[inline(always)]
    pub fn queued_time(&self, now: u64) -> u64 {
        let since = fresh(&self.queued_since);
        mask_unless_zero(since) & (now - since)
    }

    #[inline(always)]
    pub fn wait_time(&self, layout: &KernelLayout, task: u64, now: u64) -> u64 {
        field::<u64>(task, &layout.task_run_delay) + self.queued_time(now)
    }
}

/// The CPU time of a thread that is running.
#[inline(always)]
pub fn running_cpu_time(layout: &KernelLayout, task: u64, now: u64) -> u64 {
    field::<u64>(task, &layout.task_cpu_time) + unaccounted_time(layout, task, now)
}

#[inline(always)]
fn unaccounted_time(layout: &KernelLayout, task: u64, now: u64) -> u64 {
    // `exec_start` is on the task clock, which lags by the time lost to interrupts and steal.
    let elapsed = opaque(now - field::<u64>(task, &layout.task_exec_start));
    let queue = run_queue(layout, task);
    let elapsed = opaque(elapsed - field::<u64>(queue, &layout.rq_clock));
    elapsed + field::<u64>(queue, &layout.rq_clock_task)
}

#[inline(always)]
fn run_queue(layout: &KernelLayout, task: u64) -> u64 {
    field(field(task, &layout.task_cfs_rq), &layout.cfs_rq_rq)
}

/// All ones if the thread is not runnable.
///
/// Since Linux 6.12, a thread that has had more than its share of a CPU stays on the run queue for
/// a while after it goes to sleep. If it is moved to another CPU meanwhile, the kernel takes it to
/// be waiting from then until it next runs.
#[inline(always)]
pub fn is_asleep(layout: &KernelLayout, task: u64) -> u64 {
    mask_unless_zero(field::<u32>(task, &layout.task_state).into())
}
