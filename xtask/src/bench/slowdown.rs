//! What ugc adds to a program that does nothing but allocate, in each runtime.
//!
//! A machine's speed wanders by far more than that from one second to the next. So two copies of
//! the program take short turns, one of them traced, and both meet the same machine. Then the other
//! is traced, which cancels whatever makes one copy the faster.

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};

use super::{
    bare_probes::BareProbes,
    report,
    samples::{Samples, interleave},
    setup,
    target::Target,
    tracer::Tool,
};
use crate::{cache, dotnet};

const TURN_TIME: Duration = Duration::from_millis(2);
const TURNS: usize = 100;
const WARM_UP: Duration = Duration::from_millis(400);
const GOAL_PERCENT: f64 = 1.0;
pub const BRACKETS: &str = "their 95% confidence interval";

type Start = fn() -> Result<Target>;

const RUNTIMES: [(&str, Start); 15] = [
    ("Java", || Target::java(&["-Xmx64m", "Allocate"])),
    ("Java without USDT", || Target::java_without_usdt(17, &["-Xmx64m", "Allocate"])),
    ("Python", || Target::python("allocate.py")),
    ("Ruby", || Target::script("ruby", "allocate.rb")),
    ("Node", || Target::script("node", "allocate.node.cjs")),
    ("PHP", || Target::script("php", "allocate.php")),
    ("Racket", || Target::script("racket", "allocate.rkt")),
    ("gjs", || Target::script("gjs", "allocate.gjs.js")),
    ("Go", || Target::start(&mut Command::new(setup::built("allocate")))),
    (".NET", || {
        let mut dotnet = from_matrix("dotnet-10/lib/dotnet/dotnet")?;
        dotnet.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
        Target::start(dotnet.arg(dotnet::program("Allocate")?))
    }),
    ("Deno", || {
        let mut deno = from_matrix("deno-2.9/deno")?;
        deno.env("DENO_NO_UPDATE_CHECK", "1").args(["run", "--allow-read"]);
        Target::start(deno.arg(setup::source("allocate.node.cjs")))
    }),
    ("Bun", || {
        let mut bun = from_matrix("bun-1.5/bin/bun")?;
        Target::start(bun.env("DO_NOT_TRACK", "1").arg(setup::source("allocate.node.cjs")))
    }),
    ("GHC", || Target::start(&mut Command::new(setup::built("haskell/allocate")))),
    ("Guile", || Target::script("guile-3.0", "allocate.scm")),
    ("PyPy", || Target::script("pypy3", "allocate.py")),
];

fn from_matrix(program: &str) -> Result<Command> {
    Ok(Command::new(cache::builds_dir()?.join(program)))
}

pub fn measure(rounds: usize, chosen: &[String]) -> Result<()> {
    report::heading_with("Slowdown of an allocation-heavy program", rounds, BRACKETS);
    let goal = format!("Plain under {GOAL_PERCENT}%");
    report::table(&[
        "Runtime",
        "Pauses a second",
        "Plain (%)",
        "JSON (%)",
        "JSON less plain",
        &goal,
    ]);
    print_rows(chosen, |mut twins| {
        let tools = [Tool::Ugc(&[]), Tool::ALL_FACTS];
        let [plain, facts] =
            interleave(rounds, &tools, |&tool| Ok([twins.trace(0, tool)?, twins.trace(1, tool)?]))?;
        let pauses = Samples::of(facts.as_flattened(), |(race, rows)| *rows as f64 / race.seconds);
        let [plain, facts] = [plain, facts].map(|rounds| {
            Vec::from_iter(rounds.into_iter().map(|[(one, _), (other, _)]| percent([one, other])))
        });
        let added = Samples::of(facts.iter().zip(&plain), |(facts, plain)| facts - plain);
        let [plain, facts] = [plain, facts].map(|rounds| Samples::of(rounds, |percent| percent));
        Ok(vec![
            format!("{:.0}", pauses.median()),
            plain.with_confidence(1),
            facts.with_confidence(1),
            added.with_confidence(1),
            plain.is_below(GOAL_PERCENT).map_or("unclear".to_owned(), report::yes_or_no),
        ])
    })
}

pub fn measure_floor(rounds: usize, chosen: &[String]) -> Result<()> {
    report::heading_with("Slowdown by ugc's probes with no program behind them", rounds, BRACKETS);
    report::table(&["Runtime", "Traps alone (%)"]);
    print_rows(chosen, |mut twins| {
        let probes = BareProbes::of(&twins.targets[0])?;
        let mut race = |traced| {
            let _attached = probes.attach(&twins.targets[traced])?;
            twins.race(traced)
        };
        let rounds = (0..rounds).map(|_| Ok([race(0)?, race(1)?])).collect::<Result<Vec<_>>>()?;
        Ok(vec![Samples::of(rounds, percent).with_confidence(1)])
    })
}

/// A row for each of the `chosen` runtimes, or for all if there are none.
fn print_rows(chosen: &[String], cells: impl Fn(Twins) -> Result<Vec<String>>) -> Result<()> {
    let names = RUNTIMES.map(|(name, _)| name);
    ensure!(chosen.iter().all(|name| names.contains(&&**name)), "choose among {names:?}");
    let mut failures = Vec::new();
    for (name, start) in RUNTIMES {
        if !chosen.is_empty() && !chosen.iter().any(|it| it == name) {
            continue;
        }
        match Twins::start(start).and_then(&cells) {
            Ok(cells) => report::row(name, &cells),
            Err(error) => failures.push(format!("{name}: {error:#}")),
        }
    }
    ensure!(failures.is_empty(), "some runtimes were not measured\n{}", failures.join("\n"));
    Ok(())
}

/// The slowdown over a round, in which each twin was traced once.
pub fn percent([one, other]: [Race; 2]) -> f64 {
    ((one.ratio * other.ratio).sqrt() - 1.0) * 100.0
}

/// Two copies of a program, and the work that each does in a turn.
pub struct Twins {
    pub targets: [Target; 2],
    amount: usize,
}

/// How the traced twin fared.
pub struct Race {
    seconds: f64,
    /// Its time over the other's.
    ratio: f64,
}

impl Twins {
    pub fn start(start: impl Fn() -> Result<Target>) -> Result<Self> {
        let warm_up = start()?.calibrate(WARM_UP)?;
        // With the same work behind them, they come to their rare, long collections together.
        let mut targets = [start()?, start()?];
        targets.iter_mut().try_for_each(|target| target.work(2 * warm_up).map(drop))?;
        let amount = (warm_up as f64 * TURN_TIME.div_duration_f64(WARM_UP)) as usize;
        Ok(Self { targets, amount })
    }

    /// Also returns how many rows `tool` printed.
    fn trace(&mut self, traced: usize, tool: Tool) -> Result<(Race, usize)> {
        let tracer = tool.attach(&self.targets[traced])?;
        Ok((self.race(traced)?, tracer.finish()?))
    }

    pub fn race(&mut self, traced: usize) -> Result<Race> {
        let mut seconds = [0.0; 2];
        for twin in [0, 1].repeat(TURNS) {
            seconds[twin] += self.targets[twin].work(self.amount)?.as_secs_f64();
        }
        Ok(Race { seconds: seconds[traced], ratio: seconds[traced] / seconds[1 - traced] })
    }
}
