//! What ugc adds to a program that does nothing but read the size of its own heap, as a library of
//! metrics does.

use std::{iter::zip, process::Command, time::Duration};

use anyhow::Result;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    setup,
    target::Target,
    tracer::Tool,
};

const RUN_TIME: Duration = Duration::from_millis(400);

pub fn measure(rounds: usize) -> Result<()> {
    report::heading("A program that monitors its own heap", rounds);
    report::table(&["Loop", "Alone (µs)", "With all facts (µs)", "Ratio"]);
    let script = setup::source("monitor.node.cjs");
    let node = Target::start(Command::new("node").arg("--expose-gc").arg(script))?;
    let ratios = [
        compare("`getUsage` of all pools, Java", Target::java(&["Monitor"])?, rounds)?,
        compare("The same without USDT", Target::java_without_usdt(17, &["Monitor"])?, rounds)?,
        compare("`v8.getHeapStatistics`", node, rounds)?,
    ];
    report::goals(&[("Highest ratio", ratios.into_iter().fold(0.0, f64::max), 1.5)]);
    Ok(())
}

fn compare(name: &str, mut target: Target, rounds: usize) -> Result<f64> {
    let calls = target.calibrate(RUN_TIME)?;
    let [alone, traced] = interleave(rounds, &[None, Some(Tool::ALL_FACTS)], |&tool| {
        Ok(Run::of(&mut target, calls, tool)?.seconds * 1e6 / calls as f64)
    })?;
    let ratio = Samples::of(zip(&traced, &alone), |(traced, alone)| traced / alone);
    let [alone, traced] = [alone, traced].map(|times| Samples::of(times, f64::from));
    report::row(name, &[&alone, &traced, &ratio].map(|samples| samples.with_spread(2)));
    Ok(ratio.median())
}
