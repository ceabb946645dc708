//! Builds a guest's files, and runs it under qemu.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::runtimes;

/// The host's `setpriv`, because BusyBox's cannot change the bounding set of capabilities.
const SETPRIV: &str = "/usr/bin/setpriv";
/// The folder and the name of each C program that a guest has.
const PROGRAMS: [(&str, &str); 4] = [
    ("xtask/vm", "collector"),
    ("xtask/vm", "list_programs"),
    ("tests/programs", "moved_sleepers"),
    ("tests/programs", "workers"),
];
/// With a thread for each CPU, qemu can go on running the `int3` that the kernel puts in its own
/// code for a moment when it flips a static key, and the guest then panics.
const EMULATOR: &str = "tcg,thread=single";
/// An emulated guest on a busy host is twenty times slower than on an idle one.
const TIMEOUT: &str = "20m";

/// A guest's files. The runtimes take seconds to unpack, so only a guest that needs them gets them.
pub struct Initramfs {
    pub plain: PathBuf,
    pub with_runtimes: PathBuf,
}

pub fn build_initramfs(shell: &Shell, dir: &Path, ugc: &Path) -> Result<Initramfs> {
    let root = dir.join("root");
    let bin = shell.create_dir(root.join("bin"))?;
    cmd!(shell, "cp xtask/vm/init {root}").run()?;
    cmd!(shell, "cp /bin/busybox {SETPRIV} {bin}").run()?;
    // A debug build's symbols would take much of the guest's memory.
    cmd!(shell, "strip -o {bin}/ugc {ugc}").run()?;
    for (folder, name) in PROGRAMS {
        cmd!(shell, "gcc -O2 -Wall -Wextra -Werror -o {bin}/{name} {folder}/{name}.c").run()?;
    }
    // The C programs need only libc, which is among these.
    copy_libraries(shell, &[ugc, SETPRIV.as_ref()], &root)?;
    let plain = pack(shell, &root, &dir.join("initramfs"))?;
    runtimes::install(shell, &root)?;
    Ok(Initramfs {
        plain,
        with_runtimes: pack(shell, &root, &dir.join("initramfs-with-runtimes"))?,
    })
}

/// Copies the libraries that `programs` link to.
pub fn copy_libraries(shell: &Shell, programs: &[&Path], root: &Path) -> Result<()> {
    let linked = cmd!(shell, "ldd {programs...}").read()?;
    let libraries: BTreeSet<&str> = linked
        .split_whitespace()
        .filter(|word| word.contains(".so") && word.starts_with('/') && !word.ends_with(':'))
        .collect();
    Ok(cmd!(shell, "cp --parents {libraries...} {root}").run()?)
}

pub fn pack(shell: &Shell, root: &Path, initramfs: &Path) -> Result<PathBuf> {
    let _inside = shell.push_dir(root);
    let files = cmd!(shell, "find .").read()?;
    cmd!(shell, "cpio --quiet --create --format newc -O {initramfs}").stdin(files).run()?;
    Ok(initramfs.to_owned())
}

/// Runs a guest until it powers off, and unpacks the results that it sent into `dir`.
pub fn boot(
    shell: &Shell,
    dir: &Path,
    kernel: &Path,
    initramfs: &Path,
    parameters: &[&str],
) -> Result<()> {
    let _inside = shell.push_dir(shell.create_dir(dir)?);
    // After an oops the guest stops at once, and so sends no results.
    let parameters = format!("console=ttyS0 oops=panic panic=-1 quiet {}", parameters.join(" "));
    cmd!(
        shell,
        "timeout --foreground {TIMEOUT} qemu-system-x86_64 -accel {EMULATOR} -smp 2 -m 1024"
    )
    .args(["-nodefaults", "-display", "none", "-no-reboot", "-append", &parameters])
    .args([Path::new("-kernel"), kernel, Path::new("-initrd"), initramfs])
    .args(["-serial", "file:console", "-serial", "file:results.tar.gz"])
    .quiet()
    .run()
    .and_then(|()| cmd!(shell, "tar --extract --touch --gzip --file results.tar.gz").quiet().run())
    .with_context(|| format!("the guest did not finish: see {}/console", dir.display()))
}
