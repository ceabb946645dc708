//! In each release: the live heap against the runtime's own figure, and the end of a full heap.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::Value;
use ugc_tests::{
    Fields, Trace, attach, build, cases,
    keeper::{Keeper, Queue},
};

use crate::ruby;

const STEADY: Queue = Queue::leaking(8, 0);

fn check_marked_slots(release: &str) {
    let (mut keeping, _) = Keeper::ruby(ruby::executable(release)).start(STEADY, None);
    let tracer = attach(&keeping.child, "--format json");
    let live_bytes = keeping.measure();
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    let asked_for = trace.pauses().into_iter().filter(|pause| pause["explicit"] == true);
    let marked = asked_for.filter_map(|pause| pause["marked_slots"].as_u64()).next_back();
    assert_eq!(marked.map(|slots| slots * 40), Some(live_bytes));
}

fn check_php(php: PathBuf) {
    let keeper = Keeper::php(php, "-dmemory_limit=64M");
    let (mut keeping, _) = keeper.start(STEADY, None);
    let record = attach(&keeping.child, "--format json").wait_for("\"heap_bytes\"");
    let traced = record.parse::<Value>().unwrap().number("heap_bytes");
    // It makes garbage in cycles, of which a collection frees under a megabyte.
    assert!(traced.abs_diff(keeping.measure()) < 2 << 20, "{traced}");
    keeper.check_exhaustion("exhausted");
}

fn java(release: u32, collector: &str) {
    let flags = format!("-Xmx64m -XX:+Use{collector}GC");
    Keeper::java(build(&format!("java-{release}/bin/java")), &flags).check_exhaustion("Java heap");
}

fn node(release: u32) {
    let node = build(&format!("node-{release}/bin/node"));
    Keeper::node(node, "--max-old-space-size=64").check_exhaustion("FATAL ERROR: ");
}

fn dotnet(release: u32) {
    Keeper::dotnet(release, "DOTNET_GCHeapHardLimit=4000000").check_exhaustion("OutOfMemory");
}

cases! {
    dotnet_6 => dotnet(6);
    dotnet_8 => dotnet(8);
    dotnet_9 => dotnet(9);
    dotnet_10 => dotnet(10);
    java_8 => java(8, "Serial");
    java_11 => java(11, "G1");
    java_21 => java(21, "Z");
    java_25 => java(25, "Shenandoah");
    node_16 => node(16);
    node_22 => node(22);
    node_26 => node(26);
    php_7_4 => check_php(build("php-7.4/bin/php"));
    php_debians_stripped => check_php("php8.2".into());
    php_8_5 => check_php(build("php-8.5/bin/php"));
    ruby_2_7 => check_marked_slots("2.7");
    ruby_3_1 => check_marked_slots("3.1");
    ruby_3_2 => check_marked_slots("3.2");
    ruby_3_3 => check_marked_slots("3.3");
    ruby_3_4 => check_marked_slots("3.4");
    ruby_4_0 => check_marked_slots("4.0");
}
