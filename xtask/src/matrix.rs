//! Installs many builds of each runtime into a cache, and checks ugc against each.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{
    arm64,
    cache::{
        builds_dir, install_from_conda, install_from_npm, install_from_pypi, install_once,
        unpack_once,
    },
    containers, cross,
    debian::Runtimes,
    dotnet, host, suites, test,
};

/// A folder in the cache, and what conda-forge installs there.
const CONDA_BUILDS: &[(&str, &str)] = &[
    ("boehm", "bdw-gc=8.2.12"),
    ("bun-1.3", "bun=1.3.11"),
    ("deno-2.1", "deno=2.1.10"),
    ("deno-2.8", "deno=2.8.0"),
    ("dotnet-6", "dotnet-runtime=6.0.36"),
    ("dotnet-8", "dotnet-runtime=8.0.15"),
    ("dotnet-9", "dotnet-runtime=9.0.4"),
    ("dotnet-10", "dotnet-sdk=10.0.401"),
    ("go-1.13", "go-nocgo=1.13.15"),
    ("go-1.15", "go-nocgo=1.15.11"),
    ("go-1.16", "go-nocgo=1.16.10"),
    ("go-1.17", "go-nocgo=1.17.8"),
    ("go-1.18", "go-nocgo=1.18.5"),
    ("go-1.19", "go-nocgo=1.19.9"),
    ("go-1.20", "go-nocgo=1.20.14"),
    ("go-1.21", "go-nocgo=1.21.13"),
    ("go-1.22", "go-nocgo=1.22.12"),
    ("go-1.23", "go-nocgo=1.23.12"),
    ("go-1.24", "go-nocgo=1.24.13"),
    ("go-1.25", "go-nocgo=1.25.8"),
    ("go-1.26", "go-nocgo=1.26.3"),
    ("java-8", "openjdk=8.0.472"),
    ("java-11", "openjdk=11.0.30"),
    ("java-17", "openjdk=17.0.18"),
    ("java-21", "openjdk=21.0.10"),
    ("java-24", "openjdk=24.0.2"),
    ("java-25", "openjdk=25.0.2"),
    ("node-16", "nodejs=16.20.2"),
    ("node-18", "nodejs=18.20.5"),
    ("node-20", "nodejs=20.20.2"),
    ("node-22", "nodejs=22.22.3"),
    ("node-24", "nodejs=24.16.0"),
    ("node-26", "nodejs=26.10.0"),
    ("pandoc", "pandoc=3.12.1"),
    ("php-7.4", "php=7.4.27"),
    ("php-8.5", "php=8.5.9"),
    ("pypy", "pypy3.9=7.3.16"),
    ("python-3.8", "python=3.8.20"),
    ("python-3.9", "python=3.9.23"),
    ("python-3.10", "python=3.10.22"),
    ("python-3.11", "python=3.11.17"),
    ("python-3.12", "python=3.12.15"),
    ("python-3.13", "python=3.13.16=*_cp313"),
    ("python-3.13t", "python=3.13.12=*_cp313t"),
    ("python-3.14.0", "python=3.14.0=*_cp314"),
    ("python-3.14", "python=3.14.8=*_cp314"),
    ("python-3.14t", "python=3.14.7=*_cp314t"),
    ("python-3.15", "python=3.15.1=*_cp315"),
    ("ruby-2.7", "ruby=2.7.2"),
    ("ruby-3.1", "ruby=3.1.2"),
    ("ruby-3.2", "ruby=3.2.2"),
    ("ruby-3.3", "ruby=3.3.6"),
    ("ruby-3.4", "ruby=3.4.8"),
    ("ruby-4.0", "ruby=4.0.6"),
    ("shellcheck", "shellcheck=0.11.0"),
];

/// The same for the makers' own builds, which they publish through npm.
const NPM_BUILDS: &[(&str, &str)] = &[
    ("bun-1.2", "@oven/bun-linux-x64@1.2.23"),
    ("bun-1.5", "@oven/bun-linux-x64@1.5.0"),
    ("deno-2.2", "@deno/linux-x64-glibc@2.2.15"),
    ("deno-2.9.6", "@deno/linux-x64-glibc@2.9.6"),
    ("deno-2.9", "@deno/linux-x64-glibc@2.9.10"),
];

/// The builds of Debian 12 whose plans are checked, besides those of the quick tests.
const DEBIAN_12: &[&str] = &["gjs", "guile-3.0", "pypy3", "racket", "shellcheck"];
/// What only the whole matrix needs.
const MORE_PACKAGES: &[&str] = &["erlang-base", "ghc", "luajit"];

const DEBIAN_13: Runtimes = Runtimes {
    suite: "trixie",
    architecture: "amd64",
    programs: &[
        ("gjs", "gjs", "bin/gjs"),
        ("go", "golang-1.24-go", "lib/go-1.24/bin/go"),
        ("guile", "guile-3.0", "bin/guile-3.0"),
        ("java-21", "openjdk-21-jre-headless", "lib/jvm/java-21-openjdk-amd64/bin/java"),
        ("java-25", "openjdk-25-jre-headless", "lib/jvm/java-25-openjdk-amd64/bin/java"),
        ("node", "nodejs", "bin/node"),
        ("php", "php8.4-cli", "bin/php8.4"),
        ("pypy", "pypy3", "bin/pypy3"),
        ("python", "python3.13", "bin/python3.13"),
        ("racket", "racket", "bin/racket"),
        ("ruby", "ruby3.3", "bin/ruby3.3"),
    ],
};

/// From PyPI: a SpiderMonkey that has its symbols.
const PYTHONMONKEY: &str = "pythonmonkey==1.5.1";

/// UPX is neither on conda-forge nor in Debian 12 itself, but is among that release's backports.
const UPX: &str = "pool/main/u/upx-ucl/upx-ucl_4.2.2-3~bpo12+1_amd64.deb";
const UPX_SHA256: &str = "ed91556b8fb4f899e968cc9f3dd314414ce9e195f9acb945c7f12a660e60ad34";

pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    test::install_packages(shell)?;
    host::install_debian_packages(shell, MORE_PACKAGES)?;
    containers::install(shell)?;
    run_selection(shell, "matrix", filters)
}

/// Checks the plan of every build but those of [`containers`], and traces each runtime's newest.
pub fn run_newest(shell: &Shell) -> Result<()> {
    run_selection(shell, "newest", &[])
}

/// Has the suite `plans` or `hits` rewrite the files that it is checked against.
pub fn update(shell: &Shell, suite: &str, filters: &[String]) -> Result<()> {
    shell.set_var(suites::UPDATE, "1");
    if suite == "plans" {
        containers::install(shell)?;
    }
    run_selection(shell, suite, filters)
}

fn run_selection(shell: &Shell, selection: &str, filters: &[String]) -> Result<()> {
    install_packages(shell)?;
    install_builds(shell)?;
    for source in
        ["Background.cs", "Collect.cs", "churn/Churn.cs", "keep/Keep.cs", "settings/Settings.cs"]
    {
        dotnet::compile(shell, &host::workspace().join("tests/programs").join(source))?;
    }
    suites::run_live(shell, selection, filters)
}

/// Installs the part that comes from the system's apt.
pub fn install_packages(shell: &Shell) -> Result<()> {
    test::install_basic_packages(shell)?;
    host::install_debian_packages(shell, DEBIAN_12)?;
    cross::ARM64.gcc(shell).map(drop)
}

/// Installs the part that goes into the cache.
pub fn install_builds(shell: &Shell) -> Result<()> {
    install_x86_builds(shell)?;
    arm64::install(shell).map(drop)
}

/// Installs all that runs on this machine, and returns the folder of the builds.
pub fn install(shell: &Shell) -> Result<PathBuf> {
    host::install_debian_packages(shell, &[DEBIAN_12, MORE_PACKAGES].concat())?;
    install_x86_builds(shell)?;
    builds_dir()
}

pub fn install_x86_builds(shell: &Shell) -> Result<()> {
    let builds = builds_dir()?;
    CONDA_BUILDS.iter().try_for_each(|(name, _)| install_one(shell, name).map(drop))?;
    for (name, package) in NPM_BUILDS {
        install_from_npm(shell, &builds.join(name), package)?;
    }
    // The tests load only the engine. One of its dependencies would run npm.
    install_from_pypi(shell, &builds.join("pythonmonkey"), PYTHONMONKEY, &[])?;
    install_once(shell, &builds.join("upx"), UPX, |prefix| {
        let (mirror, package) = (host::debian_mirror(shell)?, prefix.join("upx.deb"));
        let url = format!("{}/{UPX}", mirror.trim_end_matches('/'));
        shell.create_dir(prefix)?;
        cmd!(shell, "/usr/lib/apt/apt-helper download-file {url} {package} SHA256:{UPX_SHA256}")
            .run()?;
        Ok(cmd!(shell, "dpkg-deb --extract {package} {prefix}").run()?)
    })?;
    unpack_once(shell, &builds, &DEBIAN_13)
}

/// Installs one of conda-forge's builds if it is missing, and returns its folder.
pub fn install_one(shell: &Shell, name: &str) -> Result<PathBuf> {
    let build = CONDA_BUILDS.iter().find(|(it, _)| *it == name);
    let (_, package) = build.with_context(|| format!("CONDA_BUILDS has no build called {name}"))?;
    let folder = builds_dir()?.join(name);
    install_from_conda(shell, &folder, package, &[])?;
    Ok(folder)
}
