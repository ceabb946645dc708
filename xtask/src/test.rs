//! Installs what the live suite needs, and runs the quick tests or any others of that suite.

use anyhow::Result;
use xshell::Shell;

use crate::{host, suites};

/// What the quick tests need, and with them any guest or other suite.
const BASIC_PACKAGES: &[&str] = &[
    "binutils",
    "gcc",
    "gdb",
    "golang-1.19-go",
    "jq",
    "libc6-dev",
    "libpython3.11",
    "openjdk-17-jdk-headless",
    "php-cli",
    "python3",
    "python3-greenlet",
    "ruby",
    "strace",
    "systemtap-sdt-dev",
    "tmux",
    "util-linux",
    "xz-utils",
];

/// What the other live tests need.
const MORE_PACKAGES: &[&str] = &[
    "apache2-bin",
    "chromium",
    "erofs-utils",
    "fonts-dejavu-core",
    "gcc-12-multilib",
    "gjs",
    "gunicorn",
    "iproute2",
    "libc6-dbg",
    "libfcgi-bin",
    "libgc-dev",
    "nginx-light",
    "php-fpm",
    "poppler-utils",
    "prometheus",
    "puma",
    "python3-yaml",
    "r-base-core",
    "racket",
    "systemd",
    "tomcat10-common",
    "uvicorn",
];

pub fn install_basic_packages(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, BASIC_PACKAGES)?;
    host::install_program(shell, "node", "nodejs")
}

pub fn install_packages(shell: &Shell) -> Result<()> {
    install_basic_packages(shell)?;
    host::install_debian_packages(shell, MORE_PACKAGES)?;
    // If it were installed, it would start to serve.
    host::unpack_debian_package(shell, "caddy")?;
    host::install_program(shell, "npm", "npm")
}

pub fn run_quick(shell: &Shell) -> Result<()> {
    install_basic_packages(shell)?;
    suites::run_unit(shell)?;
    suites::run_live(shell, "quick", &[])
}

/// Runs the live tests whose names contain one of `filters`, or else all.
pub fn run_live(shell: &Shell, filters: &[String]) -> Result<()> {
    install_packages(shell)?;
    suites::run_live(shell, "live", filters)
}
