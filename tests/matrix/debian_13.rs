use ugc_tests::{cases, debian::Debian};

const TRIXIE: Debian = Debian("trixie");

cases! {
    gjs => TRIXIE.check_gjs();
    go => TRIXIE.check_go("1.24");
    java_21_g1 => TRIXIE.check_java(21, "G1");
    java_25_g1 => TRIXIE.check_java(25, "G1");
    java_25_serial => TRIXIE.check_java(25, "Serial");
    java_25_stops => TRIXIE.check_java_stops(25);
    java_25_stripped => TRIXIE.check_stripped_java(25);
    node => TRIXIE.check_node("symbols");
    php => TRIXIE.check_php();
    python => TRIXIE.check_python();
    racket => TRIXIE.check_racket();
    ruby => TRIXIE.check_ruby();
}
