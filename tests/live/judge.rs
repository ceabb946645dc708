//! The judge of durations, on a real trace. Each test here makes it run that test again.

use ugc_tests::{Fields, assert_durations_agree, command, compile, scratch, trace};

/// Judges the four pauses of `usdt.c`, of which the last is the longest, after `falsify`.
fn judge(falsify: impl Fn(usize, u64) -> u64) {
    let dir = scratch();
    let (trace, log) = trace(&mut command!(compile(&dir, "usdt.c", &[])), "");
    let traced = trace.pauses().into_iter().map(|pause| pause.number("duration_ns"));
    let logged = log.stdout.lines().filter_map(|line| line.strip_prefix("gc ")?[2..].parse().ok());
    assert_durations_agree("usdt.c", traced.enumerate().map(|(i, ns)| falsify(i, ns)), logged);
}

/// 0 in the first run, and from 1 in its retrials.
fn run_number() -> usize {
    std::env::var("UGC_TEST_RETRIAL").map_or(0, |number| number.parse().unwrap())
}

#[test]
#[should_panic = "did not agree in most runs"]
fn a_pause_that_is_halved_in_every_other_run_is_refused() {
    judge(|i, ns| if i == 3 && run_number().is_multiple_of(2) { ns / 2 } else { ns });
}

#[test]
fn a_cpu_that_is_lost_in_the_first_run_only_is_forgiven() {
    judge(|i, ns| if i == 0 && run_number() == 0 { ns + 12_000_000 } else { ns });
}
