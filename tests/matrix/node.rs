use std::path::{Path, PathBuf};

use ugc_tests::{
    build, cases, command, program,
    runtimes::{node, node_marking},
    substitute::{Substitute, file_in},
};

pub fn executable(release: u32) -> PathBuf {
    build(&format!("node-{release}/bin/node"))
}

/// As its makers build it, and as the image node:24 has it.
pub fn official() -> PathBuf {
    build("node-official/bin/node")
}

fn check(release: u32) {
    check_build(&format!("node {release}"), &executable(release));
}

fn check_build(label: &str, node: &Path) {
    node::check(label, node, "symbols");
    node_marking::check(node);
}

pub fn stripped(release: u32) -> Substitute {
    let library = file_in(&build(&format!("node-{release}/lib")), "libnode.so");
    Substitute::stripped(&executable(release), &library)
}

fn start(node: &Path) -> std::process::Command {
    command!(node, "--expose-gc", program("collect.js"))
}

/// Up to Node 22, V8's functions are exported. From Node 20 the getter of the capacity is not.
fn check_exports(release: u32) {
    let lacking: &[&str] = if release < 20 { &[] } else { &["Capacity"] };
    stripped(release).assert_probed_as_by_symbols(start, lacking);
}

/// A pause then begins in the caller of the function that has a symbol.
fn check_stripped(release: u32) {
    let stripped = stripped(release);
    stripped.assert_probed_as_by_symbols(start, &["Begin", "Capacity"]);
    node::check(&format!("node {release}, stripped"), &stripped.launcher(), "code");
    node_marking::check(&stripped.launcher());
}

cases! {
    v16 => check(16);
    v18 => check(18);
    v20 => check(20);
    v22 => check(22);
    v24 => check(24);
    v26 => check(26);
    official_build => check_build("node, official", &official());
    musl => check_build("node for musl", &crate::musl::node().launcher());
    v16_stripped => check_exports(16);
    v18_stripped => check_exports(18);
    v20_stripped => check_exports(20);
    v22_stripped => check_exports(22);
    v24_stripped => check_stripped(24);
    v26_stripped => check_stripped(26);
}

#[test]
fn minor_mark_sweep() {
    let trace = node::check_kinds_and_reasons(
        "node 24 --minor-ms",
        &build("node-24/bin/node"),
        &["--minor-ms"],
    );
    assert!(trace.pauses().iter().any(|pause| pause["description"] == "GC minor mark-sweep"));
}
