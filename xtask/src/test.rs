//! Runs the tests.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::host;

const PACKAGES: &[&str] = &[
    "binutils",
    "chromium",
    "erofs-utils",
    "fonts-dejavu-core",
    "gcc",
    "gcc-12-multilib",
    "gdb",
    "gjs",
    "gunicorn",
    "jq",
    "libc6-dev",
    "libfcgi-bin",
    "libgc-dev",
    "libc6-dbg",
    "nginx-light",
    "openjdk-17-jdk-headless",
    "php-cli",
    "php-fpm",
    "prometheus",
    "puma",
    "python3",
    "libpython3.11",
    "python3-greenlet",
    "python3-yaml",
    "r-base-core",
    "racket",
    "ruby",
    "strace",
    "systemd",
    "systemtap-sdt-dev",
    "tmux",
    "tomcat10-common",
    "util-linux",
    "uvicorn",
    "xz-utils",
];

pub fn install_packages(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, PACKAGES)?;
    if !host::has_program("node") {
        host::install_debian_packages(shell, &["nodejs"])?;
    }
    if !host::has_program("npm") {
        host::install_debian_packages(shell, &["npm"])?;
    }
    Ok(())
}

pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    install_packages(shell)?;
    if filters.is_empty() {
        cmd!(shell, "cargo test --locked --workspace").run()?;
    }
    run_live(shell, "live", filters, &[])
}

/// Builds one suite of `tests/` as the user, and runs it as root against the optimised binary.
pub fn run_live(shell: &Shell, suite: &str, filters: &[String], env: &[String]) -> Result<()> {
    let ugc = host::build_ugc(shell)?;
    let executable = build_suite(cmd!(shell, "cargo test --locked"), suite)?;
    host::as_root(shell, "env")
        .arg(format!("UGC={}", ugc.display()))
        .arg(format!("PATH={}", shell.var("PATH")?))
        .arg("RUST_BACKTRACE=0")
        .args(env)
        .arg(executable)
        // Durations are compared with the runtimes' logs, so tests must not compete for CPUs.
        .args(["--test-threads=1", "--show-output"])
        .args(filters)
        .run()?;
    Ok(())
}

/// Has `cargo_test` build a suite of `tests/`, and returns its executable.
pub fn build_suite(cargo_test: Cmd, suite: &str) -> Result<PathBuf> {
    let selection = ["--package", "ugc-tests", "--features", "live", "--test", suite];
    let format = "--message-format=json-render-diagnostics";
    let messages = cargo_test.args(selection).args(["--no-run", format]).read()?;
    (messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no test executable")
}
