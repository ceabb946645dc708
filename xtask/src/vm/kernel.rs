//! Downloads Debian's kernels.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{debian, host};

/// The cloud kernels have all that the guests need, at a third of the size.
const FLAVOUR: &str = "-cloud-amd64";

/// Only the series is pinned, because Debian withdraws a package once it has a successor.
pub struct Kernel {
    pub series: &'static str,
    pub suite: &'static str,
    /// From 6.19 on, the image has a package of its own, `linux-binary`.
    pub package_stem: &'static str,
}

impl Kernel {
    /// The cached image. The first call downloads the newest of the series.
    pub fn image(&self, shell: &Shell) -> Result<PathBuf> {
        let kernels = shell.create_dir(host::cache_dir()?.join("kernels"))?;
        let image = kernels.join(format!("vmlinuz-{}", self.series));
        if !image.exists() {
            let scratch = tempfile::tempdir_in(kernels)?;
            let downloaded = (self.download(shell, scratch.path()))
                .with_context(|| format!("cannot download Linux {}", self.series))?;
            // Last, so that a download that is cut short leaves nothing that looks complete.
            std::fs::rename(downloaded, &image)?;
        }
        Ok(image)
    }

    fn download(&self, shell: &Shell, dir: &Path) -> Result<PathBuf> {
        let config = debian::private_apt(shell, dir, self.suite)?;
        let _inside = shell.push_dir(dir);
        let prefix = format!("{}-{}.", self.package_stem, self.series);
        let names = cmd!(shell, "apt-cache -c {config} pkgnames {prefix}").read()?;
        let package = newest(&names).with_context(|| {
            format!(
                "{} lists no {prefix}*{FLAVOUR}: change the guest to one that it has",
                self.suite
            )
        })?;

        let _inside = shell.push_dir(shell.create_dir("package")?);
        cmd!(shell, "apt-get -c {config} -qq download {package}").run()?;
        let archive = shell.read_dir(".")?;
        cmd!(shell, "dpkg-deb --extract {archive...} {dir}/files").run()?;
        Ok(cmd!(shell, "find {dir}/files -type f -name 'vmlinuz*'").read()?.into())
    }
}

/// The package of [`FLAVOUR`] with the highest version, among `names`, one to a line.
fn newest(names: &str) -> Option<&str> {
    let version = |name: &&str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    names.lines().filter(|name| name.ends_with(FLAVOUR)).max_by_key(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let names = "linux-image-6.18.15+deb13-cloud-amd64\n\
                     linux-image-6.18.16+deb13-cloud-amd64-dbg\n\
                     linux-image-6.18.9+deb13-cloud-amd64";
        assert_eq!(newest(names), Some("linux-image-6.18.15+deb13-cloud-amd64"));
    }
}
