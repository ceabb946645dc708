//! A machine like Graviton 2, with Linux 6.1, which attaches by perf uprobes.

use ugc_tests::{
    cases, command, custom,
    runtimes::{go, php, python},
    stacks, trace, why,
};

use crate::{BOOKWORM, machine, prebuilt, running};

#[test]
fn it_has_pages_of_4k_and_signs_no_pointers() {
    assert_eq!(machine::page_bytes(), 4 << 10);
    assert!(!machine::features().contains(" paca"), "{}", machine::features());
}

#[test]
fn without_bti_an_empty_function_is_probed_however_it_is_called() {
    let (trace, _) = trace(&mut command!(prebuilt("arm64")), "--begin called_back --end pooled");
    assert_eq!(trace.pauses().len(), 1);
}

/// Of all ugc's programs, this is the closest to the limits of the verifier.
#[test]
fn why_tells_of_sleep() {
    let trace = why::pauses(&BOOKWORM.launcher("python"), "sleep", "/tmp", |_| {});
    why::assert_mostly(&trace, "blocked");
}

cases! {
    usdt => python::check("python", &mut command!(BOOKWORM.launcher("python")), "usdt", "");
    symbols => php::check(&BOOKWORM.launcher("php"));
    calls => go::check("Go", "1.26", &prebuilt("collect-1.26"));
    operands => custom::check_operands(&prebuilt("arm64"));
    walks => stacks::check_compiled_go(&prebuilt("stacks-1.26"));
    busy => running::survives(&mut running::python());
}
