//! Checks the format of all code, and lints it.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{ebpf, host, matrix, suites::EVERYTHING};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];
/// What `.ci/lint` calls.
const LINTERS: &[&str] = &[
    "checkstyle",
    "cppcheck",
    "eslint",
    "gcc",
    "guile-3.0",
    "hlint",
    "libc6-dev",
    "mypy",
    "node-typescript",
    "php-cli",
    "python3-flake8",
    "racket",
    "rubocop",
    "shellcheck",
];

pub fn rust(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo fmt --manifest-path fuzz/Cargo.toml --check").run()?;
    cmd!(shell, "cargo clippy {EVERYTHING...} --all-targets {DENY_WARNINGS...}").run()?;
    cmd!(shell, "cargo clippy --locked --manifest-path fuzz/Cargo.toml {DENY_WARNINGS...}")
        .env("CARGO_TARGET_DIR", host::target_dir())
        // Clippy links nothing, so libFuzzer need not be compiled.
        .env("CUSTOM_LIBFUZZER_PATH", "/dev/null")
        .run()?;
    Ok(ebpf::cargo(shell, "clippy")?.args(DENY_WARNINGS).run()?)
}

pub fn install_linters(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, LINTERS)
}

pub fn other_languages(shell: &Shell) -> Result<()> {
    install_linters(shell)?;
    let go = matrix::install_one(shell, "go-1.26")?.join("bin");
    Ok(cmd!(shell, ".ci/lint {go}").run()?)
}
