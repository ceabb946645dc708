//! What advice for Ruby rests on: the settings, the reasons, and the size of each heap.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;
use ugc_tests::{
    Fields, cases, command, compile, debian::Debian, matches, program, scratch,
    settings::assert_settings_agree, trace,
};

use crate::ruby::{WITH_LIBRARY, executable, stripped};

/// Ruby ignores the last two.
const VARIABLES: [(&str, &str); 8] = [
    ("RUBY_GC_HEAP_INIT_SLOTS", "30000"),
    ("RUBY_GC_HEAP_0_INIT_SLOTS", "20000"),
    ("RUBY_GC_HEAP_4_INIT_SLOTS", "3000"),
    ("RUBY_GC_HEAP_FREE_SLOTS_GOAL_RATIO", "0.5"),
    ("RUBY_GC_MALLOC_LIMIT_MAX", "64m"),
    ("RUBY_GC_OLDMALLOC_LIMIT", "5000000000"),
    ("RUBY_GC_HEAP_GROWTH_FACTOR", "0.5"),
    ("RUBY_GC_HEAP_FREE_SLOTS", "0"),
];

fn check_settings(ruby: &Path, library: Option<(&str, &str)>) {
    for variables in [&[][..], &VARIABLES] {
        let mut command = command!(ruby, "--disable-gems", program("settings/settings.rb"));
        let [first, changed] =
            assert_settings_agree(command.envs(variables.iter().copied().chain(library)));
        assert_eq!(first == changed, library.is_some());
    }
}

/// Ruby never says `stress`, since it names `malloc` or `newobj` first.
fn check_reasons(ruby: &Path, library: Option<(&str, &str)>) {
    let dir = scratch();
    let extension = dir.path().join("unprotect.so");
    fs::rename(compile(&dir, "unprotect.c", &["-shared", "-fPIC"]), &extension).unwrap();
    let mut command = command!(ruby, "--disable-gems", "-r", extension, program("reasons.rb"));
    let (trace, log) = trace(command.envs(library), "");
    let (pauses, mut seen) = (trace.pauses(), BTreeSet::new());
    for [cycle, gc_by, major_by] in matches(&log.stdout, r"gc (\d+) (\S+) (\S+)") {
        let steps = pauses.iter().filter(|pause| pause.number("cycle").to_string() == cycle);
        let traced = steps.map(|it| (it.text("reason"), it["major_by"].as_str().unwrap_or("-")));
        assert_eq!(BTreeSet::from_iter(traced), [(gc_by, major_by)].into(), "cycle {cycle}");
        seen.extend([gc_by, major_by]);
    }
    let has_capi = trace.only("process").text("version") < "3.4";
    assert_eq!(seen.remove("capi"), has_capi);
    let others = "- force malloc method newobj nofree oldgen oldmalloc shady";
    assert_eq!(Vec::from_iter(seen).join(" "), others);
}

fn check_size_pools(ruby: &Path, library: Option<(&str, &str)>) {
    let mut command = command!(ruby, "--disable-gems", program("size_pools.rb"));
    // Else a Ruby with one heap may add a page while it marks.
    command.env("RUBY_GC_HEAP_INIT_SLOTS", "1000000").envs(library);
    let (trace, log) = trace(&mut command, "");
    let numbers = |[line]: [&str; 1]| -> Vec<u64> {
        line.split(' ').map(|number| number.parse().unwrap()).collect()
    };
    let logged = Vec::from_iter(matches(&log.stdout, r"gc (.*)").into_iter().map(numbers));
    assert_eq!(logged.len(), 4);
    let (pauses, is_by_usdt) = (trace.pauses(), trace.only("process")["route"] == "usdt");
    for [earlier, figures] in logged.array_windows() {
        let (pools, &[cycle, increase]) = figures.as_chunks::<3>() else { panic!("{figures:?}") };
        let pools = pools.iter().zip(earlier.as_chunks::<3>().0).map(|(now, earlier)| {
            json!({"slot_bytes": now[0], "slots": now[1], "new_objects": now[2] - earlier[2]})
        });
        let mark = pauses.iter().find(|it| it["cycle"] == cycle && it["name"] == "mark").unwrap();
        assert_eq!(mark["size_pools"], json!(Vec::from_iter(pools)));
        assert_eq!(mark["malloc_increase_bytes"].as_u64(), (!is_by_usdt).then_some(increase));
    }
}

fn check(ruby: &Path) {
    check_with(ruby, None);
}

/// `library` is the variable that names a modular collector.
fn check_with(ruby: &Path, library: Option<(&str, &str)>) {
    check_settings(ruby, library);
    check_reasons(ruby, library);
    check_size_pools(ruby, library);
}

fn check_release(release: &str) {
    check(&executable(release));
    check_settings(&stripped(release).launcher(), None);
}

cases! {
    v2_7 => check_release("2.7");
    v3_1 => check_release("3.1");
    v3_3 => check_release("3.3");
    v3_4 => check_release("3.4");
    v4_0 => check_release("4.0");
    musl => check(&executable("musl"));
    clang => check(&executable("clang"));
    modular_built_in => check(&executable("modular"));
    modular_library => check_with(&executable("modular"), Some(WITH_LIBRARY));
    debian_12 => check(&PathBuf::from("/usr/bin/ruby"));
    debian_13 => check(&Debian("trixie").launcher("ruby"));
}

/// It has no figures for each pool.
#[test]
fn v3_2() {
    check_settings(&executable("3.2"), None);
    check_settings(&stripped("3.2").launcher(), None);
    check_reasons(&executable("3.2"), None);
}
