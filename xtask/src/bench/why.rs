//! What `--why` adds to a pause of a collector without workers.

use std::iter::zip;

use anyhow::Result;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    target::Target,
    tracer::Tool,
};

const TOOLS: [Tool; 2] = [Tool::Ugc(&[]), Tool::Ugc(&["--why"])];
const PAUSES: usize = 100_000;

pub fn measure(rounds: usize) -> Result<()> {
    let mut python = Target::python("collect.py")?;
    let [plain, why] = interleave(rounds, &TOOLS, |&tool| {
        Ok(Run::of(&mut python, PAUSES, Some(tool))?.seconds * 1e6 / PAUSES as f64)
    })?;
    let added = Samples::of(zip(&why, &plain), |(why, plain)| why - plain);
    let [plain, why] = [plain, why].map(|times| Samples::of(times, f64::from));
    report::heading("Cost of `--why` for each pause", rounds);
    report::table(&["Target", "Plain (µs)", "With `--why` (µs)", "Added (µs)"]);
    report::row("Python", &[plain, why, added].map(|times| times.with_spread(2)));
    Ok(())
}
