//! Installs packages into folders of the cache, and skips those that are there already.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{debian::Runtimes, host};

/// Holds a folder for each build of a runtime.
pub fn builds_dir() -> Result<PathBuf> {
    Ok(host::cache_dir()?.join("builds"))
}

pub fn install_from_conda(shell: &Shell, to: &Path, package: &str, options: &[&str]) -> Result<()> {
    install_once(shell, to, package, |prefix| {
        ensure!(host::has_program("micromamba"), "this needs micromamba: see docs/development.md");
        let create = cmd!(shell, "micromamba create --quiet --yes --prefix {prefix} {options...}");
        // A Python compiles the few modules that it uses, and one for arm64 could not run here.
        Ok(create.args(["--no-pyc", "-c", "conda-forge", package]).run()?)
    })
}

pub fn install_from_npm(shell: &Shell, to: &Path, package: &str) -> Result<()> {
    install_once(shell, to, package, |prefix| {
        host::install_program(shell, "npm", "npm")?;
        let _inside = shell.push_dir(shell.create_dir(prefix)?);
        let archive = cmd!(shell, "npm pack --silent --no-update-notifier {package}").read()?;
        cmd!(shell, "tar --extract --strip-components=1 --file {archive}").run()?;
        Ok(shell.remove_path(archive)?)
    })
}

/// Installs one wheel, without its dependencies.
pub fn install_from_pypi(shell: &Shell, to: &Path, package: &str, options: &[&str]) -> Result<()> {
    install_once(shell, to, package, |target| {
        host::install_debian_packages(shell, &["python3-pip"])?;
        let pip =
            cmd!(shell, "/usr/bin/python3 -m pip install --quiet --target {target} {package}");
        Ok(pip.args(["--no-deps", "--only-binary=:all:"]).args(options).run()?)
    })
}

/// Unpacks the runtimes of one of Debian's suites into a folder of `builds`.
pub fn unpack_once(shell: &Shell, builds: &Path, runtimes: &Runtimes) -> Result<()> {
    let wanted = format!("{:?}", runtimes.programs);
    install_once(shell, &builds.join(runtimes.suite), &wanted, |root| runtimes.unpack(shell, root))
}

/// Runs `install` in `prefix`, unless that already holds `package`. An install that was cut short,
/// or is of another version, is done again.
pub fn install_once(
    shell: &Shell,
    prefix: &Path,
    package: &str,
    install: impl Fn(&Path) -> Result<()>,
) -> Result<()> {
    let stamp = prefix.join("installed");
    if shell.read_file(&stamp).ok().as_deref() != Some(package) {
        shell.remove_path(prefix)?;
        install(prefix)?;
        shell.write_file(stamp, package)?;
    }
    Ok(())
}
