use ugc_tests::{build, cases, runtimes::node};

fn check(release: u32) {
    node::check(&format!("node {release}"), &build(&format!("node-{release}/bin/node")));
}

cases! {
    v16 => check(16);
    v18 => check(18);
    v20 => check(20);
    v22 => check(22);
    v24 => check(24);
    v26 => check(26);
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
