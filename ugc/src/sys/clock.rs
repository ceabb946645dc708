//! The clocks that ugc reads.

use std::{fs, sync::LazyLock, time::Duration};

use nix::time::ClockId;

/// How far a time namespace has moved ugc's monotonic clock from the kernel's.
static MONOTONIC_OFFSET: LazyLock<u64> = LazyLock::new(|| {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let parts = line.split_whitespace().filter_map(|part| part.parse::<i64>().ok());
    parts.zip([1_000_000_000, 1]).map(|(part, unit)| part.wrapping_mul(unit)).sum::<i64>() as u64
});

/// The kernel's monotonic clock, which stamps hits, in nanoseconds.
pub fn now() -> u64 {
    let time = ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
    (Duration::from(time).as_nanos() as u64).wrapping_sub(*MONOTONIC_OFFSET)
}

/// The CPU time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}
