//! A SpiderMonkey with symbols, in one process with Python.

use std::{collections::BTreeSet, path::Path};

use ugc_tests::{
    Fields, Finished, Trace, build, command, program,
    runtimes::spidermonkey::{check, logging},
    substitute::{Substitute, file_in},
    trace,
};

fn run(options: &str) -> (Trace, Finished) {
    let mut python = command!("/usr/bin/python3", program("monkey.py"), build("pythonmonkey"));
    let (trace, log) = trace(logging(&mut python), options);
    assert_eq!(trace.stderr, "");
    (trace, log)
}

fn languages(trace: &Trace) -> Vec<&str> {
    BTreeSet::from_iter(trace.pauses().iter().map(|pause| pause.text("language")))
        .into_iter()
        .collect()
}

#[test]
fn both_runtimes_agree_with_their_logs() {
    let (trace, log) = run("");
    check("pythonmonkey", &trace, &log.stderr, "go\n");
    let processes = trace.of_type("process");
    let engine = processes.iter().find(|process| process["language"] == "spidermonkey").unwrap();
    assert_eq!(engine.text("route"), "symbols");

    let python = trace.pauses().into_iter().filter(|pause| pause["language"] == "python");
    let traced: Vec<String> = python.map(|pause| pause["generation"].to_string()).collect();
    let logged = log.stdout.lines().filter_map(|line| line.strip_prefix("generation "));
    assert_eq!(traced, logged.collect::<Vec<_>>());
    assert_eq!(languages(&trace), ["python", "spidermonkey"]);
}

#[test]
fn a_stripped_copy_is_probed_in_the_same_places() {
    let engine = file_in(&build("pythonmonkey"), "libmozjs");
    let start = |python: &Path| command!(python, program("monkey.py"), build("pythonmonkey"));
    Substitute::stripped("/usr/bin/python3".as_ref(), &engine)
        .assert_probed_as_by_symbols(start, &[]);
}

#[test]
fn a_language_picks_one_runtime() {
    for language in ["python", "spidermonkey"] {
        assert_eq!(languages(&run(&format!("-l {language}")).0), [language]);
    }
}
