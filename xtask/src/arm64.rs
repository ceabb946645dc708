//! Installs builds of the runtimes for arm64 into the cache, whatever this machine's CPU.

use std::path::PathBuf;

use anyhow::Result;
use xshell::Shell;

use crate::{cache, debian::Runtimes};

const CONDA_BUILDS: &[(&str, &str)] = &[
    ("python-3.9", "python=3.9.23"),
    ("python-3.10", "python=3.10.20"),
    ("python-3.12", "python=3.12.13"),
    ("python-3.14", "python=3.14.4=*_cp314"),
    ("python-3.14t", "python=3.14.4=*_cp314t"),
];

const DEBIAN_12: Runtimes = Runtimes {
    suite: "bookworm",
    architecture: "arm64",
    programs: &[
        ("gjs", "gjs", "bin/gjs"),
        ("guile", "guile-3.0", "bin/guile-3.0"),
        ("java-17", "openjdk-17-jre-headless", "lib/jvm/java-17-openjdk-arm64/bin/java"),
        ("node", "nodejs", "bin/node"),
        ("php", "php8.2-cli", "bin/php8.2"),
        ("pypy", "pypy3", "bin/pypy3"),
        ("python", "python3.11", "bin/python3.11"),
        ("racket", "racket", "bin/racket"),
        ("ruby", "ruby3.1", "bin/ruby3.1"),
    ],
};

/// Debian 13 is built with pointer authentication and BTI. It is also the guest's own system, and
/// so has the tools that the tests call.
const DEBIAN_13: Runtimes = Runtimes {
    suite: "trixie",
    architecture: "arm64",
    programs: &[
        ("busybox", "busybox-static", "bin/busybox"),
        ("java-21", "openjdk-21-jre-headless", "lib/jvm/java-21-openjdk-arm64/bin/java"),
        ("java-25", "openjdk-25-jre-headless", "lib/jvm/java-25-openjdk-arm64/bin/java"),
        ("node", "nodejs", "bin/node"),
        ("php", "php8.4-cli", "bin/php8.4"),
        ("python", "python3.13", "bin/python3.13"),
        ("ruby", "ruby3.3", "bin/ruby3.3"),
        ("strip", "binutils", "bin/strip"),
        ("unshare", "util-linux", "bin/unshare"),
    ],
};

/// Debian unstable, whose Node is the only arm64 one that ugc must find by its code. Its packages
/// change from day to day.
pub const SID: Runtimes =
    Runtimes { suite: "sid", architecture: "arm64", programs: &[("node", "nodejs", "bin/node")] };

/// Installs the builds that are missing, and returns their folder.
pub fn install(shell: &Shell) -> Result<PathBuf> {
    let builds = cache::builds_dir()?.join("arm64");
    for (name, package) in CONDA_BUILDS {
        let options = ["--platform", "linux-aarch64"];
        cache::install_from_conda(shell, &builds.join(name), package, &options)?;
    }
    [DEBIAN_12, DEBIAN_13].iter().try_for_each(|it| cache::unpack_once(shell, &builds, it))?;
    Ok(builds)
}
