//! What a plain trace adds to a context switch of its target.

use std::iter::zip;

use anyhow::Result;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    target::Target,
    tracer::Tool,
};

const SWITCHES: usize = 40_000;

pub fn measure(rounds: usize) -> Result<()> {
    report::heading("Context switches", rounds);
    report::table(&["Switches", "Alone (µs each)", "Under ugc (µs each)", "Added (µs)"]);
    let mut target = Target::python("switch.py")?;
    let [alone, traced] = interleave(rounds, &[None, Some(Tool::Ugc(&[]))], |&tool| {
        Ok(Run::of(&mut target, SWITCHES, tool)?.seconds * 1e6 / SWITCHES as f64)
    })?;
    let added = Samples::of(zip(&traced, &alone), |(traced, alone)| traced - alone);
    let [alone, traced] = [alone, traced].map(|times| Samples::of(times, f64::from));
    report::row(&SWITCHES.to_string(), &[alone, traced, added].map(|times| times.with_spread(2)));
    Ok(())
}
