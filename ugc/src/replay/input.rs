//! Opens the files that a replay reads.

use std::{
    fs::{File, Metadata},
    io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use crate::output;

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
