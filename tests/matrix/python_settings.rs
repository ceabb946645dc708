//! CPython's settings, against those that its module `gc` reports.

use std::process::Command;

use ugc_tests::{
    build, cases, command, compile,
    debian::Debian,
    program, scratch,
    settings::assert_settings_agree,
    substitute::{Substitute, file_in},
};

fn agree(python: &mut Command, collector: &str) {
    let [first, changed] = assert_settings_agree(python.arg(program("settings/settings.py")));
    assert_eq!(first["collector"], collector);
    assert_eq!(changed["settings"]["threshold0"], 12345);
}

fn check(release: &str, collector: &str) {
    agree(&mut command!(build(&format!("python-{release}/bin/python3"))), collector);
}

/// A shared library reaches its variables in another way.
fn check_stripped_library(release: &str, collector: &str) {
    let (dir, home) = (scratch(), build(&format!("python-{release}")));
    let library = file_in(&home.join("lib"), "libpython3.*.so.1.0");
    let embedder = compile(&dir, "launcher.c", &[&format!("-DLIBRARY={library:?}")]);
    let stripped = Substitute::stripped(&embedder, &library);
    agree(command!(stripped.launcher()).env("PYTHONHOME", home), collector);
}

cases! {
    debian => agree(&mut command!("/usr/bin/python3"), "generational");
    debian_13 => agree(&mut command!(Debian("trixie").launcher("python")), "generational");
    v3_8 => check("3.8", "generational");
    v3_9 => check("3.9", "generational");
    v3_10 => check("3.10", "generational");
    v3_11 => check("3.11", "generational");
    v3_12 => check("3.12", "generational");
    v3_13 => check("3.13", "generational");
    v3_13_free_threaded => check("3.13t", "free-threaded");
    v3_14_incremental => check("3.14.0", "incremental");
    v3_14 => check("3.14", "generational");
    v3_14_free_threaded => check("3.14t", "free-threaded");
    v3_15 => check("3.15", "generational");
    lto => check("lto", "generational");
    clang => check("clang", "generational");
    musl => check("musl", "generational");
    v3_8_stripped_library => check_stripped_library("3.8", "generational");
    v3_9_stripped_library => check_stripped_library("3.9", "generational");
    v3_14_stripped_library => check_stripped_library("3.14", "generational");
}

/// No option of CPython sets these, so the nearest is a change before the attach.
#[test]
fn set_before_the_attach() {
    let start = "import gc, runpy, sys; gc.set_threshold(0, 7, 8); runpy.run_path(sys.argv[1])";
    agree(&mut command!(build("python-3.13/bin/python3"), "-c", start), "generational");
}
