//! How fast a recording is summarised, and whether that takes time in proportion to its length, and
//! constant memory. If `UGC_BASELINE` names another build of ugc, the two take turns.

use std::{
    env,
    io::{BufWriter, Write},
    path::Path,
    time::Instant,
};

use anyhow::{Result, ensure};
use tempfile::NamedTempFile;
use xshell::{Shell, cmd};

use super::{
    report,
    samples::{Samples, interleave},
    setup,
};

const LENGTHS: [u64; 2] = [1_000_000, 10_000_000];

pub fn measure(rounds: usize) -> Result<()> {
    let [short, long] = LENGTHS.map(Recording::generate);
    let recordings = [short?, long?];
    ["-S", "--format=html"]
        .iter()
        .try_for_each(|option| measure_with(option, &recordings, rounds))?;
    match env::var_os("UGC_BASELINE") {
        Some(baseline) => compare_with(baseline.as_ref(), &recordings[0], rounds),
        None => Ok(()),
    }
}

fn compare_with(baseline: &Path, recording: &Recording, rounds: usize) -> Result<()> {
    let runs =
        interleave(rounds, &[baseline, &setup::ugc()], |ugc| recording.summarise(ugc, "-S"))?;
    let rates = runs.map(|runs| Samples::of(runs, |run| run.millions_per_second));

    report::heading("`ugc --replay FILE -S`, beside a baseline", rounds);
    report::table(&["Build", "Million records a second"]);
    for (name, rate) in ["Baseline", "This"].iter().zip(&rates) {
        report::row(name, &[rate.with_spread(2)]);
    }
    report::row("Ratio", &[format!("{:.2}", rates[1].median() / rates[0].median())]);
    Ok(())
}

fn measure_with(option: &str, recordings: &[Recording; 2], rounds: usize) -> Result<()> {
    let runs =
        interleave(rounds, recordings, |recording| recording.summarise(&setup::ugc(), option))?;
    let seconds = runs.each_ref().map(|runs| Samples::of(runs, |run| run.seconds));
    let memory = runs.each_ref().map(|runs| Samples::of(runs, |run| run.peak_mib));

    report::heading(&format!("`ugc --replay FILE {option}`"), rounds);
    report::table(&["Records", "Time (s)", "Peak memory (MiB)"]);
    for ((length, seconds), memory) in LENGTHS.iter().zip(&seconds).zip(&memory) {
        report::row(&length.to_string(), &[seconds.with_spread(2), memory.with_spread(1)]);
    }
    let ratio = |[short, long]: [Samples; 2]| format!("{:.2}", long.median() / short.median());
    report::row("Ratio", &[seconds, memory].map(ratio));
    Ok(())
}

struct Recording {
    file: NamedTempFile,
    length: u64,
}

struct Replay {
    seconds: f64,
    millions_per_second: f64,
    peak_mib: f64,
}

impl Recording {
    fn generate(length: u64) -> Result<Self> {
        const PROCESS: &str = r#""pid":7,"comm":"app","language":"node""#;
        const KIND: &str = r#""pause":true,"name":"scavenge","description":"GC scavenge""#;
        // Not in /tmp, which may be too small for gigabytes.
        let file = NamedTempFile::new_in(setup::built("."))?;
        let mut lines = BufWriter::new(file.reopen()?);
        writeln!(lines, r#"{{"type":"start","schema":1}}"#)?;
        writeln!(lines, r#"{{"type":"process",{PROCESS}}}"#)?;
        for n in 0..length {
            // A prime stride scatters the durations from 0.1 to 5 ms.
            let (start, duration) = (n * 10_000_000, 100_000 + n * 104_729 % 4_900_000);
            writeln!(
                lines,
                r#"{{"type":"gc",{PROCESS},"tid":7,"start_ns":{start},"duration_ns":{duration},{KIND}}}"#
            )?;
        }
        lines.flush()?;
        Ok(Self { file, length })
    }

    fn summarise(&self, ugc: &Path, option: &str) -> Result<Replay> {
        let (shell, file) = (Shell::new()?, self.file.path());
        let began = Instant::now();
        let output =
            cmd!(shell, "/usr/bin/time --format %M {ugc} --replay {file} {option}").output()?;
        let seconds = began.elapsed().as_secs_f64();

        let summary = String::from_utf8(output.stdout)?;
        let counts_all = summary.split([' ', ':', ',']).any(|word| word == self.length.to_string());
        ensure!(counts_all, "the summary does not count {} pauses:\n{summary}", self.length);
        let peak_kib: f64 = String::from_utf8(output.stderr)?.trim().parse()?;
        let millions_per_second = self.length as f64 / 1e6 / seconds;
        Ok(Replay { seconds, millions_per_second, peak_mib: peak_kib / 1024.0 })
    }
}
