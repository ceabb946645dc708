//! What searching a stripped file adds to the start, beside the same file with its symbols.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{
    report,
    samples::interleave,
    setup,
    start::{self, Life, Lives},
    target::Target,
    tracer::Tool,
};
use crate::cache;

/// The variable that names another Node to measure. Node's own releases are one file, twice as
/// large as conda-forge's library.
pub const OTHER_NODE: &str = "UGC_BENCH_NODE";

pub fn measure(rounds: usize) -> Result<()> {
    let (shell, builds) = (Shell::new()?, cache::builds_dir()?);
    let (node, libnode) = match shell.var(OTHER_NODE) {
        Ok(node) => (PathBuf::from(&node), node),
        Err(_) => (
            builds.join("node-26/bin/node"),
            cmd!(shell, "find {builds}/node-26/lib -type f -name libnode.so*").read()?,
        ),
    };
    let libjvm = builds.join("java-25/lib/jvm/lib/server/libjvm.so");
    let mut node = Command::new(node);
    node.arg(setup::source("allocate.node.cjs"));
    let mut java = Command::new(builds.join("java-25/bin/java"));
    java.arg("-cp").arg(setup::built("classes")).args(["Collect", "0"]);

    let mut targets = Vec::new();
    for (name, mut command, file) in [("Node", node, libnode.as_ref()), ("Java 25", java, &*libjvm)]
    {
        let copy = setup::built(&format!("{name} stripped"));
        cmd!(shell, "strip {file} -o {copy}").quiet().run()?;
        let megabytes = copy.metadata().context("strip made no copy")?.len() / 1_000_000;
        let stripped = Target::start(&mut with_file_replaced(&command, file, &copy))?;
        targets.push((format!("{name}, with symbols"), Target::start(&mut command)?));
        targets.push((format!("{name}, stripped, {megabytes} MB"), stripped));
    }
    let targets: [_; 4] = targets.try_into().ok().expect("each of two runtimes runs twice");
    // With every fact wanted, every search is made.
    let lives =
        interleave(rounds, &targets, |(_, target)| Life::of(Tool::Ugc(&["-x"]).attach(target)?))?
            .map(Lives::new);

    report::heading("Searching stripped code", rounds);
    report::table(&start::COLUMNS);
    targets.iter().zip(&lives).for_each(|((name, _), lives)| lives.print(name));
    let [named, searched, ..] = lives;
    report::goals(&[
        ("Milliseconds added on Node", searched.start.median() - named.start.median(), 300.0),
        ("MiB added on Node", searched.memory.median() - named.memory.median(), 30.0),
    ]);
    Ok(())
}

/// `command`, in a mount namespace where `copy` covers `file`.
fn with_file_replaced(command: &Command, file: &Path, copy: &Path) -> Command {
    let mut replaced = Command::new("unshare");
    replaced.args(["--mount", "sh", "-c", r#"mount --bind "$0" "$1" && shift && exec "$@""#]);
    replaced.arg(copy).arg(file).arg(command.get_program()).args(command.get_args());
    replaced
}
