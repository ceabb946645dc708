//! Compiles ugc and its tests, all at once, and runs a selection of them with cargo-nextest. Each
//! selection is a profile in `.config/nextest.toml`.

use std::{env, ffi::OsString, path::PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::{cache, host, java};

/// Every task gives cargo the same packages and features, or it would compile ugc again.
pub const EVERYTHING: [&str; 5] =
    ["--locked", "--workspace", "--exclude", "ugc-ebpf", "--all-features"];
/// Set for the suites that are to rewrite their files.
pub const UPDATE: &str = "UPDATE_EXPECT";
const CARGO_PROFILE: &str = "tested";
const NEXTEST_VERSION: &str = "0.9.143";

/// Returns the ugc to test: the one that `UGC` names, or else the one that this has compiled.
pub fn build(shell: &Shell) -> Result<PathBuf> {
    if !host::has_program("cargo-nextest") {
        // Optimising it would take several times as long.
        let release = ["--version", NEXTEST_VERSION, "--locked", "--debug"];
        cmd!(shell, "cargo install cargo-nextest {release...}").run()?;
    }
    let list = cmd!(shell, "cargo nextest list {EVERYTHING...} --cargo-profile {CARGO_PROFILE}");
    let binaries = list.args(["--list-type=binaries-only", "--message-format=json"]).read()?;
    shell.write_file(built("binaries.json"), binaries)?;
    let packages = cmd!(shell, "cargo metadata --locked --no-deps --format-version=1").read()?;
    shell.write_file(built("packages.json"), packages)?;

    let ugc = env::var_os("UGC").map_or(Ok(built("ugc")), std::path::absolute)?;
    ensure!(ugc.is_file(), "{} is not a file: unset UGC, or point it at ugc", ugc.display());
    Ok(ugc)
}

/// Runs the tests that need neither root nor a runtime.
pub fn run_unit(shell: &Shell) -> Result<()> {
    run_unprivileged(shell, "unit")
}

pub fn run_unprivileged(shell: &Shell, selection: &str) -> Result<()> {
    build(shell)?;
    Ok(nextest(shell.cmd("cargo-nextest"), selection).run()?)
}

/// Runs the tests of `selection` as root. With `filters`, only those whose names contain one.
pub fn run_live(shell: &Shell, selection: &str, filters: &[String]) -> Result<()> {
    let settings: [(&str, OsString); 5] = [
        ("UGC", build(shell)?.into()),
        ("UGC_BUILDS", cache::builds_dir()?.into()),
        ("UGC_CLASSES", java::compile_programs(shell, &built("classes"))?.into()),
        ("PATH", shell.var("PATH")?.into()),
        ("RUST_BACKTRACE", "0".into()),
    ];
    // sudo drops the environment.
    let settings = settings.map(|(name, value)| format!("{name}={}", value.display()));
    let update = shell.var_os(UPDATE).map(|_| format!("{UPDATE}=1"));
    // Root must leave no folder here that `cargo clean` could not empty.
    shell.create_dir(host::target_dir().join("nextest").join(selection))?;
    let as_root = host::as_root(shell, "env").args(settings).args(update).arg("cargo-nextest");
    Ok(nextest(as_root, selection).args(filters).run()?)
}

/// With these two lists nextest does not call cargo, which must not run as root.
fn nextest<'a>(program: Cmd<'a>, selection: &str) -> Cmd<'a> {
    (program.args(["nextest", "run", "--profile", selection]))
        .arg("--binaries-metadata")
        .arg(built("binaries.json"))
        .arg("--cargo-metadata")
        .arg(built("packages.json"))
}

fn built(name: &str) -> PathBuf {
    host::target_dir().join(CARGO_PROFILE).join(name)
}
