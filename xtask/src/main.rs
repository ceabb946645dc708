//! Development tasks, run as `cargo xtask TASK`.

mod arm64;
mod bench;
mod cache;
mod containers;
mod corpus;
mod cross;
mod debian;
mod demo;
mod dist;
mod dotnet;
mod ebpf;
mod host;
mod install;
mod java;
mod linker;
mod lint;
mod matrix;
mod sid;
mod smoke;
mod steps;
mod suites;
mod test;
mod tiers;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Build ugc, start a small allocating program and trace it
    Demo,
    /// Run the unit tests and the quick live ones, and install the Debian packages that they need
    Test {
        /// Run instead the live tests, quick or not, whose names contain one of these
        filters: Vec<String>,
    },
    /// Lint, run the quick tests, check each runtime's newest build, and boot two guests
    Ci(steps::Options),
    /// Run every test, of every build and in every guest
    Full(steps::Options),
    /// Install many builds of each runtime into a cache, and check each against its own log
    Matrix {
        /// Run only the tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Rewrite the snapshots of plans, the recordings of hits, or the corpus of verdicts
    Update {
        #[arg(value_parser = ["plans", "hits", "corpus"])]
        suite: String,
        /// Run only the tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Follow ugc's advice for sick programs, and print what it predicted beside what was measured
    Advice {
        /// Run only the trials whose names contain one of these
        filters: Vec<String>,
    },
    /// Check the runtimes of Debian unstable against their own logs
    Sid(sid::Options),
    /// Boot Debian's kernels from 5.10 on, and an arm64 machine, under qemu, and test ugc on each
    Vm(vm::Options),
    /// Measure ugc beside BCC, libbpf-tools and bpftrace
    Bench(bench::Options),
    /// Make a tarball for each CPU, with a static binary, a man page and shell completions
    Dist,
    /// Install ugc from git and from its packages, and check that each binary traces
    CheckInstall,
    /// Rebuild the committed BPF object from its source
    Ebpf {
        /// Change nothing, and fail if the object differs
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    // Returning the error would add a backtrace, and push a failed test's own words off the screen.
    run()
        .inspect_err(|error| eprintln!("xtask: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(host::workspace());
    match Task::parse() {
        Task::Demo => demo::run(&shell),
        Task::Test { filters } if filters.is_empty() => test::run_quick(&shell),
        Task::Test { filters } => test::run_live(&shell, &filters),
        Task::Ci(options) => tiers::CI.run(&shell, &options),
        Task::Full(options) => tiers::FULL.run(&shell, &options),
        Task::Matrix { filters } => matrix::run(&shell, &filters),
        Task::Update { suite, filters } if suite == "corpus" => corpus::update(&shell, &filters),
        Task::Update { suite, filters } => matrix::update(&shell, &suite, &filters),
        Task::Advice { filters } => corpus::try_advice(&shell, &filters),
        Task::Sid(options) => sid::run(&shell, &options),
        Task::Vm(options) => vm::run(&shell, &options),
        Task::Bench(options) => bench::run(&shell, &options),
        Task::Dist => dist::run(&shell),
        Task::CheckInstall => install::run(),
        Task::Ebpf { check } => ebpf::run(&shell, check),
    }
}
