//! An hour of a daemon with a small history, beside a flood and processes that come and go. It runs
//! in a PID namespace that holds only what this measure starts.

use std::{
    collections::VecDeque,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use super::{report, setup, target::Target, tracer::Tracer};

const LENGTH: Duration = Duration::from_secs(3600);
const READINGS: u32 = 6;
const STEP: Duration = Duration::from_millis(500);
/// So small that every grade fills, and the churning service loses its past.
const SIZE_KIB: u64 = 1024;
const SERVICES: usize = 20;
/// The collections in each step.
const FLOOD: usize = 2000;
/// How many of the processes that come and go are there at once. Each step replaces the oldest.
const VISITORS: usize = 6;

pub fn measure() -> Result<()> {
    let (shell, scratch) = (Shell::new()?, TempDir::new()?);
    let (history, python) = (scratch.path().join("history"), scratch.path().join("python3"));
    // A copy, so that an hour of probes concerns no other Python of this machine.
    shell.copy_file("/usr/bin/python3", &python)?;
    let start = |service: &str| {
        Target::start(
            Command::new(&python)
                .arg(setup::source("collect.py"))
                .env("OTEL_SERVICE_NAME", service),
        )
    };
    let mut steady =
        Result::<Vec<_>>::from_iter((0..SERVICES).map(|n| start(&format!("steady-{n}"))))?;
    let mut flood = start("flood")?;
    let options = format!("-M 100 --listen 0 --by service --history-size {SIZE_KIB}K --history");
    let mut ugc = Tracer::of_namespace_with(
        Command::new(setup::ugc()).args(options.split(' ')).arg(&history),
    )?;

    report::heading_of_one_run(&format!("An hour with a history of {SIZE_KIB} KiB"));
    report::table(&["Minute", "Memory (MiB)", "Descriptors", "History at most (KiB)"]);
    let (began, mut visitors) = (Instant::now(), VecDeque::new());
    let (mut steps, mut largest_kib, mut memory) = (0, 0, Vec::new());
    for reading in 1..=READINGS {
        while began.elapsed() < LENGTH / READINGS * reading {
            visitors.push_back(start("visitor")?);
            visitors.drain(..visitors.len().saturating_sub(VISITORS));
            steady.iter_mut().chain(&mut visitors).try_for_each(|it| it.work(2).map(drop))?;
            flood.work(FLOOD)?;
            largest_kib = largest_kib.max(disk_kib(&shell, &history)?);
            steps += 1;
            thread::sleep((STEP * steps).saturating_sub(began.elapsed()));
        }
        memory.push(ugc.resident_mib()?);
        let cells = [
            format!("{:.1}", ugc.resident_mib()?),
            ugc.descriptors()?.to_string(),
            largest_kib.to_string(),
        ];
        report::row(&(began.elapsed().as_secs() / 60).to_string(), &cells);
    }
    println!(
        "\nPeak memory: {:.1} MiB. CPU: {:.2}% of a core.",
        ugc.peak_mib()?,
        ugc.cpu_time()?.div_duration_f64(LENGTH) * 100.0
    );
    ugc.interrupt()?;
    print!("{}", ugc.complaints());

    let missing = |service, made: usize| -> Result<f64> {
        Ok((made as f64 * f64::from(steps) - pauses_of(&shell, &history, service)?).abs())
    };
    report::goals(&[
        ("History ÷ its size", largest_kib as f64 / SIZE_KIB as f64, 1.0),
        (
            "Memory at the end ÷ that at half time",
            memory[memory.len() - 1] / memory[memory.len() / 2 - 1],
            1.1,
        ),
        ("Collections of the steady services that it lacks", missing("steady", 2 * SERVICES)?, 0.0),
        ("Collections of the flood that it lacks", missing("flood", FLOOD)?, 0.0),
    ]);
    Ok(())
}

/// A file may go while it is counted.
fn disk_kib(shell: &Shell, folder: &Path) -> Result<u64> {
    let usage = cmd!(shell, "du -sk {folder}").ignore_status().ignore_stderr().read()?;
    Ok(usage.split('\t').next().context("du said nothing")?.parse()?)
}

fn pauses_of(shell: &Shell, history: &Path, service: &str) -> Result<f64> {
    let ugc = setup::ugc();
    let records =
        cmd!(shell, "{ugc} --replay {history} -S --by service --format json --match {service}")
            .read()?;
    let count = |line| serde_json::from_str::<Value>(line).ok()?["all_pauses"]["count"].as_f64();
    Ok(records.lines().filter_map(count).sum())
}
