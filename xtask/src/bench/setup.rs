//! Installs and builds what the measures need, and knows where it is.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::Measure::{self, *};
use crate::{dotnet, host, matrix, test};

pub fn ugc() -> PathBuf {
    host::target_dir().join("release/ugc")
}

pub fn source(name: &str) -> PathBuf {
    host::workspace().join("xtask/bench").join(name)
}

pub fn built(name: &str) -> PathBuf {
    host::target_dir().join("bench").join(name)
}

pub fn prepare(shell: &Shell, measures: &[Measure]) -> Result<()> {
    test::install_packages(shell)?;
    host::install_debian_packages(
        shell,
        &["bpfcc-tools", "bpftrace", "libbpf-tools", "make", "time"],
    )?;
    host::build_ugc(shell)?;

    let classes = shell.create_dir(built("classes"))?;
    let sources = ["Allocate.java", "Collect.java", "Monitor.java"].map(source);
    cmd!(shell, "javac -d {classes} {sources...}").run()?;
    let has_any = |wanted: &[Measure]| wanted.iter().any(|it| measures.contains(it));
    if has_any(&[Start, Cost]) {
        merge_kernel_headers(shell)?;
    }
    if has_any(&[Traps]) {
        let (program, source) = (built("traps"), source("traps.c"));
        cmd!(shell, "gcc -O -Wall -Werror -o {program} {source}").run()?;
    }
    if has_any(&[Start, Search, Zgc, Monitoring, Stacks]) {
        matrix::install(shell)?;
    }
    if has_any(&[Slowdown, SlowdownFloor]) {
        let go = matrix::install(shell)?.join("go-1.26/bin/go");
        let (program, source) = (built("allocate"), source("allocate.go"));
        cmd!(shell, "{go} build -o {program} {source}").env("CGO_ENABLED", "0").run()?;
        dotnet::compile(shell, &self::source("Allocate.cs"))?;
        let (folder, source) = (shell.create_dir(built("haskell"))?, self::source("Allocate.hs"));
        cmd!(shell, "ghc -O -Wall -Werror -outputdir {folder} -o {folder}/allocate {source}")
            .run()?;
    }
    Ok(())
}

/// BCC compiles at each start, and the running kernel may come without headers. Its `ugc` reads
/// no kernel structure, so Debian's will do, once their two halves are in one tree.
fn merge_kernel_headers(shell: &Shell) -> Result<()> {
    let specific = host::debian_dependency(shell, "linux-headers-amd64", "linux-headers-")?;
    let common = specific.replace("-amd64", "-common");
    shell.remove_path(built("headers"))?;
    let merged = shell.create_dir(built("headers"))?;
    for package in [common, specific] {
        let half = host::unpack_debian_package(shell, &package)?.join("usr/src").join(package);
        cmd!(shell, "cp --recursive {half}/arch {half}/include {merged}").run()?;
    }
    Ok(())
}
