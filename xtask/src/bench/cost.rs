//! What a tracer adds to the shortest collection there is, repeated as fast as Python can.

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
const VARIANTS: [(&str, Option<Tool>, usize); 5] = [
    ("none", None, 0),
    ("empty probes", Some(Tool::Bpftrace("empty.bt")), 0),
    ("BCC", Some(Tool::Bcc("python")), COLLECTIONS),
    ("bpftrace", Some(Tool::Bpftrace("rows.bt")), COLLECTIONS),
    ("ugc", Some(Tool::Ugc(&[])), COLLECTIONS),
];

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
    let [_, empty, .., ugc] = times.each_ref().map(Samples::median);

    report::heading(&format!("Cost of {COLLECTIONS} `gc.collect(0)` in a row"), rounds);
    report::table(&["Tracer", "Time for each (µs)", "÷ empty probes", "Rows lost, all rounds"]);
    for (((name, _, expected), time), runs) in VARIANTS.into_iter().zip(&times).zip(&runs) {
        let ratio = format!("{:.2}", time.median() / empty);
        report::row(name, &[time.with_spread(2), ratio, lost(runs, expected).to_string()]);
    }
    let [.., ugc_runs] = &runs;
    report::goals(&[
        ("Time ÷ empty probes'", ugc / empty, 1.15),
        ("Rows lost", lost(ugc_runs, COLLECTIONS) as f64, 0.0),
    ]);
    Ok(())
}
