//! Says where the time of a pause or stall went, from the scheduler's totals at its two ends.
//!
//! During a pause, the probed thread runs, waits on a run queue, or sleeps. While it sleeps, the
//! collector's worker threads may run or wait on its behalf. Only the rest of its sleep counts as
//! blocked.

use anyhow::Result;

use super::usage::Usage;
use crate::{
    bpf::Counters,
    record::{Bottleneck, Span, StallKind},
};

/// No disk takes longer than this to read a page, so one major fault cannot explain a longer sleep.
const SLOWEST_FAULT_NS: u64 = 50_000_000;
/// When it picks the bottleneck, ugc also counts this much CPU time for each major fault. It is
/// about what the kernel spends on one, and with a fast disk that is as long as the wait.
const FAULT_CPU_NS: u64 = 10_000;

/// Warns of each fact that this kernel has no counter for, and returns the counters that it has.
pub fn check_counters(counters: Result<Counters>) -> Option<Counters> {
    match counters {
        Err(ref error) => log::warn!("no CPU time or bottleneck for pauses: {error:#}"),
        Ok(Counters { waiting: false, .. }) => {
            log::warn!(
                "no waiting time or bottleneck for pauses: the kernel lacks CONFIG_SCHED_INFO"
            );
        }
        Ok(Counters { throttling: false, .. }) => {
            log::warn!("no throttled time for pauses: the kernel lacks CONFIG_CFS_BANDWIDTH");
        }
        Ok(_) => {}
    }
    counters.ok()
}

/// Splits the time of `pause` into work, waiting for a CPU and sleep, and names the largest part as
/// its bottleneck. The process may run on `cpus` CPUs.
pub fn explain(pause: &mut Span, usage: &Usage, counters: Counters, cpus: u64) {
    let faults = usage.major_faults();
    pause.facts.major_faults = Some(faults);
    let Some(own) = usage.own.filter(|_| counters.waiting) else { return };

    let own_cpu = own.cpu.min(pause.duration_ns);
    let own_wait = own.wait.min(pause.duration_ns - own_cpu);
    let asleep = pause.duration_ns - own_cpu - own_wait;

    let workers_time = usage.workers.cpu.saturating_add(usage.workers.wait);
    let delegated = asleep.min(workers_time);
    let delegated_wait = (u128::from(delegated) * u128::from(usage.workers.wait)
        / u128::from(workers_time.max(1))) as u64;

    // The threads that such a stall waits for are not read, so its sleep says nothing.
    let awaits_program =
        matches!(pause.stall_kind(), Some(StallKind::Safepoint | StallKind::GcLocker));
    let blocked = if awaits_program { 0 } else { asleep - delegated };
    // Threads that outnumber the CPUs wait for each other. That part of the wait is work.
    let left_to_others = pause.duration_ns.saturating_sub(usage.cpu() / cpus);
    let waiting = (own_wait + delegated_wait).min(left_to_others);
    let working = pause.duration_ns - waiting - blocked;
    // The kernel counts throttled time as run-queue time too, and sums it over all CPUs, so it is
    // capped at the time spent waiting.
    let throttled = if counters.throttling { usage.throttled.min(waiting) } else { 0 };

    let sleeps_were_faults = faults.saturating_mul(2) >= usage.own_sleeps
        && blocked <= faults.saturating_mul(SLOWEST_FAULT_NS);
    let fault_work =
        if sleeps_were_faults { faults.saturating_mul(FAULT_CPU_NS).min(working) } else { 0 };
    let shares = [
        (pause.facts.safepoint_ns.unwrap_or(0), Bottleneck::Safepoint),
        (
            blocked + fault_work,
            if sleeps_were_faults { Bottleneck::PageFaults } else { Bottleneck::Blocked },
        ),
        (throttled, Bottleneck::CpuThrottled),
        (waiting - throttled, Bottleneck::CpuContention),
        (working - fault_work, work_in(pause)),
    ];
    let facts = &mut pause.facts;
    facts.bottleneck = shares.into_iter().max_by_key(|&(time, _)| time).map(|(_, name)| name);
    facts.runqueue_ns = Some(waiting - throttled);
    facts.throttled_ns = counters.throttling.then_some(throttled);
    facts.blocked_ns = (!awaits_program).then_some(blocked);
}

/// Whose work it is that uses the CPU during `span`.
fn work_in(span: &Span) -> Bottleneck {
    match span.stall_kind() {
        // These wait for the program's own threads, to reach a safepoint or to leave native code.
        Some(StallKind::Safepoint) => Bottleneck::Safepoint,
        Some(StallKind::GcLocker) => Bottleneck::OtherWork,
        _ if span.gc => Bottleneck::GcWork,
        _ => Bottleneck::OtherWork,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ugc_common::Totals;

    use super::*;
    use crate::{
        record::Facts,
        testing::{hit, seeded},
    };

    const ALL: Counters = Counters { waiting: true, throttling: true };

    fn totals(cpu: u64, wait: u64, major_faults: u64) -> Totals {
        Totals { cpu, wait, major_faults }
    }

    /// A thread that has no workers.
    fn alone(own: Totals, own_sleeps: u64) -> Usage {
        Usage { own: Some(own), own_sleeps, ..Usage::default() }
    }

    fn explained(usage: Usage, counters: Counters) -> Facts {
        let mut pause = hit(0, 1).mark.pause_until(&hit(100, 1).mark, "", "");
        explain(&mut pause, &usage, counters, 2);
        pause.facts
    }

    #[test]
    fn a_sleep_is_what_the_workers_did_meanwhile() {
        let slept = alone(totals(5, 0, 0), 1);
        let bottleneck = |workers| explained(Usage { workers, ..slept }, ALL).bottleneck;
        assert_eq!(bottleneck(totals(0, 0, 0)), Some(Bottleneck::Blocked));
        assert_eq!(bottleneck(totals(180, 0, 0)), Some(Bottleneck::GcWork));
        assert_eq!(bottleneck(totals(0, 100, 0)), Some(Bottleneck::CpuContention));
    }

    #[test]
    fn workers_that_wait_for_each_other_are_no_other_load() {
        let crowded = |cpu| Usage { workers: totals(cpu, 300, 0), ..alone(totals(20, 80, 0), 0) };
        assert_eq!(explained(crowded(170), ALL).bottleneck, Some(Bottleneck::GcWork));
        assert_eq!(explained(crowded(20), ALL).bottleneck, Some(Bottleneck::CpuContention));
    }

    #[test]
    fn a_wait_for_the_programs_threads_is_not_blocked() {
        let mut stall = hit(0, 1).mark.stall_until(&hit(100, 1).mark, StallKind::Safepoint, "");
        explain(&mut stall, &alone(totals(5, 0, 0), 1), ALL, 2);
        let Facts { bottleneck, blocked_ns, .. } = stall.facts;
        assert_eq!((bottleneck, blocked_ns), (Some(Bottleneck::Safepoint), None));
    }

    #[test]
    fn faults_on_a_fast_disk_are_not_taken_for_the_collectors_work() {
        let bottleneck = |own| explained(alone(own, 9), ALL).bottleneck;
        assert_eq!(bottleneck(totals(60, 0, 9)), Some(Bottleneck::PageFaults));
        assert_eq!(bottleneck(totals(10, 0, 1)), Some(Bottleneck::Blocked));
    }

    #[test]
    fn a_missing_counter_leaves_its_fact_out() {
        let waited = Usage { throttled: 170, ..alone(totals(10, 90, 0), 0) };
        let pause = explained(waited, ALL);
        assert_eq!((pause.throttled_ns, pause.runqueue_ns), (Some(90), Some(0)));
        let pause = explained(waited, Counters { throttling: false, ..ALL });
        assert_eq!((pause.throttled_ns, pause.runqueue_ns), (None, Some(90)));
        let pause = explained(waited, Counters { waiting: false, ..ALL });
        assert_eq!(
            (pause.runqueue_ns, pause.bottleneck, pause.major_faults),
            (None, None, Some(0))
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_shares_never_exceed_the_pause(
            [own, workers] in prop::array::uniform2(prop::array::uniform3(0..400u64)),
            [own_sleeps, throttled] in prop::array::uniform2(0..400u64),
        ) {
            let own = alone(bytemuck::cast(own), own_sleeps);
            let pause = explained(Usage { workers: bytemuck::cast(workers), throttled, ..own }, ALL);
            let shares = [pause.runqueue_ns, pause.throttled_ns, pause.blocked_ns];
            prop_assert!(shares.into_iter().sum::<Option<u64>>().unwrap() <= 100);
        }
    }
}
