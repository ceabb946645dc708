//! Builds static binaries, for this CPU or for the other.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::{cache, host};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cpu {
    /// As Rust and `uname` call it.
    pub name: &'static str,
    /// Debian's compiler and C library for it, on the other CPU.
    cross_packages: [&'static str; 2],
}

pub const X86_64: Cpu =
    Cpu { name: "x86_64", cross_packages: ["gcc-x86-64-linux-gnu", "libc6-dev-amd64-cross"] };
pub const ARM64: Cpu =
    Cpu { name: "aarch64", cross_packages: ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"] };

impl Cpu {
    pub fn is_native(self) -> bool {
        self.name == env::consts::ARCH
    }

    fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name)
    }

    /// Installs its C compiler, and returns that.
    pub fn gcc(self, shell: &Shell) -> Result<String> {
        let packages = if self.is_native() { ["gcc", "libc6-dev"] } else { self.cross_packages };
        host::install_debian_packages(shell, &packages)?;
        Ok(format!("{}-linux-gnu-gcc", self.name))
    }

    /// `cargo TASK`, optimised and static.
    pub fn cargo<'a>(self, shell: &'a Shell, task: &str) -> Result<Cmd<'a>> {
        let target = self.target();
        let setting =
            |name| format!("CARGO_TARGET_{}_{name}", target.to_uppercase().replace('-', "_"));
        // Naming the target keeps the flag from procedural macros, which cannot be static.
        let cargo = cmd!(shell, "cargo {task} --locked --release --target {target}")
            .env("CARGO_TARGET_DIR", self.target_dir())
            .env(setting("LINKER"), self.gcc(shell)?)
            .env(setting("RUSTFLAGS"), "-C target-feature=+crt-static")
            .env_remove("RUSTFLAGS");
        let library = cmd!(shell, "rustc --print target-libdir --target {target}").read()?;
        if Path::new(&library).exists() {
            return Ok(cargo);
        }
        with_library_source(shell, cargo.arg("-Zbuild-std"))
    }

    /// Builds ugc, and returns its path.
    pub fn build_ugc(self, shell: &Shell) -> Result<PathBuf> {
        self.cargo(shell, "build")?.args(["--package", "ugc"]).run()?;
        Ok(self.target_dir().join(self.target()).join("release/ugc"))
    }

    /// Each CPU has a target directory of its own, so that its build can run beside the others.
    fn target_dir(self) -> PathBuf {
        host::target_dir().join(self.name)
    }
}

/// Lets `cargo` build Rust's own library, for a target that has none installed. Where rustup cannot
/// fetch its source, conda-forge has it.
pub fn with_library_source<'a>(shell: &Shell, cargo: Cmd<'a>) -> Result<Cmd<'a>> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let cargo = cargo.env("RUSTC_BOOTSTRAP", "1");
    let sysroot = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?);
    let version = cmd!(shell, "rustc --version").read()?;
    let version = version.split(' ').nth(1).context("rustc prints no version")?;
    let folder = host::cache_dir()?.join(format!("rust-src-{version}"));
    let rustup = cmd!(shell, "timeout 60 rustup component add rust-src").ignore_stderr();
    if sysroot.join(LIBRARY).exists() || (!folder.exists() && rustup.run().is_ok()) {
        return Ok(cargo);
    }
    cache::install_from_conda(shell, &folder, &format!("rust-src={version}"), &["--no-deps"])?;
    Ok(cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", folder.join(LIBRARY)))
}
