use std::{fs, path::Path};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, command, compile, modes,
    namespace::{Namespace, child_of},
    program, run,
    runtimes::php,
    scratch, trace, ugc,
    unended::assert_reasons,
};

#[test]
fn agrees_with_gc_status() {
    php::check(Path::new("php"));
}

#[test]
fn a_command_gets_a_row_for_each_run() {
    let mut traced = ugc("-- php -n");
    let output = Child::spawn(traced.arg(program("collect.php"))).finish().succeeded().stdout;
    let rows = output.lines().filter_map(|row| {
        row.split_once(" GC collected ")?.1.strip_suffix(" objects")?.parse::<u64>().ok()
    });
    let steps = php::steps(&output);
    assert!(!steps.is_empty(), "{output}");
    assert_eq!(rows.clone().count(), steps.iter().map(|step| step.runs).sum::<usize>());
    assert_eq!(rows.sum::<u64>(), steps.iter().map(|step| step.collected).sum::<u64>());
}

#[test]
fn every_mode_and_format_shows_each_run() {
    modes::assert_each_shows_every_pause(&command!("php", "-n", program("collect.php")), |log| {
        php::steps(&log.stdout).iter().map(|step| step.runs).sum()
    });
}

#[test]
fn every_run_is_explained_and_summed() {
    let (trace, log) = trace(&mut command!("php", "-n", program("collect.php")), "--why -s");
    let runs: usize = php::steps(&log.stdout).iter().map(|step| step.runs).sum();
    assert_eq!(trace.only("summary")["kinds"][0].number("count"), runs as u64);
    assert_eq!(trace.pauses().iter().filter(|run| run["bottleneck"].is_string()).count(), runs);
}

#[test]
fn it_is_listed_with_its_facts() {
    let target = Child::ready(&mut command!("php", "-n", program("collect.php")));
    let list = run(ugc("--list").arg(target.pid().to_string()));
    assert!(list.contains("php") && list.contains("collected_objects"), "{list}");
}

#[test]
fn a_build_without_counters_keeps_the_calls_that_freed_something_and_warns() {
    let dir = scratch();
    let (trace, _) = trace(&mut command!(compile(&dir, "php_without_counters.c", &[])), "");
    let objects = trace.pauses().into_iter().map(|run| run.number("collected_objects"));
    assert_eq!(objects.collect::<Vec<_>>(), [1, 2]);
    assert_eq!(trace.stderr.matches("free nothing are missed").count(), 1, "{}", trace.stderr);
    assert_eq!(trace.only("gap")["cause"], "blind-spot");
    assert!(trace.replay("--brief").contains("Not everything was seen: in this build"));
}

#[test]
fn a_fatal_error_in_a_destructor_ends_the_run_and_the_worker_lives_on() {
    let dir = scratch();
    let [pool, socket, log] = ["pool.conf", "socket", "log"].map(|name| dir.path().join(name));
    let config = format!(
        "[global]\nerror_log={log:?}\n[test]\nlisten={socket:?}\npm=static\npm.max_children=1\n"
    );
    fs::write(&pool, config).unwrap();
    let mut fpm = command!("/usr/sbin/php-fpm8.2", "-n", "--nodaemonize", "--allow-to-run-as-root");
    // The namespace ends the worker with the test.
    let namespace = Namespace::create();
    let fpm = Child::spawn(&mut namespace.inside(fpm.arg("-y").arg(pool)));
    let worker = child_of(child_of(fpm.pid()));
    let mut tracer = Child::spawn(&mut ugc(&format!("--format json {worker}")));
    tracer.wait_for("process");

    for _ in 0..2 {
        let mut request = command!("cgi-fcgi", "-bind", "-connect", &socket);
        request.env("SCRIPT_FILENAME", program("destructor.php")).env("REQUEST_METHOD", "GET");
        let response = run(&mut request);
        assert!(response.contains("Fatal error") && response.contains("runs 1"), "{response}");
    }
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    let runs = trace.pauses().into_iter().map(|run| run.text("description"));
    assert_eq!(runs.collect::<Vec<_>>(), ["GC collected ? objects"; 2]);
    assert_reasons(&trace, &[]);
}
