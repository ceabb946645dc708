//! Checks the runtimes of Debian unstable against their own logs: `cargo xtask sid`.

use ugc_tests::{cases, debian::Debian};

const SID: Debian = Debian("sid");

cases! {
    gjs => SID.check_gjs();
    go => SID.check_go("1.27");
    java_26_serial => SID.check_java(26, "Serial");
    java_26_parallel => SID.check_java(26, "Parallel");
    java_26_g1 => SID.check_java(26, "G1");
    java_26_z => SID.check_java(26, "Z");
    java_26_shenandoah => SID.check_java(26, "Shenandoah");
    java_27_serial => SID.check_java(27, "Serial");
    java_27_parallel => SID.check_java(27, "Parallel");
    java_27_g1 => SID.check_java(27, "G1");
    java_27_z => SID.check_java(27, "Z");
    java_27_shenandoah => SID.check_java(27, "Shenandoah");
    java_28_serial => SID.check_java(28, "Serial");
    java_28_parallel => SID.check_java(28, "Parallel");
    java_28_g1 => SID.check_java(28, "G1");
    java_28_z => SID.check_java(28, "Z");
    java_28_shenandoah => SID.check_java(28, "Shenandoah");
    java_26_stops => SID.check_java_stops(26);
    java_27_stops => SID.check_java_stops(27);
    java_28_stops => SID.check_java_stops(28);
    java_26_stripped => SID.check_stripped_java(26);
    java_27_stripped => SID.check_stripped_java(27);
    java_28_stripped => SID.check_stripped_java(28);
    node => SID.check_node("code");
    php => SID.check_php();
    python => SID.check_python();
    racket => SID.check_racket();
    ruby => SID.check_ruby();
}
