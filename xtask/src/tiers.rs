//! What `.ci/run` and `cargo xtask full` consist of. The live tests judge durations, so nothing but
//! the background runs beside them.

use crate::{ebpf, install, lint, matrix, steps::Schedule, suites, test, vm};

/// On a new machine most of the time goes on installing and compiling, which therefore overlap.
pub const CI: Schedule = Schedule {
    task: "ci",
    stages: &[
        &[
            &[("compile", |shell| suites::build(shell).map(drop))],
            &[("install-builds", matrix::install_builds)],
            &[
                ("install-runtimes", matrix::install_packages),
                ("install-linters", lint::install_linters),
                ("install-qemu", vm::install_packages),
            ],
        ],
        &[
            &[("guests", |shell| vm::boot(shell, &["6.1", "7.3"]))],
            &[("lint-others", lint::other_languages)],
        ],
        &[&[("test", test::run_quick), ("newest", matrix::run_newest)]],
    ],
    background: &[("lint-rust", lint::rust)],
};

pub const FULL: Schedule = Schedule {
    task: "full",
    stages: &[
        &[&[
            ("unit", suites::run_unit),
            ("live", |shell| test::run_live(shell, &[])),
            ("matrix", |shell| matrix::run(shell, &[])),
        ]],
        &[
            &[("arm64", |shell| vm::boot(shell, &["arm64"]))],
            &[("x86", |shell| vm::boot(shell, &["x86"])), ("check-install", |_| install::run())],
        ],
    ],
    background: &[
        ("compile-arm64", vm::compile_for_arm64),
        ("ebpf", |shell| ebpf::run(shell, true)),
    ],
};
