//! Reads saved JSON Lines, and passes them through the same outputs as a live trace.

mod lines;

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::Path,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};

use self::lines::Lines;
use crate::{
    cli::Config,
    output::{Destination, Report},
    record::Record,
};

const WRITE_BYTES: usize = 64 << 10;

pub(crate) fn run(config: &Config, path: &Path) -> Result<ExitCode> {
    let input = open(path, config.view.output.as_deref())?;
    replay(config, input)
        .with_context(|| format!("cannot replay {}", path.display()))
        .map(|()| ExitCode::SUCCESS)
}

pub fn replay(config: &Config, input: impl Read) -> Result<()> {
    let destination = Destination::open(&config.view)?;
    let mut report = Report::new(config)?;
    let mut lines = Lines::new(input);
    let mut latest = 0;

    let outcome = loop {
        // Rows from a live stream must not wait for the next.
        if (lines.has_caught_up() || report.buffered_bytes() >= WRITE_BYTES)
            && !destination.write(&report.take_output())?
        {
            return Ok(());
        }
        match lines.next_record() {
            Ok(Some(record)) if is_past_the_end(config, &record) || report.is_satisfied() => {
                break Ok(());
            }
            Ok(Some(record)) if is_of_wanted_language(config, &record) => {
                latest = record.known_at().unwrap_or(0).max(latest);
                report.record(&record);
            }
            Ok(Some(_)) => {}
            Ok(None) if !lines.has_had_records() => {
                break Err(anyhow!("it holds no record: record with `ugc --format json -o FILE`"));
            }
            Ok(None) => break Ok(()),
            Err(error) => break Err(error),
        }
    };
    while config.view.top && outcome.is_ok() && !report.was_quit() {
        report.refresh(latest)?;
        std::thread::sleep(Duration::from_millis(40));
    }
    // A summary of half a recording would pass for that of the whole.
    if outcome.is_err() {
        report.discard_summaries();
    }
    report.finish();
    destination.write(&report.take_output())?;
    outcome
}

fn open(path: &Path, output: Option<&Path>) -> Result<File> {
    let file = match path.to_str() {
        Some("-") => std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from),
        _ => File::open(path),
    };
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    let identity =
        |metadata: std::fs::Metadata| metadata.is_file().then(|| (metadata.dev(), metadata.ino()));
    let overwritten = output.and_then(|output| identity(output.metadata().ok()?));
    ensure!(
        overwritten.is_none() || overwritten != identity(file.metadata()?),
        "-o would overwrite the recording: name another file"
    );
    Ok(file)
}

fn is_past_the_end(config: &Config, record: &Record) -> bool {
    config.duration.is_some_and(|duration| record.known_at() > Some(duration.as_nanos() as u64))
}

fn is_of_wanted_language(config: &Config, record: &Record) -> bool {
    match (&config.runtimes[..], record) {
        ([wanted], Record::Gc(collection)) => *collection.language == *wanted.language(),
        ([wanted], Record::Process(process)) => *process.language == *wanted.language(),
        _ => true,
    }
}
