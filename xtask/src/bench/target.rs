//! A program to trace. For each number on its stdin it does that much work, and answers with a
//! line. It ends when its stdin closes, so it cannot outlive the benchmark.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::setup;
use crate::cache;

pub struct Target {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Target {
    /// Returns once the program answers.
    pub fn start(command: &mut Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("cannot start {command:?}"))?;
        let answers = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let mut target = Self { child, answers };
        target.work(0)?;
        Ok(target)
    }

    pub fn script(interpreter: &str, name: &str) -> Result<Self> {
        Self::start(Command::new(interpreter).arg(setup::source(name)))
    }

    /// Debian's build, because the peers need its USDT probes.
    pub fn python(name: &str) -> Result<Self> {
        Self::script("/usr/bin/python3", name)
    }

    pub fn java(arguments: &[&str]) -> Result<Self> {
        Self::jvm("/usr/bin/java".as_ref(), arguments)
    }

    pub fn java_without_usdt(release: u32, arguments: &[&str]) -> Result<Self> {
        Self::jvm(&cache::builds_dir()?.join(format!("java-{release}/bin/java")), arguments)
    }

    fn jvm(java: &Path, arguments: &[&str]) -> Result<Self> {
        Self::start(Command::new(java).arg("-cp").arg(setup::built("classes")).args(arguments))
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    /// Has it start on some work, without waiting for the answer.
    pub fn order(&mut self, amount: usize) -> Result<()> {
        let requests = self.child.stdin.as_mut().expect("stdin is piped");
        Ok(requests.write_all(format!("{amount}\n").as_bytes())?)
    }

    pub fn work(&mut self, amount: usize) -> Result<Duration> {
        let began = Instant::now();
        self.order(amount)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        ensure!(answer == "done\n", "the target answered {answer:?}");
        Ok(began.elapsed())
    }

    /// Closes its stdin, and lets it clean up.
    pub fn finish(mut self) -> Result<()> {
        ensure!(self.child.wait()?.success(), "the target has failed");
        Ok(())
    }

    /// Warms the program up, and returns the amount of work that then takes about `duration`.
    pub fn calibrate(&mut self, duration: Duration) -> Result<usize> {
        let mut amount = 1;
        // Twice, because compilation or a busy machine can make one small amount look large.
        while self.work(amount)? < duration / 2 || self.work(amount)? < duration / 2 {
            amount *= 2;
        }
        let speed = amount as f64 / self.work(amount)?.as_secs_f64();
        Ok((speed * duration.as_secs_f64()).ceil() as usize)
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
