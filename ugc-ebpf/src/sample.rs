//! Sums the scheduler's counters over the current process's threads.
//!
//! Those counters only advance at ticks and context switches, which is useless for a 2 ms pause.
//! So each is brought up to date with the time that its thread has been running or waiting since.

use aya_ebpf::{helpers::generated::bpf_ktime_get_ns, macros::map, maps::Array};
use ugc_common::{KernelLayout, MAX_THREADS, Sample};

use crate::{
    kernel::{LAYOUT, current_task, read},
    words,
};

const MAX_CGROUP_DEPTH: usize = 16;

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
    let clock: u64 = read(run_queue(layout, current_task()), layout.rq_clock);
    // SAFETY: both point into their maps, and the helper only reads the clock.
    unsafe {
        let measured = clock.wrapping_sub(bpf_ktime_get_ns());
        let previous = latest.replace(measured);
        let has_fallen = previous != 0 && (measured.wrapping_sub(previous) as i64) < 0;
        *offset = if has_fallen { previous } else { measured };
    }
}

#[inline(always)]
pub fn take(time: u64, sample: &mut Sample) {
    let (Some(layout), Some(offset)) = (LAYOUT.get(0), CLOCK_OFFSET.get(0)) else { return };
    let now = time.wrapping_add(*offset);
    let own = current_task();
    sample.own_cpu = cpu_time(layout, own, now);
    sample.own_wait = read(own, layout.task_run_delay);
    sample.own_sleeps = read(own, layout.task_sleeps);

    let mut group: u64 = read(own, layout.task_group);
    for _ in 0..MAX_CGROUP_DEPTH {
        if group == 0 {
            break;
        }
        sample.throttled += read::<u64>(group, layout.group_throttled_time);
        group = read(group, layout.group_parent);
    }

    // The signal structure holds the totals of the threads that have exited.
    let signal: u64 = read(own, layout.task_signal);
    sample.cpu = sample.own_cpu + read::<u64>(signal, layout.signal_cpu_time);
    sample.wait = sample.own_wait;
    sample.major_faults = read(signal, layout.signal_major_faults);

    let head = signal + u64::from(layout.signal_thread_head);
    let mut node: u64 = read(head, 0);
    for _ in 0..MAX_THREADS {
        let task = node - u64::from(layout.task_thread_node);
        // This thread is already counted. By its turn it may have been preempted, and moved on.
        let is_other = mask_unless_zero(task ^ own);
        add(&mut sample.cpu, is_other & cpu_time(layout, task, now));
        add(&mut sample.wait, is_other & read::<u64>(task, layout.task_run_delay));
        add(&mut sample.major_faults, read(task, layout.task_major_faults));
        let queued = queued_time(layout, task, now);
        add(&mut sample.wait, queued);
        add(&mut sample.false_wait, queued & is_asleep(layout, task));
        node = read(node, 0);
        if node == head {
            sample.complete = 1;
            break;
        }
    }

    // Looking the offset up again spares a slot on the stack, which is nearly full.
    let Some(offset) = CLOCK_OFFSET.get(0) else { return };
    // SAFETY: the helper only reads the clock.
    let later = unsafe { bpf_ktime_get_ns() }.wrapping_add(*offset);
    sample.cost = later.saturating_sub(now);
    sample.cost_cpu = cpu_time(layout, own, later).saturating_sub(sample.own_cpu) as u32;
}

/// Adds in place. The compiler would keep a copy of each total on the stack, and overflow it.
#[inline(always)]
fn add(total: &mut u64, amount: u64) {
    let total = &raw mut *total;
    // SAFETY: it comes from a reference.
    unsafe { total.write_volatile(total.read_volatile().wrapping_add(amount)) };
}

#[inline(always)]
fn run_queue(layout: &KernelLayout, task: u64) -> u64 {
    read(read(task, layout.task_cfs_rq), layout.cfs_rq_rq)
}

#[inline(always)]
fn cpu_time(layout: &KernelLayout, task: u64, now: u64) -> u64 {
    let accounted: u64 = read(task, layout.task_cpu_time);
    if read::<u8>(task, layout.task_on_cpu) == 0 {
        return accounted;
    }
    // `exec_start` is on the task clock, which lags by the time lost to interrupts and steal.
    let started: u64 = read(task, layout.task_exec_start);
    let queue = run_queue(layout, task);
    let lag = read::<u64>(queue, layout.rq_clock) - read::<u64>(queue, layout.rq_clock_task);
    accounted + (now - lag - started)
}

/// For how long the kernel has taken the thread to be waiting for a CPU, if it does now.
#[inline(always)]
fn queued_time(layout: &KernelLayout, task: u64, now: u64) -> u64 {
    let since: u64 = read(task, layout.task_last_queued);
    mask_unless_zero(since) & (now - since)
}

/// All ones if the thread is not runnable.
///
/// Since Linux 6.12, a thread that has had more than its share of a CPU stays on the run queue for
/// a while after it goes to sleep. If it is moved to another CPU meanwhile, the kernel takes it to
/// be waiting from then until it next runs.
#[inline(always)]
fn is_asleep(layout: &KernelLayout, task: u64) -> u64 {
    mask_unless_zero(read::<u32>(task, layout.task_state).into())
}

/// All ones, or 0 for 0. Each branch in the walk would double the verifier's work.
#[inline(always)]
fn mask_unless_zero(value: u64) -> u64 {
    ((value | words::opaque(value.wrapping_neg())) as i64 >> 63) as u64
}
