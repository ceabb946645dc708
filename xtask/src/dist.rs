//! Makes a tarball for each CPU, whose binary needs no library, to copy into any container or host.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    cross::{ARM64, Cpu, X86_64},
    host, smoke,
};

pub fn run(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, &["binutils"])?;
    let dist = host::target_dir().join("dist");
    shell.remove_path(&dist)?;
    [X86_64, ARM64].into_iter().try_for_each(|cpu| make_tarball(shell, &dist, cpu))
}

fn make_tarball(shell: &Shell, dist: &Path, cpu: Cpu) -> Result<()> {
    let name = format!("ugc-{}-{}-linux", env!("CARGO_PKG_VERSION"), cpu.name);
    let contents = shell.create_dir(dist.join(&name))?;
    let ugc = cpu.build_ugc(shell)?;
    cmd!(shell, "cp {ugc} README.md LICENSE-APACHE LICENSE-MIT {contents}").run()?;
    let headers = cmd!(shell, "readelf --program-headers --dynamic {ugc}").read()?;
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "not static:\n{headers}");
    // `cargo xtask vm arm64` tests the very binary of the other tarball.
    if cpu.is_native() {
        check_traces(shell, &contents.join("ugc"))?;
    }
    cmd!(shell, "cargo run --locked --package xtask --features manual --bin manual {contents}")
        .run()?;

    let tarball = dist.join(format!("{name}.tar.gz"));
    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
    cmd!(shell, "tar --create --gzip {anonymous...} --file {tarball} -C {dist} {name}").run()?;
    println!("{}", tarball.display());
    Ok(())
}

fn check_traces(shell: &Shell, ugc: &Path) -> Result<()> {
    smoke::check_traces(shell, ugc, &[])?;
    // Under sudo ugc looks its user up, for which even a static glibc may load the host's NSS
    // modules. The first of these is in /etc/passwd; the second is not.
    for id in [65534, 54321] {
        smoke::check_traces(shell, ugc, &[format!("SUDO_UID={id}"), format!("SUDO_GID={id}")])?;
    }
    Ok(())
}
