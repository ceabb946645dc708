//! What ugc adds to a program that does nothing but allocate, in each runtime.

use std::{iter::zip, process::Command, time::Duration};

use anyhow::{Result, ensure};

use super::{
    report,
    run::Run,
    samples::{Samples, interleave},
    setup,
    target::Target,
    tracer::Tool,
};

const RUN_TIME: Duration = Duration::from_millis(400);
const GOAL_PERCENT: f64 = 1.0;

type Start = fn() -> Result<Target>;

const RUNTIMES: [(&str, Start); 8] = [
    ("Java", || Target::java(&["-Xmx64m", "Allocate"])),
    ("Python", || Target::python("allocate.py")),
    ("Ruby", || Target::script("ruby", "allocate.rb")),
    ("Node", || Target::script("node", "allocate.node.js")),
    ("PHP", || Target::script("php", "allocate.php")),
    ("Racket", || Target::script("racket", "allocate.rkt")),
    ("gjs", || Target::script("gjs", "allocate.gjs.js")),
    ("Go", || Target::start(&mut Command::new(setup::built("allocate")))),
];

pub fn measure(rounds: usize) -> Result<()> {
    report::heading("Slowdown of an allocation-heavy program", rounds);
    println!("Noise is the slowdown of a second run without a tracer.");
    let goal = format!("Plain under {GOAL_PERCENT}%");
    report::table(&[
        "Runtime",
        "Pauses a second",
        "Noise (%)",
        "Plain (%)",
        "All facts (%)",
        &goal,
    ]);
    let mut failures = Vec::new();
    for (name, start) in RUNTIMES {
        match cells(start()?, rounds) {
            Ok(cells) => report::row(name, &cells),
            Err(error) => failures.push(format!("{name}: {error:#}")),
        }
    }
    ensure!(failures.is_empty(), "some runtimes were not measured\n{}", failures.join("\n"));
    Ok(())
}

fn cells(mut target: Target, rounds: usize) -> Result<[String; 5]> {
    let amount = target.calibrate(RUN_TIME)?;
    let tools = [None, Some(Tool::Ugc(&[])), None, Some(Tool::Ugc(&["--format", "json"]))];
    let [alone, plain, again, facts] =
        interleave(rounds, &tools, |&tool| Run::of(&mut target, amount, tool))?;
    let pauses = Samples::of(&facts, |run| run.rows as f64 / run.seconds);
    let [noise, plain, facts] = [again, plain, facts].map(|runs| {
        Samples::of(zip(runs, &alone), |(run, alone)| (run.seconds / alone.seconds - 1.0) * 100.0)
    });
    Ok([
        format!("{:.0}", pauses.median()),
        noise.with_spread(1),
        plain.with_spread(1),
        facts.with_spread(1),
        plain.is_below(GOAL_PERCENT).map_or("unclear".to_owned(), report::yes_or_no),
    ])
}
