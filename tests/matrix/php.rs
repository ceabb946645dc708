use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use ugc_tests::{
    Fields, build, cases, command, compile, matches, modes, program, runtimes::php, scratch,
    substitute::Substitute, trace,
};

fn start(php: &Path) -> Command {
    command!(php, "-n", program("collect.php"))
}

fn check(release: &str) {
    let php = build(&format!("php-{release}/bin/php"));
    php::check(&php);
    Substitute::stripped(&php, &php).assert_probed_as_by_symbols(start, &[]);
}

pub fn stripped_static(release: &str) -> Substitute {
    let php = build(&format!("php-{release}/bin/php-static"));
    Substitute::stripped(&php, &php)
}

fn check_static(release: &str) {
    let php = stripped_static(release);
    php.assert_probed_as_by_symbols(start, &[]);
    php::check(&php.launcher());
    let (trace, log) = modes::trace_as_command(&start(&php.launcher()), "");
    let runs: usize = php::steps(&log.stdout).iter().map(|step| step.runs).sum();
    assert_eq!((trace.only("process").text("route"), trace.pauses().len()), ("code", runs));
}

/// Embeds the thread-safe library, as FrankenPHP does.
pub fn threaded_host(dir: &TempDir) -> PathBuf {
    let (headers, library) = (build("php-zts/include/php"), build("php-zts/lib"));
    let folders = ["", "main", "TSRM", "Zend"].map(|it| headers.join(it));
    let mut flags = Vec::from_iter(folders.iter().map(|it| format!("-isystem{}", it.display())));
    flags.extend(["-L", "-Wl,-rpath,"].map(|option| format!("{option}{}", library.display())));
    flags.push("-lphp".into());
    compile(dir, "php_threads.c", &Vec::from_iter(flags.iter().map(String::as_str)))
}

cases! {
    v7_4 => check("7.4");
    v8_5 => check("8.5");
    musl => check("musl");
    thread_safe => check("zts");
    static_for_musl => check_static("musl");
    static_and_thread_safe => check_static("zts");
}

#[test]
fn a_run_stops_only_its_own_thread() {
    let dir = scratch();
    let mut host = command!(threaded_host(&dir), "3", program("all_alive.php"));
    let (trace, log) = trace(&mut host, "-s");
    let mut runs = BTreeMap::<String, u64>::new();
    for run in trace.pauses() {
        assert_eq!((run.text("scope"), run.number("collected_objects")), ("thread", 0));
        *runs.entry(run["tid"].to_string()).or_default() += 1;
    }
    let logged = matches(&log.stdout, r"thread (\d+) runs (\d+)").into_iter();
    assert_eq!(runs, logged.map(|[tid, runs]| (tid.into(), runs.parse().unwrap())).collect());
    assert_eq!(runs.len(), 3);

    let (summary, pauses) = (trace.only("summary"), trace.pauses());
    let total_ns: u64 = pauses.iter().map(|run| run.number("duration_ns")).sum();
    assert_eq!(["stopped_ns", "thread_stalled_ns"].map(|it| summary.number(it)), [0, total_ns]);
    let verdict = trace.replay("--brief").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(verdict.contains("one of its threads stood still"), "{verdict}");
    assert!(verdict.contains("-d zend.enable_gc=0"), "{verdict}");
}

/// A stripped build that has OPcache in itself may copy its code too.
#[test]
fn the_tripwire_is_found_without_symbols() {
    use ugc::runtime::tripwire_in;
    use ugc_tests::{altered_copy, planning::open};

    let (dir, php) = (scratch(), build("php-8.5/bin/php"));
    let copy = dir.path().join("php");
    altered_copy(&php, &copy, "OnUpdateBool\0", "OnUpdateBoo1\0");
    altered_copy(&copy, &copy, "php_get_module_initialized", "php_get_module_initializeD");
    let [named, found] = [php, copy].map(|file| tripwire_in(&open(&file)).unwrap().unwrap());
    assert_eq!((found.address, found.started_flag), (named.address, named.started_flag));
}
