//! Downloads Debian's kernels.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::arm64;
use crate::{debian, host};

/// Only the series is pinned, because Debian withdraws a package once it has a successor.
pub struct Kernel {
    pub series: &'static str,
    suite: &'static str,
    /// From 6.19 on, the image has a package of its own, `linux-binary`.
    package_stem: &'static str,
    architecture: &'static str,
    /// How the package's name ends.
    flavour: &'static str,
}

impl Kernel {
    /// The cloud kernels have all that these guests need, at a third of the size.
    pub const fn for_x86(series: &'static str, suite: &'static str, stem: &'static str) -> Self {
        Self { series, suite, package_stem: stem, architecture: "amd64", flavour: "-cloud-amd64" }
    }

    pub const fn for_arm64(
        series: &'static str,
        suite: &'static str,
        flavour: &'static str,
    ) -> Self {
        Self { series, suite, package_stem: "linux-image", architecture: "arm64", flavour }
    }

    /// The cached image. The first call downloads the newest of the series.
    pub fn image(&self, shell: &Shell) -> Result<PathBuf> {
        let kernels = shell.create_dir(host::cache_dir()?.join("kernels"))?;
        let image = kernels.join(format!("vmlinuz-{}{}", self.series, self.flavour));
        if !image.exists() {
            let scratch = tempfile::tempdir_in(kernels)?;
            let files = (self.download(shell, scratch.path()))
                .with_context(|| format!("cannot download Linux {}", self.series))?;
            let find = |name: &str| cmd!(shell, "find {files} -type f -name {name}").quiet().read();
            for name in arm64::MODULES.iter().filter(|_| self.architecture == "arm64") {
                for module in find(&format!("{name}.ko*"))?.lines() {
                    // Only some kernels compress theirs, and this copies any other as it is.
                    let plain = cmd!(shell, "xz --decompress --force --stdout {module}").quiet();
                    shell.write_file(Self::module(&image, name), plain.output()?.stdout)?;
                }
            }
            // Last, so that a download that is cut short leaves nothing that looks complete.
            std::fs::rename(find("vmlinuz*")?, &image)?;
        }
        Ok(image)
    }

    /// Where a module of the kernel `image` is kept.
    pub fn module(image: &Path, name: &str) -> PathBuf {
        image.with_added_extension(format!("{name}.ko"))
    }

    /// Returns the folder of the package's files.
    fn download(&self, shell: &Shell, dir: &Path) -> Result<PathBuf> {
        let config = debian::private_apt(shell, dir, self.suite, self.architecture)?;
        let _inside = shell.push_dir(dir);
        let prefix = format!("{}-{}.", self.package_stem, self.series);
        let names = cmd!(shell, "apt-cache -c {config} pkgnames {prefix}").read()?;
        let package = newest(&names, self.flavour).with_context(|| {
            format!(
                "{} lists no {prefix}*{}: change the guest to one that it has",
                self.suite, self.flavour
            )
        })?;

        let _inside = shell.push_dir(shell.create_dir("package")?);
        cmd!(shell, "apt-get -c {config} -qq download {package}").run()?;
        let archive = shell.read_dir(".")?;
        cmd!(shell, "dpkg-deb --extract {archive...} {dir}/files").run()?;
        Ok(dir.join("files"))
    }
}

/// The package of `flavour` with the highest version, among `names`, one to a line.
fn newest<'a>(names: &'a str, flavour: &str) -> Option<&'a str> {
    let version = |name: &&str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    // The name of a plainer flavour is also the end of the others'.
    let is_of_flavour =
        |name: &&str| name.strip_suffix(flavour).is_some_and(|it| it.ends_with(char::is_numeric));
    names.lines().filter(is_of_flavour).max_by_key(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let names = "linux-image-6.18.15+deb13-cloud-amd64\n\
                     linux-image-6.18.16+deb13-cloud-amd64-dbg\n\
                     linux-image-6.18.9+deb13-cloud-amd64";
        assert_eq!(newest(names, "-cloud-amd64"), Some("linux-image-6.18.15+deb13-cloud-amd64"));
    }
}
