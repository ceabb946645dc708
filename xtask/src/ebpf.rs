//! Builds the kernel program. The object is committed, so that users need only stable Rust.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use xshell::{Cmd, Shell, cmd};

use crate::{cross, host, linker};

const OBJECT: &str = "ugc/src/bpf/program.o";
/// Holds [`fingerprint`] as it was when the object was built.
const STAMP: &str = "ugc-ebpf/built.sha256";
const SOURCE_DIRS: [&str; 2] = ["ugc-common/src", "ugc-ebpf/src"];

pub fn run(shell: &Shell, check: bool) -> Result<()> {
    linker::install(shell)?;
    cargo(shell, "build")?.run()?;

    // Local symbols carry hashes of the toolchain's path, which differs between machines.
    let built = host::target_dir().join("bpfel-unknown-none/bpf/ugc-ebpf");
    let stripped = built.with_extension("o");
    cmd!(shell, "llvm-objcopy-22 --strip-debug {built} {stripped}").run()?;
    let object = shell.read_binary_file(stripped)?;

    if check {
        let committed = shell.read_binary_file(OBJECT)?;
        ensure!(object == committed, "{OBJECT} differs from its source: run `cargo xtask ebpf`");
    } else {
        shell.write_file(OBJECT, object)?;
        shell.write_file(STAMP, fingerprint()?)?;
    }
    Ok(())
}

/// `cargo TASK` for the kernel program.
pub fn cargo<'a>(shell: &'a Shell, task: &str) -> Result<Cmd<'a>> {
    let program = ["--package", "ugc-ebpf", "--features", "program", "--profile", "bpf"];
    let target = ["--target", "bpfel-unknown-none", "-Zbuild-std=core"];
    cross::with_library_source(shell, cmd!(shell, "cargo {task} --locked {program...} {target...}"))
}

/// A hash of the object together with its sources.
fn fingerprint() -> Result<String> {
    let mut files: Vec<PathBuf> = vec![host::workspace().join(OBJECT)];
    for dir in SOURCE_DIRS {
        for entry in fs::read_dir(host::workspace().join(dir))? {
            files.push(entry?.path());
        }
    }
    files.sort();
    let mut hash = Sha256::new();
    for file in files {
        hash.update(fs::read(&file).with_context(|| file.display().to_string())?);
    }
    Ok(format!("{:x}\n", hash.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_object_was_built_from_these_sources() {
        let stamp = fs::read_to_string(host::workspace().join(STAMP)).unwrap();
        assert_eq!(stamp, fingerprint().unwrap(), "run `cargo xtask ebpf`");
    }
}
