//! What a tracer adds to the shortest collection there is, repeated as fast as Python can.

use std::iter::zip;

use anyhow::Result;

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    target::Target,
    tracer::Tool,
};

const COLLECTIONS: usize = 200_000;
/// A name, a tool, and the rows that it should print.
const VARIANTS: [(&str, Option<Tool>, usize); 6] = [
    ("none", None, 0),
    ("empty probes", Some(Tool::Bpftrace("empty.bt")), 0),
    ("only the time, sent to nobody", Some(Tool::BccScript("floor.py")), 0),
    ("ugc", Some(Tool::Ugc(&[])), COLLECTIONS),
    ("BCC", Some(Tool::Bcc("python")), COLLECTIONS),
    ("bpftrace", Some(Tool::Bpftrace("rows.bt")), COLLECTIONS),
];
const EMPTY_PROBES: usize = 1;
const UGC: usize = 3;

pub fn measure(rounds: usize) -> Result<()> {
    let runs = interleave(rounds, &VARIANTS, |&(_, tool, _)| {
        // A new one each time: BCC raises semaphores by writing to the target, and may leave them.
        Run::of(&mut Target::python("collect.py")?, COLLECTIONS, tool)
    })?;
    let times = (runs.each_ref())
        .map(|runs| Samples::of(runs, |run| run.seconds * 1e6 / COLLECTIONS as f64));
    let lost = |runs: &[Run], expected: usize| -> usize {
        runs.iter().map(|run| expected.abs_diff(run.rows)).sum()
    };
    // Within a round, because the machine's speed wanders.
    let ratios = runs.each_ref().map(|own| {
        Samples::of(zip(own, &runs[EMPTY_PROBES]), |(run, empty)| run.seconds / empty.seconds)
    });

    report::heading(&format!("Cost of {COLLECTIONS} `gc.collect(0)` in a row"), rounds);
    report::table(&["Tracer", "Time for each (µs)", "÷ empty probes", "Rows lost, all rounds"]);
    for (n, (name, _, expected)) in VARIANTS.into_iter().enumerate() {
        let lost = lost(&runs[n], expected).to_string();
        report::row(name, &[times[n].with_spread(2), ratios[n].with_spread(2), lost]);
    }
    report::goals(&[
        ("Time ÷ empty probes'", ratios[UGC].median(), 1.2),
        ("Rows lost", lost(&runs[UGC], COLLECTIONS) as f64, 0.0),
    ]);
    Ok(())
}
