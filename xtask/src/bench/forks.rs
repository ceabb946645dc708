//! What it costs the machine's other programs when ugc attaches to hundreds of processes, and when
//! it lets them go. For each probe the kernel takes a lock that `fork` needs.

use std::{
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

use super::{report, samples::Samples, scale, setup, tracer::Tracer};

const CROWD: usize = 600;
const QUIET_TIME: Duration = Duration::from_secs(1);

/// Times are seconds.
struct Round {
    start: f64,
    last_row: f64,
    exit: f64,
    /// The mean time of a fork meanwhile, over that before ugc started.
    fork_at_start: f64,
    fork_at_exit: f64,
}

pub fn measure(rounds: usize) -> Result<()> {
    let _pythons = scale::start_pythons(CROWD)?;
    let taken = (0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    let of = |figure: fn(&Round) -> f64| Samples::of(&taken, figure);
    let (last_row, fork_at_exit) = (of(|it| it.last_row), of(|it| it.fork_at_exit));

    report::heading(&format!("{CROWD} Pythons, and the forks of an untraced process"), rounds);
    report::table(&["Figure", "Measured"]);
    for (name, samples) in [
        ("Start to probes live (s)", &of(|it| it.start)),
        ("A fork meanwhile ÷ one before", &of(|it| it.fork_at_start)),
        ("Ctrl-C to the last row (s)", &last_row),
        ("Ctrl-C to exit (s)", &of(|it| it.exit)),
        ("A fork meanwhile ÷ one before", &fork_at_exit),
    ] {
        report::row(name, &[samples.with_spread(2)]);
    }
    report::goals(&[
        ("Ctrl-C to the last row (s)", last_row.median(), 1.0),
        ("A fork during the exit ÷ one before", fork_at_exit.median(), 2.0),
    ]);
    Ok(())
}

fn round() -> Result<Round> {
    let rest = || {
        thread::sleep(QUIET_TIME);
        Ok(())
    };
    let ((), usual) = while_forking(rest)?;
    let (mut ugc, at_start) = while_forking(|| Tracer::of_namespace(&setup::ugc()))?;
    ugc.wait_until(|ugc| Ok(ugc.records("process")? == CROWD))?;
    let ((last_row, exit), at_exit) = while_forking(|| {
        let began = ugc.send_interrupt()?;
        ugc.wait_until(|ugc| Ok(ugc.records("exit")? == CROWD))?;
        let last_row = began.elapsed();
        ugc.wait_for_exit()?;
        Ok((last_row, began.elapsed()))
    })?;
    Ok(Round {
        start: ugc.time_to_live.as_secs_f64(),
        last_row: last_row.as_secs_f64(),
        exit: exit.as_secs_f64(),
        fork_at_start: at_start / usual,
        fork_at_exit: at_exit / usual,
    })
}

/// Returns what `work` does, and the mean time that a fork took meanwhile.
fn while_forking<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let forker = scope.spawn(|| -> Result<f64> {
            let (began, mut forks) = (Instant::now(), 0);
            while forks == 0 || !is_over.load(Relaxed) {
                fork_and_reap()?;
                forks += 1;
            }
            Ok(began.elapsed().as_secs_f64() / f64::from(forks))
        });
        let result = work();
        is_over.store(true, Relaxed);
        Ok((result?, forker.join().expect("it does not panic")?))
    })
}

fn fork_and_reap() -> Result<()> {
    // SAFETY: the child does nothing but exit.
    match unsafe { fork() }? {
        // SAFETY: this runs no handler of the parent's.
        ForkResult::Child => unsafe { libc::_exit(0) },
        ForkResult::Parent { child } => _ = waitpid(child, None)?,
    }
    Ok(())
}
