//! Takes a sample of the scheduler's counters, for the current thread and its collector's workers.

use ugc_common::{RawHit, Sample};

use crate::{
    kernel::{self, current_task, read},
    roster,
    scheduler::{clock_at, running_cpu_time},
    settings::offset,
    verifier::{non_null_mut, rolled},
};

const MAX_CGROUP_DEPTH: usize = 16;
/// A sample that takes less has not lost its CPU, which spares it a third of its reads.
const SHORTEST_PREEMPTION_NS: u64 = 2000;

#[unsafe(no_mangle)]
#[inline(never)]
pub fn take_sample(hit: &mut RawHit) -> bool {
    let Some(RawHit { time, cookie, sample, .. }) = non_null_mut(hit) else { return false };
    let (own, now) = (current_task(), clock_at(*time));
    sample.own_cpu = running_cpu_time(own, now);
    sample.own_wait = read(own, offset!(task_run_delay));
    sample.own_sleeps = read(own, offset!(task_sleeps));
    sample.own_major_faults = read(own, offset!(task_major_faults));
    (sample.cpu, sample.wait) = (sample.own_cpu, sample.own_wait);
    sample.major_faults = sample.own_major_faults;
    add_throttling(own, sample);
    roster::add_threads(cookie.attachment, own, now, sample);

    let later = clock_at(kernel::now());
    sample.cost = later.saturating_sub(now);
    sample.cost_cpu = match sample.cost {
        ..SHORTEST_PREEMPTION_NS => sample.cost,
        _ => running_cpu_time(own, later).saturating_sub(sample.own_cpu),
    } as u32;
    true
}

#[inline(always)]
fn add_throttling(task: u64, sample: &mut Sample) {
    let mut group: u64 = read(task, offset!(task_group));
    for _ in rolled(MAX_CGROUP_DEPTH) {
        // The root has no quota.
        let parent = read(group, offset!(group_parent));
        if parent == 0 {
            break;
        }
        sample.throttled += read::<u64>(group, offset!(group_throttled_time));
        group = parent;
    }
}
