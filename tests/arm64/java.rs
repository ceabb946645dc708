use ugc_tests::{
    cases,
    runtimes::java,
    stacks::{self, Code},
};

use crate::{BOOKWORM, TRIXIE};

cases! {
    v17_g1 => BOOKWORM.check_java(17, "G1");
    v21_by_symbols => java::check("java 21", &TRIXIE.launcher("java-21"), "Parallel", "symbols", "");
    v25_stripped => java::stripped::check(&TRIXIE.stripped_java(25), 25, "Serial");
    v25_stops => TRIXIE.check_java_stops(25);
    v25_compiled_stacks => stacks::check_java(&TRIXIE.launcher("java-25"), "G1", Code::C2);
}
