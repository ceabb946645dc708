//! Reads saved JSON Lines, and passes them through the same outputs as a live trace.
//!
//! ```text
//! lines -> parse -> upgrade -> recording -> selection -> output
//! '--- on several threads ---'              choice, window, limits
//!          (batches)
//! ```
//!
//! A `history` has several recordings, and joins them before the selection.

mod batches;
mod choice;
pub(crate) mod history;
mod input;
mod limits;
mod lines;
mod moment;
mod parse;
mod questions;
mod recording;
pub mod requests;
mod selection;
mod source;
mod upgrade;
mod window;

use std::{io::Read, path::PathBuf, process::ExitCode, thread, time::Duration};

use anyhow::{Context, Result};

pub use self::{
    batches::Parsers,
    choice::Choice,
    moment::{Bounds, Moment},
    recording::Recording,
    selection::Selection,
    source::Source,
};
use self::{
    input::{cannot_replay, open_recording},
    limits::MemoryLimit,
    selection::Selector,
};
use crate::{
    output::{self, Destination, Report},
    record::Record,
};

const WRITE_BYTES: usize = 64 << 10;
/// The full-screen view forgets exited processes only when it is told the time.
const LINES_PER_REFRESH: u64 = 1024;
/// How often the full-screen view is refreshed once the recording has ended.
const IDLE_REFRESH_PERIOD: Duration = Duration::from_millis(40);

pub struct Settings {
    /// `-` is stdin, and a folder is a history.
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

/// `copy` gets each record that the outputs get.
pub(crate) fn run(
    settings: &Settings,
    output: &output::Settings,
    copy: &mut dyn FnMut(&Record),
) -> Result<ExitCode> {
    let Settings { path, selection, question } = settings;
    let answer = match question {
        Some(Question::Compare(after)) => questions::compare([path, after], selection, output)?,
        Some(Question::Requests(file)) => questions::requests(path, file, selection, output)?,
        None => {
            let (mut recording, selection) = open_recording(path, selection, output)?;
            return play(&selection, output, &mut *recording, copy)
                .with_context(|| cannot_replay(path))
                .map(|()| ExitCode::SUCCESS);
        }
    };
    Destination::new(output).write(&answer).map(|_| ExitCode::SUCCESS)
}

pub fn replay(
    settings: &Settings,
    output: &output::Settings,
    input: impl Read + Send + 'static,
) -> Result<()> {
    play(&settings.selection, output, &mut Recording::new(input)?, &mut |_| {})
}

fn play(
    selection: &Selection,
    output: &output::Settings,
    recording: &mut dyn Source,
    copy: &mut dyn FnMut(&Record),
) -> Result<()> {
    let destination = Destination::new(output);
    let mut report = Report::new(output)?;
    let mut selector = Selector::new(selection, output, MemoryLimit::from_now());
    let mut refreshed_at_line = 0;

    let outcome = loop {
        let read = selector.read(recording, &mut |record| {
            if !report.is_satisfied() {
                report.record(record);
                copy(record);
            }
        });
        if !matches!(read, Ok(true)) || report.is_satisfied() {
            break read.map(drop);
        }
        // When the input is a live pipe, write the rows at hand before waiting for the next line.
        if (recording.has_caught_up() || report.buffered_bytes() >= WRITE_BYTES)
            && !destination.write(&report.take_output())?
        {
            return Ok(());
        }
        if recording.line() - refreshed_at_line >= LINES_PER_REFRESH {
            refreshed_at_line = recording.line();
            report.refresh(selector.latest)?;
        }
    };
    while output.top && outcome.is_ok() && !report.was_quit() {
        report.refresh(selector.latest)?;
        thread::sleep(IDLE_REFRESH_PERIOD);
    }
    // A summary of part of a recording could be mistaken for a summary of all of it.
    if outcome.is_err() {
        report.discard_summaries();
    }
    report.finish();
    // If the input was not a recording, leave an existing output file as it is.
    if recording.has_had_records() || !destination.is_file() {
        destination.write(&report.take_output())?;
    }
    outcome
}
