//! Custom probes, and the instructions that may not get one.

use ugc_tests::{
    Child, Fields, attach, cases, command, custom, trace, ugc,
    unended::{self, next_record},
};

use crate::prebuilt;

cases! {
    a_call_with_a_signed_return_address => custom::check_call(&prebuilt("marksweep"));
    operands => custom::check_operands(&prebuilt("arm64"));
    held => unended::check_held(&mut command!(prebuilt("escapes")), "--begin collect");
}

#[test]
fn a_call_that_is_left_by_longjmp_is_seen_to_be() {
    let mut target = Child::ready(&mut command!(prebuilt("escapes")));
    let mut tracer = attach(&target, "--format json --begin collect");
    target.send("go");
    next_record(&mut tracer, "ongoing");
    target.send("jump");
    assert_eq!(next_record(&mut tracer, "stall")["reason"], "end-unseen");
}

#[test]
fn what_would_harm_the_program_or_fail_is_refused_with_the_cause() {
    let mut target = Child::ready(&mut command!(prebuilt("arm64")));
    for (options, cause) in [
        ("--phase usdt:test:inside --label arg0", "exclusive load and its store"),
        ("--begin exclusive", "exclusive load and its store"),
        ("--begin authenticated", "authenticates a pointer"),
        ("--begin literal", "load of a literal"),
        ("--begin called_back --end pooled", "with BTI"),
        ("--begin skipping", "with BTI"),
        ("--begin switching", "with BTI"),
    ] {
        let finished = Child::spawn(&mut ugc(&format!("{options} {}", target.pid()))).finish();
        finished.assert_failed(1, &["cannot be probed safely", cause]);
    }
    target.send("go");
    target.finish().succeeded();
}

#[test]
fn data_that_looks_like_an_exit_gets_no_probe() {
    let (trace, log) = trace(&mut command!(prebuilt("arm64")), "--begin pooled");
    assert!(log.stdout.contains("pooled 17ffff00\n"), "{}", log.stdout);
    assert_eq!(trace.pauses().len(), 1);
}

#[test]
fn an_argument_on_the_stack_is_a_label() {
    let (trace, _) = trace(&mut command!(prebuilt("arm64")), "--begin many --label arg9");
    assert_eq!(trace.only("gc").text("name"), "99");
}

#[test]
fn an_empty_function_is_probed_if_it_is_only_called_directly() {
    let (trace, _) =
        trace(&mut command!(prebuilt("arm64")), "--begin called_directly --end pooled");
    assert_eq!(trace.pauses().len(), 1);
}
