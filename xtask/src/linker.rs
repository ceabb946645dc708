//! Installs the linker of the kernel program, and the LLVM that it is built on.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::host;

const VERSION: &str = "0.13.0";
const LLVM: &str = "/usr/lib/llvm-22";

pub fn install(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, &["libpolly-22-dev", "libzstd-dev", "llvm-22-dev"])?;
    let installed = cmd!(shell, "bpf-linker --version").ignore_stderr().read();
    if installed.is_ok_and(|it| it == format!("bpf-linker {VERSION}")) {
        return Ok(());
    }
    cmd!(shell, "cargo install bpf-linker --version {VERSION} --locked")
        .args(["--no-default-features", "--features", "llvm-22"])
        .env("PATH", format!("{LLVM}/bin:{}", shell.var("PATH")?))
        .env("LLVM_PREFIX", LLVM)
        .run()?;
    Ok(())
}
