//! Programs of 32 bits.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;
use ugc_tests::{
    Child, Fields, Finished, Trace, command, compile,
    custom::{self, logged, trace_with},
    harm, modes, run, scratch, ugc,
    unended::{self, Hold},
};

const GENERATION: usize = 0;
const REASON: usize = 1;
const LAYOUTS: [&[&str]; 3] = [&["-pie"], &["-fno-pie", "-no-pie"], &["-static"]];

fn compile_narrow(dir: &TempDir, source: &str, flags: &[&str]) -> PathBuf {
    // Debian has `sys/sdt.h`, which serves every CPU, only among the headers for 64 bits.
    compile(dir, source, &[&["-m32", "-idirafter/usr/include/x86_64-linux-gnu"], flags].concat())
}

/// The spans must be named by that word of each line of the log.
#[track_caller]
fn assert_labelled((trace, log): (Trace, Finished), word: usize) {
    let names = Vec::from_iter(trace.pauses().iter().map(|pause| pause.text("name")));
    let expected = Vec::from_iter(logged(&log.stdout, "collection ").iter().map(|it| it[word]));
    assert_eq!((names, expected.len()), (expected, 3));
}

#[test]
fn operations_phases_and_calls_equal_the_collectors_own_statistics() {
    for layout in LAYOUTS {
        let dir = scratch();
        let fixture = compile_narrow(&dir, "marksweep.c", layout);
        custom::check_operations(&fixture);
        custom::check_call(&fixture);
    }
}

#[test]
fn a_label_is_read_from_the_stack_a_register_or_an_operand() {
    for flags in LAYOUTS.into_iter().chain([&["-O0"][..]]) {
        let dir = scratch();
        let fixture = compile_narrow(&dir, "narrow.c", flags);
        for points in [
            &["--begin", "collect"][..],
            &["--begin", "mark"],
            &["--begin", "usdt:narrow:begin", "--end", "usdt:narrow:end"],
        ] {
            for (label, word) in [("arg0", GENERATION), ("str(arg1)", REASON)] {
                let options = [points, &["--label", label]].concat();
                assert_labelled(trace_with(&mut command!(&fixture), &options), word);
            }
        }
    }
}

#[test]
fn a_stripped_function_is_found_by_its_message() {
    for layout in LAYOUTS {
        let dir = scratch();
        let fixture = compile_narrow(&dir, "narrow.c", layout);
        run(&mut command!("strip", &fixture));
        let options = ["--begin", "string:collection %d %s", "--label", "str(arg1)"];
        assert_labelled(trace_with(&mut command!(fixture), &options), REASON);
    }
}

#[test]
fn a_label_whose_place_is_unknown_is_refused() {
    let dir = scratch();
    let target = Child::ready(&mut command!(compile_narrow(&dir, "narrow.c", &[])));
    let mut tracer = ugc(&format!("--begin sweep --label arg0 {}", target.pid()));
    Child::spawn(&mut tracer).finish().assert_failed(1, &["arguments of sweep", "not static"]);
}

#[test]
fn a_command_is_traced_from_its_start_in_a_library_too() {
    let dir = scratch();
    let library = dir.path().join("libnarrow.so");
    let compiled = compile_narrow(&dir, "narrow.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    fs::rename(compiled, &library).unwrap();
    for flags in [&[][..], &["-DPROGRAM", library.to_str().unwrap()]] {
        let program = Command::new(compile_narrow(&dir, "narrow.c", flags));
        let traced = modes::trace_as_command(&program, "--begin collect --label str(arg1)");
        assert_labelled(traced, REASON);
    }
}

#[test]
fn a_span_that_does_not_end_is_shown_and_the_program_left_as_it_was() {
    let dir = scratch();
    let fixture = compile_narrow(&dir, "escapes.c", &["-pthread", "-Wno-clobbered"]);
    unended::check(&mut command!(&fixture), Hold::ByItself, "symbols", "--begin collect");

    let target = Child::ready(&mut command!(fixture));
    run(&mut ugc(&format!("--begin collect -d 10ms {}", target.pid())));
    assert!(!harm::has_breakpoints(target.pid()));
}
