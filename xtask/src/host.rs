//! The machine that the tasks run on: its packages, its privileges and its folders.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Once,
};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

pub fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Holds what is downloaded, across checkouts.
pub fn cache_dir() -> Result<PathBuf> {
    let home = || Some(env::home_dir()?.join(".cache"));
    Ok(env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home)
        .context("HOME is not set")?
        .join("ugc"))
}

/// Runs `program` through sudo, unless this is root already.
pub fn as_root(shell: &Shell, program: impl AsRef<OsStr>) -> Cmd<'_> {
    let sudo = (!nix::unistd::geteuid().is_root()).then_some("sudo");
    let mut words = sudo.map(OsStr::new).into_iter().chain([program.as_ref()]);
    shell.cmd(words.next().expect("there is at least the program")).args(words)
}

pub fn has_program(name: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(name).is_file())
}

/// Installs those of `packages` that are missing.
pub fn install_debian_packages(shell: &Shell, packages: &[&str]) -> Result<()> {
    let is_installed = |package: &&str| {
        let format = "${db:Status-Status}";
        let status = cmd!(shell, "dpkg-query --show --showformat {format} {package}");
        status.quiet().ignore_stderr().read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<&str> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    update_package_lists(shell);
    (apt_get(shell).args(["install", "--yes", "--no-install-recommends"]).args(&missing).run())
        .with_context(|| format!("cannot install {}: this task needs Debian 12", missing.join(" ")))
}

/// Installs `package`, unless `program` is there from another source.
pub fn install_program(shell: &Shell, program: &str, package: &str) -> Result<()> {
    if has_program(program) { Ok(()) } else { install_debian_packages(shell, &[package]) }
}

/// Steps that run side by side take turns, because apt fails if another is running.
fn apt_get(shell: &Shell) -> Cmd<'_> {
    let apt_get = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"];
    // A server that a package starts must not inherit the lock.
    as_root(shell, "flock").args(["--close", "/var/lib/apt"]).args(apt_get)
}

fn update_package_lists(shell: &Shell) {
    static UPDATE: Once = Once::new();
    // One unreachable repository fails the update, and need not stop what follows.
    UPDATE.call_once(|| drop(apt_get(shell).arg("update").run()));
}

/// The address of the mirror from which apt takes Debian's main archive.
pub fn debian_mirror(shell: &Shell) -> Result<String> {
    update_package_lists(shell);
    let mirrors =
        cmd!(shell, "apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'").read()?;
    let first = mirrors.lines().next().map(str::to_owned);
    first.context("apt knows no mirror of Debian: this task needs Debian 12")
}

/// The name, starting with `prefix`, of a package that `package` now depends on.
pub fn debian_dependency(shell: &Shell, package: &str, prefix: &str) -> Result<String> {
    update_package_lists(shell);
    let relations = cmd!(shell, "env LC_ALL=C apt-cache depends {package}").read()?;
    (relations.lines().filter_map(|line| line.trim().strip_prefix("Depends: ")))
        .find(|name| name.starts_with(prefix))
        .map(str::to_owned)
        .with_context(|| format!("{package} depends on no {prefix}*: this task needs Debian 12"))
}

/// Unpacks `package` into the cache without installing it, and returns its folder.
pub fn unpack_debian_package(shell: &Shell, package: &str) -> Result<PathBuf> {
    let packages = shell.create_dir(cache_dir()?.join("debian"))?;
    let unpacked = packages.join(package);
    if !unpacked.exists() {
        let download = tempfile::tempdir_in(packages)?;
        let _inside = shell.push_dir(download.path());
        cmd!(shell, "apt-get -qq download {package}").run()?;
        let archive = shell.read_dir(".")?;
        cmd!(shell, "dpkg-deb --extract {archive...} files").run()?;
        // Last, so that a download that is cut short leaves nothing that looks complete.
        cmd!(shell, "mv files {unpacked}").run()?;
    }
    Ok(unpacked)
}

/// Builds the optimised binary, and returns its path.
pub fn build_ugc(shell: &Shell) -> Result<PathBuf> {
    cmd!(shell, "cargo build --locked --release --package ugc").run()?;
    Ok(target_dir().join("release/ugc"))
}
