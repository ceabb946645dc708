//! Traces Debian's runtimes, and C fixtures, with the real binary: `cargo xtask full live`.

mod blocked;
mod children;
mod command;
mod containers;
mod copying;
mod custom;
mod defaults;
mod elf;
mod errors;
mod explicit;
mod figures;
mod files;
mod findings;
mod fleet;
mod harmless;
mod history;
mod host;
mod interrupted;
mod judge;
mod limits;
mod memory;
mod metrics;
mod narrow;
mod own_count;
mod php;
mod pools;
mod preloading;
mod processes;
mod prometheus;
mod proof;
mod racket;
mod report;
mod requests;
mod runtimes;
mod servers;
mod services;
mod signals;
mod spans;
mod spidermonkey;
mod stacks;
mod stalls;
mod summary;
mod table;
mod top;
mod transparent;
mod unended;
mod waiting;
mod why;

use std::process::Command;

use ugc_tests::{Child, command, program};

const PYTHON: &str = "/usr/bin/python3";

/// A Python that runs the lines that it is sent, and collects only when told to.
fn obedient(python: impl AsRef<std::ffi::OsStr>) -> Command {
    command!(python, program("obey.py"))
}

fn python() -> Child {
    Child::ready(&mut obedient(PYTHON))
}

/// Has an obedient Python run `code`.
fn tell(python: &mut Child, code: &str) {
    python.send(code);
    python.wait_for("done");
}
