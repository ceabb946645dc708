//! Sums the scheduler's counters over the current process's threads.
//!
//! Those counters only advance at ticks and context switches, which is useless for a 2 ms pause.
//! So each is brought up to date with the time that its thread has been running or waiting since.

use aya_ebpf::{helpers::generated::bpf_ktime_get_ns, macros::map, maps::Array};
use ugc_common::{KernelLayout, MAX_THREADS, Sample};

use crate::kernel::{LAYOUT, current_task, read};

const MAX_CGROUP_DEPTH: usize = 16;

/// The scheduler's clock, which no helper reads, minus the monotonic clock.
#[map]
static CLOCK_OFFSET: Array<u64> = Array::with_max_entries(1, 0);

/// Measures [`CLOCK_OFFSET`]. ugc has just made the kernel update this CPU's run queue clock.
#[inline(always)]
pub fn calibrate() {
    let (Some(layout), Some(offset)) = (LAYOUT.get(0), CLOCK_OFFSET.get_ptr_mut(0)) else { return };
    let clock: u64 = read(run_queue(layout, current_task()), layout.rq_clock);
    // SAFETY: `offset` points into the map, and the helper only reads the clock.
    unsafe { *offset = clock.wrapping_sub(bpf_ktime_get_ns()) };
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
    sample.cpu = read(signal, layout.signal_cpu_time);
    sample.major_faults = read(signal, layout.signal_major_faults);

    let head = signal + u64::from(layout.signal_thread_head);
    let mut node: u64 = read(head, 0);
    for _ in 0..MAX_THREADS {
        let task = node - u64::from(layout.task_thread_node);
        sample.cpu += cpu_time(layout, task, now);
        sample.wait += wait_time(layout, task, now);
        sample.major_faults += read::<u64>(task, layout.task_major_faults);
        node = read(node, 0);
        if node == head {
            sample.complete = 1;
            break;
        }
    }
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

#[inline(always)]
fn wait_time(layout: &KernelLayout, task: u64, now: u64) -> u64 {
    let queued: u64 = read(task, layout.task_last_queued);
    // All ones if the thread is waiting now. A branch would double the verifier's work.
    let waiting = (core::hint::black_box(queued.wrapping_neg()) as i64 >> 63) as u64;
    read::<u64>(task, layout.task_run_delay) + (waiting & (now - queued))
}
