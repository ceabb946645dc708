//! Checks the builds that people really run against their own logs: `cargo xtask matrix`.

mod boehm;
mod bun;
mod collector_cpu;
mod debian_13;
mod deno;
mod dotnet;
mod dotnet_settings;
mod ghc;
mod go;
mod go_settings;
mod java;
mod java_settings;
mod java_stalls;
mod java_stripped;
mod memory;
mod musl;
mod node;
mod node_settings;
mod obstacles;
mod php;
mod php_settings;
mod pypy;
mod python;
mod python_settings;
mod pythonmonkey;
mod ruby;
mod ruby_settings;
mod shortfall;
mod stacks;

use ugc_tests::{command, matches, run};

/// nextest passes over a name that no test has, so CI would stop tracing that runtime.
#[test]
fn each_test_that_stands_for_a_newest_build_exists() {
    let tests = run(&mut command!(std::env::current_exe().unwrap(), "--list"));
    let named = matches(include_str!("../../.config/nextest.toml"), r"test\(=(\S+)\)");
    assert!(!named.is_empty());
    for [name] in named {
        assert!(tests.lines().any(|line| line == format!("{name}: test")), "no test is {name}");
    }
}
