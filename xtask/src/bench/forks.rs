//! What a large pool, and one that churns, cost ugc and the machine's other programs. For each probe
//! that it sets or removes, the kernel takes a lock that `fork` needs.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    libc,
    sys::wait::waitpid,
    unistd::{ForkResult, fork},
};

use super::{report, samples::Samples, setup, target::Target, tracer::Tracer};

/// Each pool's name, size, how its workers start, and how many of them are replaced each second.
const POOLS: [(&str, &str, &str, usize); 3] = [
    ("2,000", "2000", "exec", 0),
    ("600, and 40 new ones a second", "600", "exec", 40),
    ("The same, forked by a traced master", "600", "fork", 40),
];
/// Twice as long as it takes to replace every worker.
const TRACE_TIME: Duration = Duration::from_secs(30);
/// A program that forks nonstop would hide its few long waits among many short ones.
const BETWEEN_FORKS: Duration = Duration::from_millis(5);

struct Round {
    start_s: f64,
    cpu_percent: f64,
    descriptors: f64,
    exit_s: f64,
    /// From ugc's start to its exit.
    longest_fork_ms: f64,
}

pub fn measure(rounds: usize) -> Result<()> {
    report::heading("Pools of Pythons, and the forks of an untraced process", rounds);
    report::table(&[
        "Pool",
        "Start (s)",
        "CPU (%)",
        "Descriptors at the end",
        "Ctrl-C to exit (s)",
        "Longest fork (ms)",
    ]);
    let mut all = Vec::new();
    for (name, size, how, rate) in POOLS {
        let taken = (0..rounds).map(|_| round(size, how, rate)).collect::<Result<Vec<_>>>()?;
        let of =
            |figure: fn(&Round) -> f64, digits| Samples::of(&taken, figure).with_spread(digits);
        report::row(
            name,
            &[
                of(|it| it.start_s, 1),
                of(|it| it.cpu_percent, 1),
                of(|it| it.descriptors, 0),
                of(|it| it.exit_s, 1),
                of(|it| it.longest_fork_ms, 0),
            ],
        );
        all.extend(taken);
    }
    let worst = |figure: fn(&Round) -> f64| all.iter().map(figure).fold(0.0, f64::max);
    report::goals(&[
        ("CPU, at worst (% of a core)", worst(|it| it.cpu_percent), 5.0),
        ("Ctrl-C to exit, at worst (s)", worst(|it| it.exit_s), 10.0),
        ("Longest fork (ms)", worst(|it| it.longest_fork_ms), 50.0),
    ]);
    Ok(())
}

fn round(size: &str, how: &str, rate: usize) -> Result<Round> {
    let mut python = Command::new("/usr/bin/python3");
    let mut pool = Target::start(python.arg(setup::source("pool.py")).args([size, how]))?;
    let (round, longest_fork) = while_forking(|| {
        let mut ugc = Tracer::of_namespace(&setup::ugc())?;
        pool.work(rate)?;
        let cpu_percent = ugc.idle_percent(TRACE_TIME)?;
        let (start_s, descriptors) = (ugc.time_to_live.as_secs_f64(), ugc.descriptors()? as f64);
        let exit_s = ugc.interrupt()?.as_secs_f64();
        Ok(Round { start_s, cpu_percent, descriptors, exit_s, longest_fork_ms: 0.0 })
    })?;
    pool.finish()?;
    Ok(Round { longest_fork_ms: longest_fork.as_secs_f64() * 1e3, ..round })
}

/// Returns what `work` does, and the longest time that a fork took meanwhile.
fn while_forking<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let forker = scope.spawn(|| -> Result<Duration> {
            let mut longest = Duration::ZERO;
            while !is_over.load(Relaxed) {
                longest = longest.max(time_of_fork()?);
                thread::sleep(BETWEEN_FORKS);
            }
            Ok(longest)
        });
        let result = work();
        is_over.store(true, Relaxed);
        Ok((result?, forker.join().expect("it does not panic")?))
    })
}

fn time_of_fork() -> Result<Duration> {
    let began = Instant::now();
    // SAFETY: the child does nothing but exit.
    match unsafe { fork() }? {
        // SAFETY: this runs no handler of the parent's.
        ForkResult::Child => unsafe { libc::_exit(0) },
        ForkResult::Parent { child } => {
            let time = began.elapsed();
            waitpid(child, None)?;
            Ok(time)
        }
    }
}
