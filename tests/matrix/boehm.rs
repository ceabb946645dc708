//! Boehm's collector, against `GC_PRINT_STATS`.

use std::process::Command;

use ugc_tests::{
    build, cases, command, compile, harm, matches, modes, own_count,
    runtimes::boehm::{MARKING, check, guile},
    scratch, trace, traced_part,
};

fn debians() -> Command {
    guile("/usr/bin/guile-3.0".as_ref())
}

cases! {
    debian_12 => check(&mut debians(), "8.2.2");
    debian_13 => check(&mut guile(&build("trixie/start/guile")), "8.2.");
    conda => check(debians().env("LD_PRELOAD", build("boehm/lib/libgc.so.1")), "8.2.12");
    survives => harm::survives_attach_and_detach(
        debians().env_remove("GC_PRINT_STATS").arg("forever"),
    );
    own_count => own_count::assert_rises_with_pauses(debians().env_remove("GC_PRINT_STATS").arg("forever"), None);
    every_output => modes::assert_each_shows_every_pause(&debians(), |log| {
        traced_part(&log.stderr).matches(MARKING).count()
    });
}

#[test]
fn as_a_command_it_is_traced_from_its_start() {
    let (trace, log) = modes::trace_as_command(&debians(), "");
    assert_eq!(trace.pauses().len(), log.stderr.matches(MARKING).count());
}

#[test]
fn only_the_collection_that_the_program_asks_for_is_explicit() {
    let (trace, log) = trace(&mut debians(), "--explicit");
    let [last] = *matches(&log.stderr, r"Marking for collection #(\d+)").last().unwrap();
    assert_eq!(trace.only("gc")["cycle"].to_string(), last);
}

#[test]
fn the_incremental_mode_of_a_program_that_links_the_collector() {
    let dir = scratch();
    let mut fixture = command!(compile(&dir, "boehm.c", &["-l:libgc.a", "-Wno-unused-result"]));
    fixture.env("GC_PRINT_STATS", "1").env("GC_ENABLE_INCREMENTAL", "1");
    let (trace, log) = modes::trace_as_command(&fixture, "");
    let count = |text| log.stderr.matches(text).count();
    assert!(count(MARKING) > count("Complete collection"), "{}", log.stderr);
    assert_eq!(trace.pauses().len(), count(MARKING));
    assert_eq!(trace.stalls("operation").len(), count("Abandoned stopped marking"));
}
