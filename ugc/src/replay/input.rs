//! Opens the files that a replay reads.

use std::{
    fs::{File, Metadata},
    io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;

use super::{
    history::{Epoch, History},
    recording::Recording,
    selection::Selection,
    source::Source,
};
use crate::output;

/// Also returns `selection`, as it applies to what was opened.
pub fn open_recording(
    path: &Path,
    selection: &Selection,
    output: &output::Settings,
) -> Result<(Box<dyn Source>, Selection)> {
    if path.is_dir() {
        let epoch = if output.interval.is_some() { Epoch::Round } else { Epoch::OfFirstFile };
        let (history, selection) =
            History::open(path, selection, epoch).with_context(|| cannot_replay(path))?;
        return Ok((Box::new(history), selection));
    }
    let file = open(path, output)?;
    let recording = match path.extension() {
        Some(extension) if extension == "gz" => Recording::new(MultiGzDecoder::new(file))?,
        _ => Recording::new(file)?,
    };
    Ok((Box::new(recording), selection.clone()))
}

/// `-` is stdin.
pub fn open(path: &Path, output: &output::Settings) -> Result<File> {
    let file = match path.to_str() {
        Some("-") => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => File::open(path),
    };
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    let identity =
        |metadata: Metadata| metadata.is_file().then(|| (metadata.dev(), metadata.ino()));
    let overwritten = output.file.as_ref().and_then(|output| identity(output.metadata().ok()?));
    ensure!(
        overwritten.is_none() || overwritten != identity(file.metadata()?),
        "-o would overwrite the recording or the requests: name another file"
    );
    Ok(file)
}

pub fn cannot_replay(path: &Path) -> String {
    format!("cannot replay {}", path.display())
}
