//! The other builds and the slow checks: `cargo xtask vm arm64 --test more::`.

use ugc_tests::{
    build, cases, command, custom,
    debian::Debian,
    program,
    runtimes::{boehm, go_stops, java::stalls, node, node_marking, pypy, racket, ruby},
    stacks::{self, Code},
    substitute::Substitute,
    unended, why,
};

use crate::{BOOKWORM, TRIXIE, go, prebuilt, python};

fn check_go_stops(release: &str) {
    let executable = prebuilt(&format!("collect-{release}"));
    go_stops::check_every_reason(&format!("Go {release}"), release, &executable, false);
}

fn check_held_python(release: &str) {
    unended::check_flag(&mut command!(python::conda(release), program("finalizer.py")));
}

cases! {
    custom_operations_and_phases => custom::check_operations(&prebuilt("marksweep"));
    go_1_16 => go::check("1.16");
    go_1_19_stops => check_go_stops("1.19");
    go_1_24 => go::check("1.24");
    go_1_24_stacks => stacks::check_compiled_go(&prebuilt("stacks-1.24"));
    go_1_24_stops => check_go_stops("1.24");
    go_1_25_stacks => stacks::check_compiled_go(&prebuilt("stacks-1.25"));
    java_17_interpreted_stacks => stacks::check_java(&BOOKWORM.launcher("java-17"), "Serial", Code::Interpreted);
    java_21_compiled_stacks => stacks::check_java(&TRIXIE.launcher("java-21"), "Parallel", Code::C1);
    java_21_allocation_stalls => stalls::check_shenandoah(&TRIXIE.launcher("java-21"));
    java_25_serial => TRIXIE.check_java(25, "Serial");
    node_18 => BOOKWORM.check_node("symbols");
    node_20_marking => node_marking::check(&TRIXIE.launcher("node"));
    node_of_sid => node::check("sid's node", &Debian("sid").launcher("node"), "code");
    python_3_9 => python::check("3.9");
    python_3_10 => python::check("3.10");
    python_3_14 => python::check("3.14");
    python_3_14_free_threaded => python::check("3.14t");
    python_3_10_held => check_held_python("3.10");
    python_3_12_held => check_held_python("3.12");
    python_3_14_held => check_held_python("3.14");
    python_3_13_stacks => stacks::check_python(&mut command!(TRIXIE.launcher("python")));
    php_8_2_stacks => stacks::check_php(&BOOKWORM.launcher("php"), &["-n"]);
    ruby_3_1_stacks => stacks::check_ruby(&BOOKWORM.launcher("ruby"), &[]);
    boehm => boehm::check(&mut boehm::guile(&BOOKWORM.launcher("guile")), "8.2.");
    pypy => pypy::check(&BOOKWORM.launcher("pypy"));
    racket => racket::check_without_heap("racket", &BOOKWORM.launcher("racket"));
    spidermonkey => BOOKWORM.check_gjs();
}

#[test]
fn why_tells_work_from_sleep() {
    let pauses = |case| why::pauses(&BOOKWORM.launcher("python"), case, "/tmp", |_| {});
    why::assert_mostly(&pauses("emulated"), "gc-work");
    why::assert_mostly(&pauses("sleep"), "blocked");
}

#[test]
fn ruby_3_1_stripped() {
    let library = build("bookworm/usr/lib/aarch64-linux-gnu/libruby-3.1.so.3.1");
    let stripped = Substitute::stripped(&BOOKWORM.launcher("ruby"), &library);
    ruby::check("ruby 3.1, stripped", &mut command!(stripped.launcher()), "code");
}
