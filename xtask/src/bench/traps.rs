//! What one hit costs, by whether the kernel emulates the probed instruction or single-steps it.

use std::process::Command;

use anyhow::Result;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    setup,
    target::Target,
    tracer::Tool,
};

const PAIRS: usize = 20_000;
const VARIANTS: [(&str, Tool); 2] = [
    ("`push`, which is emulated", Tool::Ugc(&["--begin", "push_begin", "--end", "push_end"])),
    ("`mov`, which is single-stepped", Tool::Ugc(&["--begin", "mov_begin", "--end", "mov_end"])),
];

pub fn measure(rounds: usize) -> Result<()> {
    let mut target = Target::start(&mut Command::new(setup::built("traps")))?;
    let times = interleave(rounds, &VARIANTS, |&(_, tool)| {
        Ok(Run::of(&mut target, PAIRS, Some(tool))?.seconds * 1e6 / (2 * PAIRS) as f64)
    })?;
    report::heading("One probe", rounds);
    report::table(&["Probed instruction", "Time for each hit (µs)"]);
    for ((name, _), times) in VARIANTS.into_iter().zip(times) {
        report::row(name, &[Samples::of(times, f64::from).with_spread(2)]);
    }
    Ok(())
}
