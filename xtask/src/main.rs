//! Development tasks, run as `cargo xtask TASK`.

mod demo;
mod ebpf;
mod host;
mod matrix;
mod test;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Build ugc, start a small allocating program and trace it
    Demo,
    /// Install the Debian packages that the tests need, then run all tests, live ones included
    Test {
        /// Run only the live tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Install many builds of each runtime into a cache, and check each against its own log
    Matrix {
        /// Run only the tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Rebuild the committed BPF object from its source
    Ebpf {
        /// Change nothing: lint the source, and fail if the object differs
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(host::workspace());
    match Task::parse() {
        Task::Demo => demo::run(&shell),
        Task::Test { filters } => test::run(&shell, &filters),
        Task::Matrix { filters } => matrix::run(&shell, &filters),
        Task::Ebpf { check } => ebpf::run(&shell, check),
    }
}
