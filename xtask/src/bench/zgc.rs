//! What ugc adds to the shortest pauses that any JVM has, by the JVM's own log.

use std::{fs, iter::zip};

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    target::Target,
    tracer::Tool,
};

const CYCLES: usize = 30;
const VARIANTS: [(&str, Option<Tool>); 3] =
    [("none", None), ("ugc", Some(Tool::Ugc(&[]))), ("ugc, all facts", Some(Tool::ALL_FACTS))];

pub fn measure(rounds: usize) -> Result<()> {
    let log = NamedTempFile::new()?;
    let logging = format!("-Xlog:gc+phases:file={}::filecount=0", log.path().display());
    let mut jvm = Target::java_without_usdt(25, &["-XX:+UseZGC", &logging, "Collect", "0"])?;
    let mut known = 0;
    let medians = interleave(rounds, &VARIANTS, |&(_, tool)| {
        Run::of(&mut jvm, CYCLES, tool)?;
        let pauses = pauses_in(&fs::read_to_string(&log)?).split_off(known);
        known += pauses.len();
        ensure!(pauses.len() >= CYCLES, "the JVM logged only {} pauses", pauses.len());
        Ok(Samples::of(pauses, f64::from).median())
    })?;

    report::heading("ZGC's median pause in the log of Java 25", rounds);
    report::table(&["Tracer", "Pause (µs)", "Added (µs)"]);
    let added = medians
        .each_ref()
        .map(|own| Samples::of(zip(own, &medians[0]), |(traced, alone)| traced - alone));
    for (n, (name, _)) in VARIANTS.into_iter().enumerate() {
        let pause = Samples::of(&medians[n], |&median| median);
        report::row(name, &[pause.with_spread(0), added[n].with_spread(0)]);
    }
    report::goals(&[("Added with all facts (µs)", added[2].median(), 30.0)]);
    Ok(())
}

/// The microseconds of each line such as `GC(0) Y: Pause Mark End 0.016ms`.
fn pauses_in(log: &str) -> Vec<f64> {
    let milliseconds = |line: &str| line.strip_suffix("ms")?.rsplit(' ').next()?.parse().ok();
    let pauses = log.lines().filter(|line| line.contains(" Pause ")).filter_map(milliseconds);
    pauses.map(|milliseconds: f64| milliseconds * 1e3).collect()
}
