//! Boots Debian's kernels under qemu, to test ugc with other verifiers, JITs and kinds of
//! preemption than the host's, and with restrictions that no test may put on its host.

mod arm64;
mod kernel;
mod machine;
mod runtimes;
mod scenario;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use xshell::Shell;

use self::{kernel::Kernel, scenario::*};
use crate::{host, suites};

const PACKAGES: &[&str] = &[
    "busybox-static",
    "cpio",
    "gcc",
    "libc6-dev",
    "qemu-system-x86",
    "systemtap-sdt-dev",
    "util-linux",
];

const ALL_OF_X86: &str = "x86";

struct Guest {
    kernel: Kernel,
    boot_parameters: &'static [&'static str],
    /// They run in this order.
    scenarios: &'static [Scenario],
}

const GUESTS: [Guest; 5] = [
    Guest {
        kernel: Kernel::for_x86("5.10", "bullseye", "linux-image"),
        boot_parameters: &[],
        scenarios: &[TOO_OLD],
    },
    Guest {
        kernel: Kernel::for_x86("6.1", "bookworm", "linux-image"),
        boot_parameters: &[],
        scenarios: &[
            PID_BY_PERF,
            RESTARTED,
            KILLED,
            KILLED_AT_EXIT,
            COMMAND,
            UNLIMITED,
            THROTTLED,
            LIMITS,
            ENDINGS,
            WORKERS,
            VERIFIER,
            STACKS,
            PARANOID,
            LOCKDOWN,
        ],
    },
    Guest {
        kernel: Kernel::for_x86("6.12", "trixie", "linux-image"),
        boot_parameters: &[],
        scenarios: &[
            PID_BY_MULTI,
            RESTARTED,
            KILLED,
            KILLED_AT_EXIT,
            COMMAND,
            UNLIMITED,
            THROTTLED,
            LIMITS,
            ENDINGS,
            WORKERS,
            MOVED_SLEEPERS,
            LOCKDOWN,
        ],
    },
    Guest {
        kernel: Kernel::for_x86("6.18", "trixie-backports", "linux-image"),
        boot_parameters: &["preempt=full"],
        scenarios: &[PROGRAMS, PREEMPTED_MULTI, PREEMPTED_PERF, PREEMPTED_WALKS, ENDINGS],
    },
    Guest {
        kernel: Kernel::for_x86("7.3", "trixie-backports", "linux-binary"),
        boot_parameters: &["preempt=full"],
        scenarios: &[PROGRAMS, PREEMPTED_MULTI, PREEMPTED_PERF, PREEMPTED_WALKS, ENDINGS],
    },
];

/// What must hold on every kernel that ugc supports, however it was patched.
const ANY_KERNEL: &[Scenario] = &[
    RESTARTED,
    KILLED,
    KILLED_AT_EXIT,
    COMMAND,
    UNLIMITED,
    THROTTLED,
    WORKERS,
    ENDINGS,
    STACKS,
    LOCKDOWN,
];

#[derive(clap::Args)]
pub struct Options {
    /// Boot only these guests
    #[arg(value_parser = PossibleValuesParser::new(names()))]
    guests: Vec<String>,
    /// Boot this kernel instead of Debian's
    #[arg(long, value_name = "VMLINUZ", conflicts_with = "guests")]
    image: Option<PathBuf>,
    /// On arm64, run only the tests whose names contain this
    #[arg(long = "test", value_name = "NAME")]
    tests: Vec<String>,
}

fn names() -> impl Iterator<Item = &'static str> {
    GUESTS.iter().map(|guest| guest.kernel.series).chain([ALL_OF_X86, arm64::NAME])
}

pub fn install_packages(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, PACKAGES)
}

/// Does ahead the part of `vm arm64` that takes minutes and judges nothing.
pub fn compile_for_arm64(shell: &Shell) -> Result<()> {
    arm64::compile(shell).map(drop)
}

pub fn boot(shell: &Shell, guests: &[&str]) -> Result<()> {
    let guests = guests.iter().map(|&name| name.to_owned()).collect();
    run(shell, &Options { guests, image: None, tests: Vec::new() })
}

pub fn run(shell: &Shell, Options { guests, image, tests }: &Options) -> Result<()> {
    let is_chosen = |name: &str| guests.is_empty() || guests.iter().any(|it| it == name);
    let is_booted = |guest: &&Guest| is_chosen(ALL_OF_X86) || is_chosen(guest.kernel.series);
    let of_x86 = Vec::from_iter(GUESTS.iter().filter(is_booted));
    if !of_x86.is_empty() {
        run_x86(shell, &of_x86, image.as_deref())?;
    }
    if is_chosen(arm64::NAME) && image.is_none() {
        arm64::run(shell, tests)?;
    }
    Ok(())
}

fn run_x86(shell: &Shell, guests: &[&Guest], image: Option<&Path>) -> Result<()> {
    install_packages(shell)?;
    let ugc = suites::build(shell)?;
    let dir = host::target_dir().join("vm/x86");
    shell.remove_path(&dir)?;
    let initramfs = machine::build_initramfs(shell, &dir, &ugc)?;

    let mut failures = 0;
    if let Some(image) = image {
        ensure!(image.is_file(), "{} is not a file: name a kernel's vmlinuz", image.display());
        let image = std::path::absolute(image)?;
        failures += count_failures(shell, &dir.join("image"), &image, &initramfs, &[], ANY_KERNEL)?;
    } else {
        for Guest { kernel, boot_parameters, scenarios } in guests {
            let (dir, image) = (dir.join(kernel.series), kernel.image(shell)?);
            failures +=
                count_failures(shell, &dir, &image, &initramfs, boot_parameters, scenarios)?;
        }
    }
    ensure!(failures == 0, "{failures} of the scenarios failed: see {}", dir.display());
    Ok(())
}

/// Runs the scenarios, leaves their files in `dir`, and prints each verdict.
fn count_failures(
    shell: &Shell,
    dir: &Path,
    image: &Path,
    initramfs: &machine::Initramfs,
    boot_parameters: &[&str],
    scenarios: &[Scenario],
) -> Result<usize> {
    // The kernel passes what follows `--` to init.
    let names = scenarios.iter().map(|scenario| scenario.name);
    let parameters: Vec<&str> =
        boot_parameters.iter().copied().chain(["--"]).chain(names).collect();
    let needs_runtimes = [STACKS, PREEMPTED_WALKS].iter().any(|it| parameters.contains(&it.name));
    let initramfs = if needs_runtimes { &initramfs.with_runtimes } else { &initramfs.plain };
    let start = Instant::now();
    if let Err(error) = machine::boot(shell, dir, image, initramfs, &parameters) {
        println!("{} ... FAILED: {error:#}", image.display());
        return Ok(scenarios.len());
    }
    let release = shell.read_file(dir.join("release"))?;
    println!("Linux {} ran for {:.0?}", release.trim(), start.elapsed());

    let mut failures = 0;
    for scenario in scenarios {
        match scenario.judge(dir) {
            Ok(()) => println!("  {} ... ok", scenario.name),
            Err(error) => {
                println!("  {} ... FAILED: {error:#}", scenario.name);
                failures += 1;
            }
        }
    }
    Ok(failures)
}
