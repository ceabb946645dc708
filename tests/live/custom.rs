//! Collectors that ugc doesn't know.

use ugc_tests::{
    Child, Fields, assert_durations_agree, command, compile,
    custom::{self, logged, trace_with},
    program, scratch, trace, ugc,
};

#[test]
fn operations_and_phases_equal_the_collectors_own_statistics() {
    custom::check_operations(&compile(&scratch(), "marksweep.c", &[]));
}

#[test]
fn a_span_ends_where_its_function_returns_through_a_tail_call() {
    custom::check_call(&compile(&scratch(), "marksweep.c", &[]));
}

#[test]
fn a_commands_first_calls_are_seen_although_it_makes_no_system_call() {
    let dir = scratch();
    let program = compile(&dir, "at_once.c", &[]);
    for function in ["collect", "libc.so.6:srand"] {
        let mut tracer = ugc(&format!("--format json --begin {function} --"));
        let trace = ugc_tests::Trace::from(Child::spawn(tracer.arg(&program)).finish());
        assert_eq!((trace.pauses().len(), &*trace.stderr), (3, ""), "{function}");
    }
}

#[test]
fn boehms_collector() {
    let dir = scratch();
    let fixture = compile(&dir, "boehm.c", &["-l:libgc.a", "-Wno-unused-result"]);
    let (trace, log) = trace(&mut command!(fixture), "--begin GC_try_to_collect_inner");
    assert_eq!(log.stdout.lines().last().unwrap(), format!("collections {}", trace.pauses().len()));
}

#[test]
fn the_stripped_collector_of_r_is_found_by_its_message() {
    let script = r#"cat("ready\n"); invisible(readLines("stdin", 1))
        invisible(gcinfo(TRUE)); before <- gc.time()[3]
        kept <- lapply(1:1000000, function(n) c(n, n))
        invisible(gcinfo(FALSE)); cat("seconds", gc.time()[3] - before, "\n")"#;
    let mut r = command!(
        "Rscript",
        "--vanilla",
        "--default-packages=NULL",
        "-e",
        script.replace("\n", ";")
    );
    let (trace, log) = trace_with(&mut r, &["--begin", "string:Garbage collection %d = %d"]);
    assert_eq!(trace.only("process").text("route"), "code");

    let pauses = trace.pauses();
    assert_eq!(pauses.len(), log.stderr.matches("Garbage collection ").count());
    let seconds: f64 = logged(&log.stdout, "seconds ")[0][0].parse().unwrap();
    let total = pauses.iter().map(|pause| pause.number("duration_ns")).sum();
    assert_durations_agree("R, all collections", [total], [seconds * 1e9]);
}

/// Debian's shared library is stripped. Each collection stops the world once.
#[test]
fn an_end_and_a_phase_may_be_strings_too() {
    const COLLECTS: &str = "libgc.so:string:Complete collection took";
    const MARKS: &str = "string:World-stopped marking took";
    let dir = scratch();
    let fixture = compile(&dir, "boehm.c", &["-lgc", "-Wno-unused-result"]);
    let options = ["--begin", COLLECTS, "--end", MARKS, "--phase", MARKS, "--label", "arg0"];
    let (trace, log) = trace_with(&mut command!(fixture), &options);
    let collections: usize = logged(&log.stdout, "collections ")[0][0].parse().unwrap();
    let (phases, spans): (Vec<_>, Vec<_>) =
        trace.of_type("gc").into_iter().partition(|record| record.get("next_phase").is_some());
    assert_eq!((spans.len(), phases.len() + 1), (collections, collections));
    assert!(spans.iter().all(|span| span["name"] == "Complete collection took"));
}

#[test]
fn without_an_unwind_table_only_a_function_whose_start_is_proved_gets_a_probe() {
    // These keep the functions in the source's order, each with its prologue at its very start.
    let layout = ["-fno-toplevel-reorder", "-fno-reorder-blocks-and-partition", "-fno-shrink-wrap"];
    let frames =
        ["-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", "-fno-schedule-insns2"];
    for more in [["-s", "-pie"], ["-s", "-fcf-protection"]] {
        let dir = scratch();
        let fixture = compile(&dir, "frames.c", &[&layout[..], &frames, &more].concat());
        let (trace, log) = trace_with(&mut command!(&fixture), &["--begin", "string:has a frame"]);
        assert_eq!(trace.pauses().len(), log.stdout.matches("round").count());

        let target = Child::ready(&mut command!(&fixture));
        for (text, cause) in [
            ("has no frame", "does not lead to it"),
            ("follows a false prologue", "nothing calls the prologue"),
            ("is called through a pointer", "nothing calls the prologue"),
        ] {
            let mut tracer = ugc(&format!("{} --begin", target.pid()));
            let finished = Child::spawn(tracer.arg(format!("string:{text}"))).finish();
            finished.assert_failed(1, &["no unwind table covers it", cause]);
        }
    }
}

#[test]
fn what_cannot_be_found_gets_near_matches_or_the_accepted_forms() {
    let (dir, twin) = (scratch(), program("twin.c").display().to_string());
    let fixture = compile(&dir, "marksweep.c", &[&twin, &twin, "-Dsweep=daemon"]);
    let target = Child::ready(&mut command!(&fixture));
    for (options, status, words) in [
        ("--begin timer_begun", 1, &["no function timer_begun", "timer_begin"][..]),
        ("--begin mark --end timer_stop", 1, &["no function timer_stop", "timer_end"]),
        ("--begin marksweap:mark", 1, &["no mapped file marksweap", "marksweep"]),
        ("--begin twin_function", 1, &["ambiguous", "twin_function at 0x"]),
        ("--begin daemon", 1, &["ambiguous", "libc.so.6", "FILE:"]),
        ("--begin usdt:gc:start --end usdt:gc:stop", 1, &["no USDT probe gc:start"]),
        ("--begin string:nowhere%d", 1, &["no constant string contains \"nowhere%d\""]),
        ("--begin libc.so:string:malloc():", 1, &["\"malloc():\"", "another text"]),
        ("--begin empty_function", 1, &["ends at its first instruction", "mark a begin"]),
        ("--begin string:", 2, &["[FILE:]string:TEXT"]),
        ("--begin usdt:gc:start", 2, &["--end"]),
        ("--begin usdt:start", 2, &["usdt:[FILE:]PROVIDER:NAME"]),
        ("--phase mark --label rdi", 2, &["str(*argN)"]),
    ] {
        Child::spawn(&mut ugc(&format!("{options} {}", target.pid())))
            .finish()
            .assert_failed(status, words);
    }
    let finished = Child::spawn(ugc("--begin timer_begun --").arg(fixture)).finish();
    assert!(finished.stderr.contains("near matches are timer_begin"), "{}", finished.stderr);
}
