//! Compiles the tests' Java programs ahead, since javac takes longer than most tests.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

/// Compiles them into `classes`, and returns that.
pub fn compile_programs(shell: &Shell, classes: &Path) -> Result<PathBuf> {
    let programs = crate::host::workspace().join("tests/programs");
    // Those of the corpus need Tomcat, and have a task of their own.
    let sources =
        cmd!(shell, "find {programs} -name corpus -prune -o -name '*.java' -print").read()?;
    let sources = sources.lines();
    cmd!(shell, "javac --release 8 -d {classes} {sources...}").quiet().run()?;
    Ok(classes.to_owned())
}
