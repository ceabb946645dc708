//! A JVM's flags against its management beans, and the calls of `System.gc()` that are the JDK's own.

use std::path::{Path, PathBuf};

use ugc_tests::{
    build, cases,
    runtimes::java::Jvm,
    settings::assert_settings_agree,
    substitute::{Substitute, file_in},
    trace,
};

const OF_ALL: &str = "MaxHeapSize,InitialHeapSize,MetaspaceSize,MaxMetaspaceSize";
/// Each collector, more options for it, and the flags that ugc must then show, and no others.
const SETUPS: [(&str, &str, &str); 7] = [
    ("Serial", "", "UseSerialGC,NewSize,MaxNewSize,SurvivorRatio"),
    (
        "Parallel",
        "-XX:ParallelGCThreads=5 -XX:MaxMetaspaceSize=80m -XX:MaxDirectMemorySize=5g",
        "NewSize,MaxNewSize,ParallelGCThreads,InitialSurvivorRatio,UseAdaptiveSizePolicy,\
         MaxDirectMemorySize",
    ),
    ("ConcMarkSweep", "", "NewSize,MaxNewSize,SurvivorRatio,ParallelGCThreads,ConcGCThreads"),
    (
        "G1",
        "-XX:ActiveProcessorCount=24",
        "ParallelGCThreads,ConcGCThreads,G1HeapRegionSize,MaxGCPauseMillis,\
         InitiatingHeapOccupancyPercent",
    ),
    (
        "G1",
        "-Xmn16m -XX:G1HeapRegionSize=2m -XX:MaxRAMPercentage=12.5 -XX:+DisableExplicitGC",
        "ParallelGCThreads,ConcGCThreads,G1HeapRegionSize,MaxGCPauseMillis,\
         InitiatingHeapOccupancyPercent,NewSize,MaxNewSize,MaxRAMPercentage,DisableExplicitGC",
    ),
    ("Z", "", "ParallelGCThreads,ConcGCThreads,ZGenerational,ZCollectionInterval"),
    ("Shenandoah", "-XX:SoftMaxHeapSize=64m", "ParallelGCThreads,ConcGCThreads,SoftMaxHeapSize"),
];

fn check(java: &Path, lacking: &[&str]) {
    for (collector, options, shown) in SETUPS.iter().filter(|setup| !lacking.contains(&setup.0)) {
        let shown = format!("-Dflags={OF_ALL},{shown}");
        let flags = Vec::from_iter(options.split_whitespace().chain([&*shown]));
        let mut jvm = Jvm::new(java, collector, "settings/Settings", &flags);
        let [first, changed] = assert_settings_agree(jvm.command());
        assert_ne!(first, changed);
    }
}

fn java(release: u32) -> PathBuf {
    build(&format!("java-{release}/bin/java"))
}

fn stripped(release: u32) -> Substitute {
    Substitute::stripped(&java(release), &file_in(&build(&format!("java-{release}")), "libjvm.so"))
}

fn check_direct_memory(java: &Path, collector: &str, options: &str) {
    let mut jvm = Jvm::new(java, collector, "Direct", &["-XX:MaxDirectMemorySize=8m"]);
    let (trace, _) = trace(jvm.command(), &format!("--concurrent {options}"));
    let all = trace.of_type("gc");
    let called_for = all.into_iter().filter(|span| span["reason"] == "System.gc()");
    let mut lacked = Vec::from_iter(called_for.map(|span| span["asked_for"].as_str()));
    // Parallel may run a minor collection before each full one.
    lacked.dedup();
    assert_eq!(lacked, [None, Some("direct memory"), None], "{}", jvm.log());
}

cases! {
    v8 => check(&java(8), &["Z", "Shenandoah"]);
    v11 => check(&java(11), &["Shenandoah"]);
    v17 => check(&java(17), &["ConcMarkSweep"]);
    v21 => check(&java(21), &["ConcMarkSweep"]);
    v24 => check(&java(24), &["ConcMarkSweep"]);
    v25 => check(&java(25), &["ConcMarkSweep"]);
    temurin => check(&crate::java::temurin().join("bin/java"), &["ConcMarkSweep"]);
    debians => check("/usr/bin/java".as_ref(), &["ConcMarkSweep"]);
    v8_stripped => check(&stripped(8).launcher(), &["Z", "Shenandoah"]);
    v25_stripped => check(&stripped(25).launcher(), &["ConcMarkSweep"]);
    v8_direct_memory_by_stack => check_direct_memory(&java(8), "Serial", "--stack");
    v11_direct_memory => check_direct_memory(&java(11), "Parallel", "");
    v17_direct_memory => check_direct_memory(&java(17), "G1", "");
    v21_direct_memory => check_direct_memory(&java(21), "Shenandoah", "");
    v25_direct_memory => check_direct_memory(&java(25), "Z", "");
    v25_stripped_direct_memory => check_direct_memory(&stripped(25).launcher(), "Serial", "");
}
