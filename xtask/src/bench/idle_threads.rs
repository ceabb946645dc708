//! What a summary's CPU times cost a program beside idle threads, which ugc must not read.

use std::{process::Command, time::Duration};

use anyhow::Result;

use super::{
    report,
    samples::Samples,
    setup,
    slowdown::{BRACKETS, Twins, percent},
    target::Target,
    tracer::Tool,
};

const IDLE_THREADS: [&str; 2] = ["0", "5000"];
const PYTHON_GOAL_PERCENT: f64 = 5.0;
const JVM_GOAL_MICROSECONDS: f64 = 30.0;

pub fn measure(rounds: usize) -> Result<()> {
    report::heading_with("Cost of `-S` beside idle threads", rounds, BRACKETS);
    report::table(&["Target", "Idle threads", "Cost", "Goal", "Met"]);
    let row = |name, threads: &str, cost: Samples, goal: f64| {
        let is_met = cost.is_below(goal).map_or("unclear".to_owned(), report::yes_or_no);
        report::row(name, &[threads.into(), cost.with_confidence(1), goal.to_string(), is_met]);
    };
    for threads in IDLE_THREADS {
        row("Python's slowdown (%)", threads, python(threads, rounds)?, PYTHON_GOAL_PERCENT);
    }
    for threads in IDLE_THREADS {
        row("Added to a pause of G1 (µs)", threads, jvm(threads, rounds)?, JVM_GOAL_MICROSECONDS);
    }
    Ok(())
}

fn python(threads: &str, rounds: usize) -> Result<Samples> {
    let script = setup::source("allocate.py");
    let start = || Target::start(Command::new("/usr/bin/python3").arg(&script).arg(threads));
    let mut twins = Twins::start(start)?;
    let mut race = |traced| {
        let mut tracer = Tool::Ugc(&["-S"]).attach(&twins.targets[traced])?;
        let race = twins.race(traced);
        tracer.interrupt().and(race)
    };
    let rounds = (0..rounds).map(|_| Ok([race(0)?, race(1)?])).collect::<Result<Vec<_>>>()?;
    Ok(Samples::of(rounds, percent))
}

/// A pause over 5,000 stacks takes milliseconds, and varies by far more than the goal. So this is
/// the time of all the samples in a stop, by the kernel program's own clock.
fn jvm(threads: &str, rounds: usize) -> Result<Samples> {
    let workers = ["-XX:+UseG1GC", "-XX:ParallelGCThreads=8", "-XX:-UseDynamicNumberOfGCThreads"];
    let mut jvm = Target::java(&[&workers[..], &["-Xmx64m", "Collect", threads]].concat())?;
    let pauses = jvm.calibrate(Duration::from_millis(700))?;
    let mut sample = || {
        let mut tracer = Tool::Ugc(&["-S", "-v"]).attach(&jvm)?;
        jvm.work(pauses)?;
        tracer.interrupt()?;
        tracer.logged_time("all samples took")
    };
    let rounds = (0..rounds).map(|_| sample()).collect::<Result<Vec<_>>>()?;
    Ok(Samples::of(rounds, |time| time.as_secs_f64() * 1e6 / pauses as f64))
}
