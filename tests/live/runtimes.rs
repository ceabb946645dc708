//! The machine's own runtimes, against their logs.

use std::path::Path;

use ugc_tests::{
    Child, Fields, altered_copy, assert_durations_agree, cases, command, compile, program, rows,
    run,
    runtimes::{go, java, node, python, ruby},
    scratch, trace, ugc, watch,
};

use crate::PYTHON;

const JAVA: &str = "/usr/lib/jvm/java-17-openjdk-amd64/bin/java";

fn java(collector: &str, options: &str) {
    let libjvm = JAVA.replace("bin/java", "lib/server/libjvm.so");
    let java = java::by_usdt(JAVA.as_ref(), libjvm.as_ref());
    java::check("debian java", &java.launcher(), collector, "usdt", options);
}

cases! {
    java_serial => java("Serial", "");
    java_parallel => java("Parallel", "");
    java_g1 => java("G1", "");
    java_z => java("Z", "");
    java_shenandoah => java("Shenandoah", "");
    java_by_symbols_and_perf_uprobes => java::check("debian java", JAVA.as_ref(), "G1", "symbols", "--attach perf");
    python => python::check("debian python", &mut command!(PYTHON), "usdt", "");
    python_by_perf_uprobes => python::check("debian python", &mut command!(PYTHON), "usdt", "--attach perf");
    ruby => ruby::check("debian ruby", &mut command!("/usr/bin/ruby"), "usdt");
    node => node::check("node", "node".as_ref(), "symbols");
}

#[test]
fn go() {
    let dir = scratch();
    let program = go::compile_with(&dir, "/usr/lib/go-1.19/bin/go".as_ref(), "1.19", &[]);
    go::check("debian go", "1.19", &program);
}

#[test]
fn a_ruby_with_usdt_and_unknown_code_says_once_that_it_misses_the_steps_of_marking() {
    const LIBRARY: &str = "libruby-3.1.so.3.1";
    let dir = scratch();
    let original = Path::new("/usr/lib/x86_64-linux-gnu").join(LIBRARY);
    // Every way to find its pauses in the code starts from this accessor. Both names have the same hash.
    altered_copy(&original, &dir.path().join(LIBRARY), "rb_during_gc\0", "rb_during_hB\0");
    let mut ruby = command!("/usr/bin/ruby", "--disable-gems", program("collect.rb"));
    ruby.env("LD_LIBRARY_PATH", dir.path());

    let waiting = Child::ready(&mut ruby);
    let listed = run(&mut ugc(&format!("--list {}", waiting.pid())));
    assert!(listed.contains("blind spot    the steps of incremental marking"), "{listed}");
    let (trace, log) = trace(&mut ruby, "");
    assert_eq!(trace.stderr.matches("incremental marking are missed").count(), 1);
    let marks = trace.pauses().into_iter().filter(|pause| pause["name"] == "mark");
    assert_eq!(marks.count(), log.stdout.matches("gc ").count());
}

#[test]
fn node_shows_all_four_of_bccs_descriptions() {
    let trace = node::check_kinds_and_reasons("node", "node".as_ref(), &[]);
    for description in
        ["GC scavenge", "GC mark-sweep-compact", "GC incremental mark", "GC weak callbacks"]
    {
        assert!(
            trace.pauses().iter().any(|pause| pause["description"] == description),
            "{description}"
        );
    }
}

#[test]
fn node_with_usdt() {
    let dir = scratch();
    let (trace, log) = trace(&mut command!(compile(&dir, "usdt.c", &[])), "");
    let descriptions: Vec<&str> =
        trace.pauses().iter().map(|pause| pause.text("description")).collect();
    assert_eq!(
        descriptions,
        ["GC scavenge", "GC mark-sweep-compact", "GC incremental mark", "GC weak callbacks"]
    );
    let logged = log
        .stdout
        .lines()
        .filter(|line| line.starts_with("gc "))
        .map(|line| line[5..].parse().unwrap());
    assert_durations_agree(
        "node fixture",
        trace.pauses().iter().map(|pause| pause.number("duration_ns")),
        logged,
    );
}

#[test]
fn tenured_rows_have_each_collections_own_figures() {
    let mut jvm = java::Jvm::new(JAVA.as_ref(), "Serial", "Collect", &[]);
    let table = watch(jvm.command(), "-F Tenured").0.stdout;

    let row = regex::Regex::new(
        r"^(?:Copy|MarkSweepCompact) Tenured Gen used=(\d+)->(\d+) max=67108864->67108864$",
    )
    .unwrap();
    let kib = |fields: &Vec<&str>| {
        row.captures(&fields[2..].join(" "))
            .unwrap()
            .extract()
            .1
            .map(|bytes: &str| bytes.parse::<u64>().unwrap() / 1024)
    };
    let traced: Vec<[u64; 2]> = rows(&table).iter().map(kib).collect();
    assert_eq!(traced.len(), jvm.pauses().len());

    // A young collection that leads to a full one has no line of its own.
    let log = jvm.log();
    let line = regex::Regex::new(r"Tenured: (\d+)K\(\d+K\)->(\d+)K").unwrap();
    let logged: Vec<[u64; 2]> = line
        .captures_iter(&log)
        .map(|found| found.extract().1.map(|kib| kib.parse().unwrap()))
        .collect();
    let mut rest = traced.iter();
    for [before, after] in logged {
        let first = rest.next().unwrap();
        let last = if first[1] == after { first } else { rest.next().unwrap() };
        assert_eq!([first[0], last[1]], [before, after]);
    }
    assert_eq!(rest.len(), 0);
}
