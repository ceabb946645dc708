//! Compiles the programs of the tests on the host. An emulated compiler would take minutes.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{cache, cross::ARM64, host, java, matrix, test};

const SIGNED: &str = "-mbranch-protection=standard";
const LIBRARY: &[&str] = &["-shared", "-fPIC"];
const C_PROGRAMS: [(&str, &[&str]); 5] = [
    ("arm64", &["-march=armv8.3-a"]),
    ("escapes", &[SIGNED, "-pthread", "-Wno-clobbered"]),
    ("marksweep", &[SIGNED]),
    ("ruby_hold", LIBRARY),
    ("ruby_pauses", LIBRARY),
];
/// From 1.21 on, Go stops the world on the system stack, and keeps its frame pointers right.
const GO_RELEASES: [&str; 3] = ["1.19", "1.21", "1.26"];
const MORE_GO_RELEASES: [&str; 3] = ["1.16", "1.24", "1.25"];

/// Returns their folder. `with_more` adds those that only the slow tests need.
pub fn compile(shell: &Shell, with_more: bool) -> Result<PathBuf> {
    test::install_basic_packages(shell)?;
    let dir = shell.create_dir(host::target_dir().join("arm64-fixtures"))?;
    let _inside = shell.push_dir("tests/programs");
    let gcc = ARM64.gcc(shell)?;
    for (name, flags) in C_PROGRAMS {
        // Debian has `sys/sdt.h`, which serves every CPU, only among the host's headers.
        let headers = format!("-idirafter/usr/include/{}-linux-gnu", std::env::consts::ARCH);
        cmd!(
            shell,
            "{gcc} -O2 -Wall -Wextra -Werror {headers} {name}.c {flags...} -o {dir}/{name}"
        )
        .quiet()
        .run()?;
    }
    java::compile_programs(shell, &dir.join("classes"))?;
    for release in GO_RELEASES.iter().chain(MORE_GO_RELEASES.iter().filter(|_| with_more)) {
        let go = matrix::install_one(shell, &format!("go-{release}"))?.join("bin/go");
        let collect = ["collect.go", "stops.go", "since_1_16.go"];
        for (name, sources) in [("collect", &collect[..]), ("stacks", &["stacks/stacks.go"])] {
            cmd!(shell, "{go} build -ldflags='-s -w' -o {dir}/{name}-{release} {sources...}")
                .envs([("GOARCH", "arm64"), ("CGO_ENABLED", "0"), ("GOTOOLCHAIN", "local")])
                .env("GOCACHE", cache::builds_dir()?.join("go-cache"))
                .env_remove("GOROOT")
                .quiet()
                .run()?;
        }
    }
    Ok(dir)
}
