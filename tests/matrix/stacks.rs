//! Each build's stacks, against its own backtraces.

use std::path::PathBuf;

use ugc_tests::{
    build, cases, command, compile, scratch,
    stacks::{self, Code::*},
    substitute::{Substitute, file_in},
};

fn check_go(release: &str) {
    let toolchain = build(&format!("go-{release}/bin/go"));
    stacks::check_go(&toolchain, &["-ldflags=-s -w"]);
}

fn python(release: &str) -> PathBuf {
    build(&format!("python-{release}/bin/python3"))
}

fn check_python(release: &str) {
    stacks::check_python(&mut command!(python(release)));
    let stripped = Substitute::stripped(&python(release), &python(release));
    stacks::check_python(&mut command!(stripped.launcher()));
}

fn check_shared_python(release: &str) {
    let (dir, home) = (scratch(), build(&format!("python-{release}")));
    let library = file_in(&home.join("lib"), "libpython3.*.so.1.0");
    let embedder = compile(&dir, "launcher.c", &[&format!("-DLIBRARY={library:?}")]);
    stacks::check_python(command!(embedder).env("PYTHONHOME", home));
}

fn java(release: u32) -> PathBuf {
    build(&format!("java-{release}/bin/java"))
}

fn check_java(release: u32) {
    for (collector, code) in [("Serial", Interpreted), ("Parallel", C1), ("G1", C2)] {
        stacks::check_java(&java(release), collector, code);
    }
}

fn check_stripped_java(release: u32) {
    let library = file_in(&build(&format!("java-{release}")), "libjvm.so");
    stacks::check_java(&Substitute::stripped(&java(release), &library).launcher(), "Serial", C2);
}

fn ruby(release: &str) -> PathBuf {
    build(&format!("ruby-{release}/bin/ruby"))
}

fn check_ruby(release: &str) {
    stacks::check_ruby(&ruby(release), &[]);
    let library = file_in(&build(&format!("ruby-{release}/lib")), "libruby.so");
    stacks::check_ruby(&Substitute::stripped(&ruby(release), &library).launcher(), &[]);
}

fn in_debian_13(name: &str) -> PathBuf {
    build(&format!("trixie/start/{name}"))
}

cases! {
    go_1_13 => check_go("1.13");
    go_1_15 => check_go("1.15");
    go_1_16 => check_go("1.16");
    go_1_17 => check_go("1.17");
    go_1_18 => check_go("1.18");
    go_1_19 => check_go("1.19");
    go_1_20 => check_go("1.20");
    go_1_21 => check_go("1.21");
    go_1_22 => check_go("1.22");
    go_1_23 => check_go("1.23");
    go_1_24 => check_go("1.24");
    go_1_25 => check_go("1.25");
    go_1_26 => check_go("1.26");
    go_1_17_pie => stacks::check_go(&build("go-1.17/bin/go"), &["-buildmode=pie"]);
    go_1_26_pie => stacks::check_go(&build("go-1.26/bin/go"), &["-buildmode=pie", "-trimpath"]);

    python_3_8 => check_python("3.8");
    python_3_9 => check_python("3.9");
    python_3_10 => check_python("3.10");
    python_3_11 => check_python("3.11");
    python_3_12 => check_python("3.12");
    python_3_13 => check_python("3.13");
    python_3_13t => check_python("3.13t");
    python_3_14_0 => check_python("3.14.0");
    python_3_14 => check_python("3.14");
    python_3_14t => check_python("3.14t");
    python_3_15 => check_python("3.15");
    python_lto => stacks::check_python(&mut command!(python("lto")));
    python_clang => check_python("clang");
    python_musl => stacks::check_python(&mut command!(python("musl")));
    python_3_9_shared => check_shared_python("3.9");
    python_3_12_shared => check_shared_python("3.12");
    python_3_14_shared => check_shared_python("3.14");

    java_8 => check_java(8);
    java_11 => check_java(11);
    java_17 => check_java(17);
    java_21 => check_java(21);
    java_24 => stacks::check_java(&java(24), "G1", C2);
    java_25 => check_java(25);
    java_temurin => stacks::check_java(&crate::java::temurin().join("bin/java"), "G1", C2);
    java_musl => stacks::check_java(&crate::musl::java(&scratch()).launcher(), "G1", C2);
    java_8_stripped => check_stripped_java(8);
    java_11_stripped => check_stripped_java(11);
    java_25_stripped => check_stripped_java(25);
    java_11_z => stacks::check_java(&java(11), "Z", C2);
    java_21_shenandoah => stacks::check_java(&java(21), "Shenandoah", C2);
    java_25_z => stacks::check_java(&java(25), "Z", C1);

    php_7_4 => stacks::check_php(&build("php-7.4/bin/php"), &["-n"]);
    php_8_5 => stacks::check_php(&build("php-8.5/bin/php"), &["-n"]);
    php_musl => stacks::check_php(&build("php-musl/bin/php"), &["-n"]);
    php_static => stacks::check_php(&crate::php::stripped_static("musl").launcher(), &["-n"]);
    php_thread_safe => stacks::check_php(&build("php-zts/bin/php"), &["-n"]);
    php_thread_safe_static => stacks::check_php(&crate::php::stripped_static("zts").launcher(), &["-n"]);
    php_in_a_thread => stacks::check_php(&crate::php::threaded_host(&scratch()), &["1"]);

    ruby_2_7 => check_ruby("2.7");
    ruby_3_1 => check_ruby("3.1");
    ruby_3_2 => check_ruby("3.2");
    ruby_3_3 => check_ruby("3.3");
    ruby_3_4 => check_ruby("3.4");
    ruby_4_0 => check_ruby("4.0");
    ruby_musl => check_ruby("musl");
    ruby_clang => stacks::check_ruby(&ruby("clang"), &[]);
    ruby_modular_built_in => stacks::check_ruby(&ruby("modular"), &[]);
    ruby_modular_library => stacks::check_ruby_in(command!(ruby("modular")).envs([crate::ruby::WITH_LIBRARY]));
    ruby_4_0_yjit => stacks::check_ruby(&ruby("4.0"), &["--yjit", "--yjit-call-threshold=1"]);

    debian_13_go => stacks::check_go(&in_debian_13("go"), &[]);
    debian_13_java_21 => stacks::check_java(&in_debian_13("java-21"), "G1", C2);
    debian_13_java_25 => stacks::check_java(&in_debian_13("java-25"), "G1", C1);
    debian_13_php => stacks::check_php(&in_debian_13("php"), &["-n"]);
    debian_13_python => stacks::check_python(&mut command!(in_debian_13("python")));
    debian_13_ruby => stacks::check_ruby(&in_debian_13("ruby"), &[]);
}
