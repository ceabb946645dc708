//! Reads saved JSON Lines, and passes them through the same outputs as a live trace.

mod choice;
mod foreign;
mod limits;
mod lines;
mod questions;
mod recording;
pub mod requests;
mod window;

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

pub use self::{
    choice::Choice,
    recording::Selection,
    window::{Bounds, Moment},
};
use self::{
    limits::{Limits, MemoryLimit},
    recording::Recording,
};
use crate::output::{self, Destination, Report};

const WRITE_BYTES: usize = 64 << 10;
/// The full-screen view forgets exited processes only when it is told the time.
const LINES_PER_REFRESH: u64 = 1024;

pub struct Settings {
    /// `-` is stdin.
    pub path: PathBuf,
    pub selection: Selection,
    pub question: Option<Question>,
}

/// What is asked of the recording, in place of its rows.
pub enum Question {
    /// How this later recording differs from it.
    Compare(PathBuf),
    /// How many of the requests in this file met its pauses.
    Requests(PathBuf),
}

pub(crate) fn run(settings: &Settings, output: &output::Settings) -> Result<ExitCode> {
    let Settings { path, selection, question } = settings;
    let answer = match question {
        Some(Question::Compare(after)) => questions::compare([path, after], selection, output)?,
        Some(Question::Requests(file)) => questions::requests(path, file, selection, output)?,
        None => {
            return replay(settings, output, open(path, output)?)
                .with_context(|| cannot_replay(path))
                .map(|()| ExitCode::SUCCESS);
        }
    };
    Destination::new(output).write(&answer).map(|_| ExitCode::SUCCESS)
}

pub fn replay(settings: &Settings, output: &output::Settings, input: impl Read) -> Result<()> {
    let destination = Destination::new(output);
    let mut report = Report::new(output)?;
    let mut recording =
        Recording::new(input, &settings.selection, Limits::new(output, MemoryLimit::from_now()));
    let (mut records, mut refreshed_at_line) = (Vec::new(), 0);

    let outcome = loop {
        // When the input is a live pipe, write the rows at hand before blocking on the next line.
        if (recording.lines.has_caught_up() || report.buffered_bytes() >= WRITE_BYTES)
            && recording.lines.has_had_records()
            && !destination.write(&report.take_output())?
        {
            return Ok(());
        }
        let has_more = match recording.read(&mut records) {
            Ok(has_more) => has_more && !report.is_satisfied(),
            Err(error) => break Err(error),
        };
        for record in &records {
            if !report.is_satisfied() {
                report.record(record);
            }
        }
        if !has_more {
            break Ok(());
        }
        if recording.lines.number() - refreshed_at_line >= LINES_PER_REFRESH {
            refreshed_at_line = recording.lines.number();
            report.refresh(recording.latest)?;
        }
    };
    while output.top && outcome.is_ok() && !report.was_quit() {
        report.refresh(recording.latest)?;
        std::thread::sleep(Duration::from_millis(40));
    }
    // A summary of part of a recording could be mistaken for a summary of all of it.
    if outcome.is_err() {
        report.discard_summaries();
    }
    report.finish();
    // If the input was not a recording, leave an existing output file as it is.
    if recording.lines.has_had_records() || !destination.is_file() {
        destination.write(&report.take_output())?;
    }
    outcome
}

fn cannot_replay(path: &Path) -> String {
    format!("cannot replay {}", path.display())
}

fn open(path: &Path, output: &output::Settings) -> Result<File> {
    let file = match path.to_str() {
        Some("-") => std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from),
        _ => File::open(path),
    };
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    let identity =
        |metadata: std::fs::Metadata| metadata.is_file().then(|| (metadata.dev(), metadata.ino()));
    let overwritten = output.file.as_ref().and_then(|output| identity(output.metadata().ok()?));
    ensure!(
        overwritten.is_none() || overwritten != identity(file.metadata()?),
        "-o would overwrite the recording or the requests: name another file"
    );
    Ok(file)
}
