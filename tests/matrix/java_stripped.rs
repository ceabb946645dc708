//! JVMs that have neither symbols nor USDT probes.

use std::{cell::RefCell, path::Path};

use ugc_tests::{
    Fields, build, cases,
    runtimes::java::{self, Jvm, stalls, stripped::PROBED_OTHERWISE},
    substitute::{Substitute, file_in},
    wrapped,
};

fn stripped(release: u32) -> Substitute {
    let home = build(&format!("java-{release}"));
    Substitute::stripped(&home.join("bin/java"), &file_in(&home, "libjvm.so"))
}

fn check_addresses(release: u32) {
    let jvms = RefCell::new(Vec::new());
    let start = |java: &Path| {
        let mut jvms = jvms.borrow_mut();
        wrapped(&["env"], jvms.push_mut(Jvm::new(java, "G1", "Collect", &[])).command())
    };
    let in_this_release: &[&str] = match release {
        // It is probed at its USDT probes, which are within the functions that stand in for them.
        8 => &["Operation", "Gc", "Manager", "Cause", "Pool"],
        // With symbols, this probe also reads the variables of GCLocker.
        11 => &["GcEnd"],
        _ => &[],
    };
    stripped(release)
        .assert_probed_as_by_symbols(start, &[&PROBED_OTHERWISE, in_this_release].concat());
}

fn check(release: u32, collector: &str) {
    java::stripped::check(&stripped(release), release, collector);
}

fn check_without_heap(release: u32, collector: &str) {
    java::stripped::check_without_heap(&stripped(release), release, collector);
}

cases! {
    v8_addresses => check_addresses(8);
    v11_addresses => check_addresses(11);
    v17_addresses => check_addresses(17);
    v21_addresses => check_addresses(21);
    v25_addresses => check_addresses(25);
    v8_g1 => check_without_heap(8, "G1");
    v11_g1 => check_without_heap(11, "G1");
    v17_g1 => check_without_heap(17, "G1");
    v25_g1 => check_without_heap(25, "G1");
    v11_cms => check(11, "ConcMarkSweep");
    v17_parallel => check(17, "Parallel");
    v21_shenandoah => check(21, "Shenandoah");
    v21_serial => check(21, "Serial");
    v25_z => check(25, "Z");
    v11_stops => stalls::check_every_stop(&stripped(11).launcher(), "Parallel", &[]);
    v25_stops => stalls::check_every_stop(&stripped(25).launcher(), "G1", &[]);
}

#[test]
fn an_unknown_release_keeps_its_kinds_and_its_pools() {
    let java = stripped(25).and_altered("25.0.2-internal", "99.0.2-internal");
    let (trace, jvm, output) = java::stripped::run(&java, "Serial");
    assert_eq!(trace.only("process").text("version"), "99.0.2");
    java::check_pauses("stripped java 99", &trace.pauses(), &jvm);
    java::check_pools("stripped java 99", &trace, &output);
}
