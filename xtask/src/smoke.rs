//! Shows that a binary about to be shipped can trace, away from the checkout.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::Shell;

use crate::host;

/// Frees exactly a hundred objects in one collection, which tells it from Python's own.
const PROGRAM: &str = "\
import gc
gc.disable()
gc.collect()
for _ in range(100): cycle = []; cycle.append(cycle)
del cycle
gc.collect(1)";

/// `env` holds `NAME=VALUE` settings for ugc.
pub fn check_traces(shell: &Shell, ugc: &Path, env: &[String]) -> Result<()> {
    host::install_debian_packages(shell, &["python3"])?;
    let _elsewhere = shell.push_dir("/");
    let records = (host::as_root(shell, "env").args(env).arg(ugc))
        .args(["--format", "json", "--", "/usr/bin/python3", "-c", PROGRAM])
        .read()?;
    let is_the_collection = |gc: Value| gc["generation"] == 1 && gc["collected_objects"] == 100;
    ensure!(
        records.lines().flat_map(serde_json::from_str).any(is_the_collection),
        "{} missed the collection:\n{records}",
        ugc.display()
    );
    Ok(())
}
