//! Runs the steps of a long task, some of them side by side, and lists those that failed.

use std::{
    env,
    fs::{self, File},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use crate::host;

/// A name, and what it does. Each step installs and builds what it needs, so it can run alone.
pub type Step = (&'static str, fn(&Shell) -> Result<()>);
/// Steps that run one after another.
pub type Sequence = &'static [Step];

pub struct Schedule {
    /// The task's name on the command line.
    pub task: &'static str,
    /// One stage follows another. The sequences of a stage run side by side.
    pub stages: &'static [&'static [Sequence]],
    /// This runs beside all stages, and takes only the CPU time that they leave.
    pub background: Sequence,
}

#[derive(clap::Args)]
pub struct Options {
    /// Run only these steps
    steps: Vec<String>,
    /// Run the steps in this process
    #[arg(long, hide = true)]
    inline: bool,
}

#[derive(Clone, Copy)]
enum Priority {
    Normal,
    Idle,
}

struct Outcome {
    step: &'static str,
    time: Duration,
    /// The lines of its output that say what failed, if the step did.
    failures: Option<Vec<String>>,
}

impl Schedule {
    pub fn run(&self, shell: &Shell, options: &Options) -> Result<()> {
        let chosen = self.choose(&options.steps)?;
        if options.inline {
            return chosen.iter().try_for_each(|(_, run)| run(shell));
        }
        let run_sequence = |sequence: Sequence, priority| -> Vec<Result<Outcome>> {
            let names = sequence.iter().map(|(name, _)| *name);
            let names = names.filter(|name| chosen.iter().any(|(it, _)| it == name));
            names.map(|name| self.run_step(name, priority)).collect()
        };
        let start = Instant::now();
        let outcomes = thread::scope(|scope| {
            let spawn = |sequence, priority| scope.spawn(move || run_sequence(sequence, priority));
            let background = spawn(self.background, Priority::Idle);
            let mut outcomes = Vec::new();
            for stage in self.stages {
                let running = Vec::from_iter(stage.iter().map(|it| spawn(it, Priority::Normal)));
                outcomes.extend(running.into_iter().flat_map(|it| it.join().unwrap()));
            }
            outcomes.into_iter().chain(background.join().unwrap()).collect::<Result<Vec<_>>>()
        })?;
        println!("\n{} took {} s", self.task, start.elapsed().as_secs());
        self.report(&outcomes)
    }

    /// The steps called `names`, or all if there are no names.
    fn choose(&self, names: &[String]) -> Result<Vec<Step>> {
        let all = [&self.stages.concat().concat(), self.background].concat();
        if names.is_empty() {
            return Ok(all);
        }
        let known = Vec::from_iter(all.iter().map(|(name, _)| *name)).join(", ");
        let find = |name: &String| {
            let step = all.iter().find(|(it, _)| it == name).copied();
            step.with_context(|| format!("{} has no step {name}: it has {known}", self.task))
        };
        names.iter().map(find).collect()
    }

    /// Each step gets a process of its own, so that its output can be kept apart.
    fn run_step(&self, step: &'static str, priority: Priority) -> Result<Outcome> {
        let folder = host::target_dir().join(self.task);
        fs::create_dir_all(&folder)?;
        let path = folder.join(format!("{step}.log"));
        let log = File::create(&path)?;
        println!("=== {step} has started, and writes to {}", path.display());

        let policy = match priority {
            Priority::Normal => "--other",
            Priority::Idle => "--idle",
        };
        let mut process = Command::new("chrt");
        process.args([policy, "0"]).arg(env::current_exe()?).args([self.task, "--inline", step]);
        process.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let start = Instant::now();
        let status = process.status().context("cannot run chrt: install util-linux")?;

        let output = String::from_utf8_lossy(&fs::read(path)?).into_owned();
        println!("=== {step} has ended with {status}\n{output}");
        let failures = (!status.success()).then(|| failures_in(&output));
        Ok(Outcome { step, time: start.elapsed(), failures })
    }

    fn report(&self, outcomes: &[Outcome]) -> Result<()> {
        let mut failed = Vec::new();
        for Outcome { step, time, failures } in outcomes {
            let verdict = if failures.is_some() { "FAILED" } else { "ok" };
            println!("{step:<18}{:>5} s  {verdict}", time.as_secs());
            if let Some(lines) = failures {
                lines.iter().for_each(|line| println!("    {line}"));
                failed.push(*step);
            }
        }
        let again = format!("cargo xtask {} {}", self.task, failed.join(" "));
        ensure!(failed.is_empty(), "to run the failed steps again: {again}");
        Ok(())
    }
}

/// The failed tests in nextest's summary, those of a guest, and the step's own error.
fn failures_in(output: &str) -> Vec<String> {
    let end = output.rsplit_once(" Summary [").map_or(output, |(_, summary)| summary);
    let marks = ["FAIL [", "TIMEOUT [", "... FAILED", "xtask: "];
    let lines = end.lines().filter(|line| marks.iter().any(|mark| line.contains(mark)));
    lines.map(|line| line.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_is_listed_once() {
        let nextest = "  FAIL [1s] live a\npanicked\n  Summary [2s] 1 failed\n  FAIL [1s] live a\n";
        assert_eq!(failures_in(nextest), ["FAIL [1s] live a"]);
        let guest = "  pid ... ok\n  killed ... FAILED: no row\nxtask: 1 failed\n";
        assert_eq!(failures_in(guest), ["killed ... FAILED: no row", "xtask: 1 failed"]);
    }
}
