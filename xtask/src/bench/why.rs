//! What `--why` adds to a pause.

use std::{iter::zip, time::Duration};

use anyhow::Result;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    target::Target,
    tracer::Tool,
};

const TOOLS: [Tool; 2] = [Tool::Ugc(&[]), Tool::Ugc(&["--why"])];

pub fn measure(rounds: usize) -> Result<()> {
    report::heading("Cost of `--why` for each pause", rounds);
    report::table(&["Target", "Plain (µs)", "With `--why` (µs)", "Added (µs)"]);
    compare("Python", Target::python("collect.py")?, 100_000, rounds)?;

    let mut jvm =
        Target::java(&["-XX:+UseG1GC", "-XX:ParallelGCThreads=8", "-Xmx64m", "Collect", "0"])?;
    let pauses = jvm.calibrate(Duration::from_millis(700))?;
    compare("JVM with 8 GC threads", jvm, pauses, rounds)
}

fn compare(name: &str, mut target: Target, pauses: usize, rounds: usize) -> Result<()> {
    let [plain, why] = interleave(rounds, &TOOLS, |&tool| {
        Ok(Run::of(&mut target, pauses, Some(tool))?.seconds * 1e6 / pauses as f64)
    })?;
    let added = Samples::of(zip(&why, &plain), |(why, plain)| why - plain);
    let [plain, why] = [plain, why].map(|times| Samples::of(times, f64::from));
    report::row(name, &[plain, why, added].map(|times| times.with_spread(2)));
    Ok(())
}
