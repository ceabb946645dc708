use ugc_tests::{
    cases,
    runtimes::java::{self, Jvm, stalls},
    stacks::{self, Code},
};

use crate::{BOOKWORM, TRIXIE, survives};

cases! {
    v17_g1 => BOOKWORM.check_java(17, "G1");
    v25_serial => TRIXIE.check_java(25, "Serial");
    v21_by_symbols => java::check("java 21", &TRIXIE.launcher("java-21"), "Parallel", "symbols", "--why");
    v25_stripped => java::stripped::check(&TRIXIE.stripped_java(25), 25, "Serial");
    v25_stops => TRIXIE.check_java_stops(25);
    v21_allocation_stalls => stalls::check_shenandoah(&TRIXIE.launcher("java-21"));
    v17_interpreted_stacks => stacks::check_java(&BOOKWORM.launcher("java-17"), "Serial", Code::Interpreted);
    v25_compiled_stacks => stacks::check_java(&TRIXIE.launcher("java-25"), "G1", Code::C2);
    busy => survives(Jvm::new(&TRIXIE.launcher("java-25"), "G1", "Collect", &["-Dendless=true"]).command());
}
