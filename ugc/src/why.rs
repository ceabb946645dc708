//! Says where the time of a pause or stall went, from the scheduler's totals at its two ends.
//!
//! During a pause, the probed thread runs, waits on a run queue, or sleeps. While it sleeps, the
//! collector's worker threads may run or wait on its behalf. Only the rest of its sleep counts as
//! blocked.

use anyhow::Result;

use crate::{
    bpf::Counters,
    record::{Bottleneck, StallKind},
    span::{Samples, Span},
};

/// No disk takes longer than this to read a page, so one major fault cannot explain a longer sleep.
const SLOWEST_FAULT_NS: u64 = 50_000_000;
/// When it picks the bottleneck, ugc also counts this much CPU time for each major fault. It is
/// about what the kernel spends on one, and with a fast disk that is as long as the wait.
const FAULT_CPU_NS: u64 = 10_000;

/// Warns of each fact that this kernel has no counter for, and returns the counters that it has.
pub fn check(counters: Result<Counters>, wants_all: bool) -> Option<Counters> {
    match counters {
        Err(ref error) => log::warn!("no CPU time or bottleneck for pauses: {error:#}"),
        Ok(Counters { waiting: false, .. }) if wants_all => {
            log::warn!(
                "no waiting time or bottleneck for pauses: the kernel lacks CONFIG_SCHED_INFO"
            );
        }
        Ok(Counters { throttling: false, .. }) if wants_all => {
            log::warn!("no throttled time for pauses: the kernel lacks CONFIG_CFS_BANDWIDTH");
        }
        Ok(_) => {}
    }
    counters.ok()
}

/// Splits the time of `pause` into work, waiting for a CPU and sleep, and names the largest part as
/// its bottleneck. `has_workers` says whether the collector has worker threads.
pub fn explain(pause: &mut Span, samples: &Samples, counters: Counters, has_workers: bool) {
    let Samples { begin, end, same_thread } = samples;
    let change = |total: fn(&ugc_common::Sample) -> u64| total(end).saturating_sub(total(begin));
    let faults = change(|s| s.major_faults);
    pause.facts.major_faults = Some(faults);
    if !counters.waiting || !same_thread {
        return;
    }

    let own_cpu = change(|s| s.own_cpu).min(pause.duration_ns);
    let own_wait = change(|s| s.own_wait).min(pause.duration_ns - own_cpu);
    let asleep = pause.duration_ns - own_cpu - own_wait;

    let workers_cpu = change(|s| s.cpu).saturating_sub(own_cpu);
    let all_wait = change(|s| s.wait).saturating_sub(change(|s| s.false_wait));
    let workers_wait = all_wait.saturating_sub(own_wait);
    let workers_time = if has_workers { workers_cpu.saturating_add(workers_wait) } else { 0 };
    let delegated = asleep.min(workers_time);
    let delegated_wait =
        (u128::from(delegated) * u128::from(workers_wait) / u128::from(workers_time.max(1))) as u64;

    let working = own_cpu + delegated - delegated_wait;
    let waiting = own_wait + delegated_wait;
    let blocked = asleep - delegated;
    // The kernel counts throttled time as run-queue time too, and sums it over all CPUs, so it is
    // capped at the time spent waiting.
    let throttled = if counters.throttling { change(|s| s.throttled).min(waiting) } else { 0 };

    let sleeps_were_faults = faults.saturating_mul(2) >= change(|s| s.own_sleeps)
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
    facts.blocked_ns = Some(blocked);
}

/// Whose work it is that uses the CPU during `span`.
fn work_in(span: &Span) -> Bottleneck {
    match span.stall {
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
    use ugc_common::Sample;

    use super::*;
    use crate::{
        record::Facts,
        testing::{hit, seeded},
    };

    const ALL: Counters = Counters { waiting: true, throttling: true };

    fn explained(end: Sample, counters: Counters, has_workers: bool) -> Facts {
        let mut pause = hit(0, 1).mark.pause_until(&hit(100, 1).mark, "", "");
        explain(
            &mut pause,
            &Samples { begin: Sample::default(), end, same_thread: true },
            counters,
            has_workers,
        );
        pause.facts
    }

    #[test]
    fn sleep_is_work_only_while_a_collector_has_workers() {
        let others_ran = Sample { own_cpu: 5, own_sleeps: 1, cpu: 185, ..Sample::default() };
        assert_eq!(explained(others_ran, ALL, true).bottleneck, Some(Bottleneck::GcWork));
        assert_eq!(explained(others_ran, ALL, false).bottleneck, Some(Bottleneck::Blocked));
    }

    #[test]
    fn a_sleeper_that_the_kernel_takes_to_be_waiting_is_no_worker() {
        let waited = Sample { own_cpu: 5, own_sleeps: 1, cpu: 5, wait: 100, ..Sample::default() };
        assert_eq!(explained(waited, ALL, true).bottleneck, Some(Bottleneck::CpuContention));
        let slept = Sample { false_wait: 100, ..waited };
        assert_eq!(explained(slept, ALL, true).blocked_ns, Some(95));
    }

    #[test]
    fn faults_on_a_fast_disk_are_not_taken_for_the_collectors_work() {
        let faulted =
            Sample { own_cpu: 60, cpu: 60, own_sleeps: 9, major_faults: 9, ..Sample::default() };
        assert_eq!(explained(faulted, ALL, false).bottleneck, Some(Bottleneck::PageFaults));
        let slept = Sample { own_cpu: 10, cpu: 10, major_faults: 1, ..faulted };
        assert_eq!(explained(slept, ALL, false).bottleneck, Some(Bottleneck::Blocked));
    }

    #[test]
    fn a_missing_counter_leaves_its_fact_out() {
        let waited = Sample {
            own_cpu: 10,
            cpu: 10,
            own_wait: 90,
            wait: 90,
            throttled: 170,
            ..Sample::default()
        };
        let pause = explained(waited, ALL, false);
        assert_eq!((pause.throttled_ns, pause.runqueue_ns), (Some(90), Some(0)));
        let pause = explained(waited, Counters { throttling: false, ..ALL }, false);
        assert_eq!((pause.throttled_ns, pause.runqueue_ns), (None, Some(90)));
        let pause = explained(waited, Counters { waiting: false, ..ALL }, false);
        assert_eq!(
            (pause.runqueue_ns, pause.bottleneck, pause.major_faults),
            (None, None, Some(0))
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_shares_never_exceed_the_pause(
            totals in prop::array::uniform10(0..400u64),
            has_workers: bool,
        ) {
            let pause = explained(bytemuck::cast(totals), ALL, has_workers);
            let shares = [pause.runqueue_ns, pause.throttled_ns, pause.blocked_ns];
            prop_assert!(shares.into_iter().sum::<Option<u64>>().unwrap() <= 100);
        }
    }
}
