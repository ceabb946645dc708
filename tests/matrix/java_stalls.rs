use std::path::PathBuf;

use serde_json::Value;
use ugc_tests::{Fields, build, cases, runtimes::java::stalls};

fn java(release: u32) -> PathBuf {
    build(&format!("java-{release}/bin/java"))
}

fn stops(release: u32, collector: &str, flags: &[&str]) {
    stalls::check_every_stop(&java(release), collector, flags);
}

cases! {
    v8_serial => stops(8, "Serial", &[]);
    v8_parallel => stops(8, "Parallel", &[]);
    v8_cms => stops(8, "ConcMarkSweep", &[]);
    v8_g1 => stops(8, "G1", &[]);
    v11_serial => stops(11, "Serial", &[]);
    v11_parallel => stops(11, "Parallel", &[]);
    v11_cms => stops(11, "ConcMarkSweep", &[]);
    v11_g1 => stops(11, "G1", &[]);
    v11_z => stops(11, "Z", &[]);
    v17_serial => stops(17, "Serial", &[]);
    v17_parallel => stops(17, "Parallel", &[]);
    v17_g1 => stops(17, "G1", &[]);
    v17_z => stops(17, "Z", &[]);
    v17_shenandoah => stops(17, "Shenandoah", &[]);
    v21_serial => stops(21, "Serial", &[]);
    v21_parallel => stops(21, "Parallel", &[]);
    v21_g1 => stops(21, "G1", &[]);
    v21_z => stops(21, "Z", &[]);
    v21_generational_z => stops(21, "Z", &["-XX:+ZGenerational"]);
    v21_shenandoah => stops(21, "Shenandoah", &[]);
    v25_serial => stops(25, "Serial", &[]);
    v25_parallel => stops(25, "Parallel", &[]);
    v25_g1 => stops(25, "G1", &[]);
    v25_z => stops(25, "Z", &[]);
    v25_shenandoah => stops(25, "Shenandoah", &[]);

    v11_zgc_allocation => stalls::check_zgc(&java(11), &[]);
    v17_zgc_allocation => stalls::check_zgc(&java(17), &[]);
    v21_zgc_allocation => stalls::check_zgc(&java(21), &[]);
    v21_generational_zgc_allocation => stalls::check_zgc(&java(21), &["-XX:+ZGenerational"]);
    v25_zgc_allocation => stalls::check_zgc(&java(25), &[]);

    v21_shenandoah_allocation => stalls::check_shenandoah(&java(21));
    v25_shenandoah_allocation => stalls::check_shenandoah(&java(25));

    v8_parallel_gc_locker => stalls::check_gc_locker(&java(8), "Parallel");
    v11_serial_gc_locker => stalls::check_gc_locker(&java(11), "Serial");
    v21_g1_gc_locker => stalls::check_gc_locker(&java(21), "G1");
    v25_parallel_gc_locker => stalls::check_gc_locker(&java(25), "Parallel");

    v11_serial_growth => stalls::check_growth(&java(11));
    v21_serial_growth => stalls::check_growth(&java(21));

    v11_g1_evacuation_failure => stalls::check_evacuation_failures(&java(11), "G1");
    v21_g1_evacuation_failure => stalls::check_evacuation_failures(&java(21), "G1");
    v25_g1_evacuation_failure => stalls::check_evacuation_failures(&java(25), "G1");
}

#[test]
fn a_step_of_zgc_that_gc_locker_cancels_is_no_pause() {
    let run = stalls::run(&java(11), "Z", &[], "", &["deflate"]);
    assert_eq!(run.trace.pauses().len(), run.jvm.pauses().len(), "{}", run.jvm.log());
    let is_cancelled = |stall: &Value| stall.text("description").ends_with("without a pause");
    assert!(run.trace.stalls("operation").into_iter().any(is_cancelled));
}
