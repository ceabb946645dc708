//! Checks that both ways to `cargo install` ugc give a binary that traces, with only stable Rust.

use std::{os::unix::fs::symlink, path::Path};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{host, smoke};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Optimising ugc takes minutes, and the other tests already run the result.
const UNOPTIMISED: &str = "--debug";

pub fn run() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let shell = users_shell(outside.path())?;
    from_git(&shell)?;
    from_packages(&shell)
}

/// A shell in `dir` that can use neither unstable Rust nor the BPF linker.
fn users_shell(dir: &Path) -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(dir);
    let takes_unstable = cmd!(shell, "rustc -Z help").ignore_stderr().read().is_ok();
    ensure!(!takes_unstable, "this check needs stable Rust, without RUSTC_BOOTSTRAP");
    let shadows = shell.create_dir("shadows")?;
    symlink("/bin/false", shadows.join("bpf-linker"))?;
    shell.set_var("PATH", format!("{}:{}", shadows.display(), shell.var("PATH")?));
    // A packaged crate loses the workspace's profile. With this setting both installs use the
    // same one, so the dependencies are built once.
    shell.set_var("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
    shell.set_var("CARGO_TARGET_DIR", host::target_dir());
    Ok(shell)
}

/// Installs the last commit, whatever has changed since.
fn from_git(shell: &Shell) -> Result<()> {
    let url = format!("file://{}", host::workspace().display());
    let root = shell.create_dir("from-git")?;
    // Cargo takes the clone's crates for the checkout's, and would reuse one's build for the other.
    let manifest = host::workspace().join("Cargo.toml");
    let forget = cmd!(shell, "cargo clean -p ugc -p ugc-common --manifest-path {manifest}");
    forget.run()?;
    cmd!(shell, "cargo install --locked {UNOPTIMISED} --root {root} --git {url} ugc").run()?;
    forget.run()?;
    smoke::check_traces(shell, &root.join("bin/ugc"), &[])
}

fn from_packages(shell: &Shell) -> Result<()> {
    let manifest = host::workspace().join("Cargo.toml");
    cmd!(shell, "cargo package --locked --no-verify --allow-dirty --manifest-path {manifest}")
        .args(["--package", "ugc-common", "--package", "ugc"])
        .run()?;
    for name in ["ugc-common", "ugc"] {
        let archive = host::target_dir().join(format!("package/{name}-{VERSION}.crate"));
        cmd!(shell, "tar --extract --file {archive}").run()?;
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            let packaged = shell.read_file(format!("{name}-{VERSION}/{licence}"))?;
            let original = shell.read_file(host::workspace().join(licence))?;
            ensure!(packaged == original, "{name} is packaged with a wrong {licence}");
        }
    }

    // The unpacked ugc-common stands in for the published one. Fetching records that in the lock
    // file, and changes nothing else there.
    let patch = format!("patch.crates-io.ugc-common.path = 'ugc-common-{VERSION}'");
    shell.write_file(".cargo/config.toml", patch)?;
    cmd!(shell, "cargo fetch --manifest-path ugc-{VERSION}/Cargo.toml").run()?;
    let root = shell.create_dir("from-packages")?;
    cmd!(shell, "cargo install --locked {UNOPTIMISED} --root {root} --path ugc-{VERSION}").run()?;
    smoke::check_traces(shell, &root.join("bin/ugc"), &[])
}
