//! Takes a sample of the scheduler's counters, for the current thread and its collector's workers.

use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use ugc_common::{KernelLayout, RawHit, Sample};

use crate::{
    kernel::{LAYOUT, current_task, field},
    roster,
    scheduler::{clock_at, running_cpu_time},
};

const MAX_CGROUP_DEPTH: usize = 16;

#[inline(always)]
pub fn take(RawHit { time, cookie, sample, .. }: &mut RawHit) {
    let (Some(layout), Some(now)) = (LAYOUT.get(0), clock_at(*time)) else { return };
    let own = current_task();
    sample.own_cpu = running_cpu_time(layout, own, now);
    sample.own_wait = field(own, &layout.task_run_delay);
    sample.own_sleeps = field(own, &layout.task_sleeps);
    sample.own_major_faults = field(own, &layout.task_major_faults);
    (sample.cpu, sample.wait) = (sample.own_cpu, sample.own_wait);
    sample.major_faults = sample.own_major_faults;
    add_throttling(layout, own, sample);
    roster::add_threads(layout, cookie.attachment, own, now, sample);

    // SAFETY: the helper only reads the clock.
    let Some(later) = clock_at(unsafe { bpf_ktime_get_ns() }) else { return };
    sample.cost = later.saturating_sub(now);
    sample.cost_cpu = running_cpu_time(layout, own, later).saturating_sub(sample.own_cpu) as u32;
}

#[inline(always)]
fn add_throttling(layout: &KernelLayout, task: u64, sample: &mut Sample) {
    let mut group: u64 = field(task, &layout.task_group);
    for _ in 0..MAX_CGROUP_DEPTH {
        if group == 0 {
            break;
        }
        sample.throttled += field::<u64>(group, &layout.group_throttled_time);
        group = field(group, &layout.group_parent);
    }
}
