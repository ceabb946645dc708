//! Fetches packages from any of Debian's suites, without changing the host's own sources.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::host;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The runtimes of one suite. Only their series can be pinned, because Debian withdraws a package
/// once it has a successor.
pub struct Runtimes {
    pub suite: &'static str,
    pub architecture: &'static str,
    /// For each: the name by which the tests start it, its package, and its program under `/usr`.
    pub programs: &'static [(&'static str, &'static str, &'static str)],
}

impl Runtimes {
    /// Unpacks the packages, and all that they depend on, into `root`. No script of theirs is run.
    /// Each runtime gets a launcher in `root/start`.
    pub fn unpack(&self, shell: &Shell, root: &Path) -> Result<()> {
        let apt = tempfile::tempdir_in(shell.create_dir(root)?)?;
        let config = private_apt(shell, apt.path(), self.suite, self.architecture)?;
        let packages = self.programs.iter().map(|(_, package, _)| package);
        let options = ["--yes", "--download-only", "--no-install-recommends"];
        cmd!(shell, "apt-get -c {config} -qq install {options...} {packages...}").run()?;
        for archive in shell.read_dir(apt.path().join("archives"))? {
            if archive.extension().is_some_and(|extension| extension == "deb") {
                cmd!(shell, "dpkg-deb --extract {archive} {root}").quiet().run()?;
            }
        }
        // Debian 12's packages still have files in `/lib`, which on a running system is `/usr/lib`.
        if root.join("lib").is_dir() {
            cmd!(shell, "cp --archive --link {root}/lib {root}/usr").quiet().run()?;
        }
        for (name, _, program) in self.programs {
            let path = root.join("start").join(name);
            shell.write_file(&path, launcher(program))?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }
}

/// A script that becomes `program`, in a mount namespace where the suite's `/etc` and `/usr` cover
/// the host's. Unlike in a chroot, the tests' own files stay where they are. A file that a test
/// has mounted over one of the suite's comes along.
fn launcher(program: &str) -> String {
    let enter = r#"mount --bind "$0/etc" /etc && mount --rbind "$0/usr" /usr && exec "$@""#;
    format!(
        "#!/bin/sh\nexec unshare --mount sh -c '{enter}' \"${{0%/*}}/..\" /usr/{program} \"$@\"\n"
    )
}

/// Unpacks the makers' source of `package` into `dir`, without Debian's patches, and returns its folder.
pub fn download_source(shell: &Shell, dir: &Path, suite: &str, package: &str) -> Result<PathBuf> {
    let config = apt_for(shell, dir, "deb-src", suite, "amd64")?;
    let _inside = shell.push_dir(dir);
    cmd!(shell, "apt-get -c {config} -qq source --download-only --tar-only {package}").run()?;
    let is_original = |path: &PathBuf| path.to_string_lossy().ends_with(".orig.tar.xz");
    let archive = shell.read_dir(dir)?.into_iter().find(is_original);
    let archive = archive.with_context(|| format!("{package} has no .orig.tar.xz"))?;
    let source = shell.create_dir("source")?;
    cmd!(shell, "tar --extract --strip-components=1 --file {archive} --directory {source}")
        .run()?;
    Ok(source)
}

/// Returns the configuration of an apt that knows one suite for one CPU, and writes only to `dir`.
pub fn private_apt(shell: &Shell, dir: &Path, suite: &str, architecture: &str) -> Result<PathBuf> {
    apt_for(shell, dir, "deb", suite, architecture)
}

/// `kind` is `deb` or `deb-src`.
fn apt_for(
    shell: &Shell,
    dir: &Path,
    kind: &str,
    suite: &str,
    architecture: &str,
) -> Result<PathBuf> {
    let mirror = host::debian_mirror(shell)?;
    let source =
        format!("{kind} [arch={architecture} signed-by={KEYRING}] {mirror} {suite} main\n");
    shell.write_file(dir.join("sources.list"), source)?;
    shell.write_file(dir.join("status"), "")?;
    shell.create_dir(dir.join("lists/partial"))?;
    shell.create_dir(dir.join("archives/partial"))?;
    let config = dir.join("apt.conf");
    let dir = dir.display();
    // The host's hooks would act on the host's own cache.
    let settings = format!(
        r#"Dir::State "{dir}";
        Dir::State::status "{dir}/status";
        Dir::Cache "{dir}";
        Dir::Etc::SourceList "{dir}/sources.list";
        Dir::Etc::SourceParts "/dev/null";
        APT::Architecture "{architecture}";
        #clear APT::Architectures;
        Acquire::Languages "none";
        Acquire::Retries "3";
        #clear Acquire::IndexTargets::deb::DEP-11;
        #clear APT::Update;
        "#
    );
    shell.write_file(&config, settings)?;
    cmd!(shell, "apt-get -c {config} -qq --error-on=any update").run()?;
    Ok(config)
}
