//! Time that a JVM loses outside its logged collections, in every output.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use nix::{libc, sys::signal::Signal};
use serde_json::Value;
use tempfile::TempDir;
use ugc_tests::{
    Child, Fields, Screen, Trace, address_of, assert_sums_agree, attach, cases, command, run,
    runtimes::java::{
        Jvm,
        stalls::{self, total_ns},
    },
    scratch,
    servers::get,
    stall_rows, ugc,
    unended::with_and_without_summary,
    wait_until,
};

const HOME: &str = "/usr/lib/jvm/java-17-openjdk-amd64";

pub fn java() -> &'static Path {
    "/usr/lib/jvm/java-17-openjdk-amd64/bin/java".as_ref()
}

fn stops(collector: &str) {
    let orders = ["allocate 20000 600000", "collect", "thread-dump", "histogram", "collect"];
    stalls::run(java(), collector, &[], "--all-stops", &orders).check_stops();
}

cases! {
    serial_stops_add_up => stops("Serial");
    parallel_stops_add_up => stops("Parallel");
    g1_stops_add_up => stops("G1");
    zgc_stops_add_up => stops("Z");
    shenandoah_stops_add_up => stops("Shenandoah");
    shenandoah_allocation_failures => stalls::check_shenandoah(java());
    gc_locker_with_parallel => stalls::check_gc_locker(java(), "Parallel");
    gc_locker_with_serial => stalls::check_gc_locker(java(), "Serial");
    a_collection_that_grows_the_heap => stalls::check_growth(java());
    evacuation_failures => stalls::check_evacuation_failures(java(), "G1");
}

#[test]
fn allocation_stalls_reach_every_output() {
    let trace = stalls::check_zgc(java(), &[]).trace;
    let (stalled, summary) = (trace.stalls("allocation"), trace.only("summary"));
    assert_eq!(summary.number("thread_stalled_ns"), total_ns(&stalled));
    let stopped = [trace.pauses(), trace.stalls("safepoint"), trace.stalls("operation")].concat();
    assert_eq!(summary.number("stopped_ns"), total_ns(&stopped));
    assert_eq!(summary.number("gc_ns"), total_ns(&trace.pauses()));
    assert_eq!(
        Trace::parse(&trace.replay("--format json -s"), String::new()).records,
        trace.records
    );

    let count = |options| trace.replay(options).matches("STALL allocation").count();
    let long = stalled.iter().filter(|stall| stall.number("duration_ns") >= 10_000_000).count();
    assert_eq!(["", "--format csv", "--where type=gc"].map(count), [long, long, 0]);
    for options in ["-M 0", "--stalls", "--stalls --format csv", "--stalls -F allocation"] {
        assert_eq!(count(options), stalled.len(), "{options}");
    }
    let events: Value = serde_json::from_str(&trace.replay("--format trace")).unwrap();
    let events = events["traceEvents"].as_array().unwrap().iter();
    assert_eq!(events.filter(|event| event["name"] == "allocation").count(), stalled.len());
    let text = trace.replay("-S");
    assert!(text.contains("allocation (one thread)") && text.contains("threads stalled"), "{text}");
}

#[test]
fn top_and_metrics_show_stalled_threads() {
    let mut jvm = Jvm::new(java(), "Z", "Stops", &["-Xms64m", "-Xmx64m"]);
    let mut target = Child::ready(jvm.command());
    let screen = Screen::running(&ugc(&format!("--top {}", target.pid())));
    screen.wait_for("1 traced");
    let mut tracer = attach(&target, "--format json --listen 0");
    let address = address_of(&mut tracer);
    target.send("allocate 30000 1000000");
    target.wait_for("done");
    screen.wait_for(" 1x");

    let exported = || {
        let metrics = get(&address, "/metrics")?;
        let line =
            metrics.lines().find(|line| line.starts_with("ugc_gc_thread_stalled_seconds"))?;
        line.rsplit(' ').next()?.parse::<f64>().ok()
    };
    let logged = stalls::logged_allocation_stalls(&jvm.log());
    let mut next_stall = || tracer.wait_for(r#""name":"allocation""#).parse::<Value>().unwrap();
    let traced: u64 = logged.iter().map(|_| next_stall().number("duration_ns")).sum();
    wait_until("the counter has the stalls", || {
        exported().filter(|seconds| (seconds * 1e9 - traced as f64).abs() < 1e3)
    });
}

#[test]
fn a_slow_safepoint_is_never_silent() {
    let mut jvm = Jvm::new(java(), "Parallel", "Stops", &["-Xbatch"]);
    let mut target = Child::ready(jvm.command());
    let [mut table, json] =
        ["-m -M 100", "--format json --why"].map(|options| attach(&target, options));
    let slowest_logged = || {
        let stops = stalls::logged_stops(&jvm.log());
        let of_gc = stops.iter().filter(|stop| stop.name.as_deref() == Some("ParallelGCSystemGC"));
        of_gc.map(|stop| stop.reaching_ns).fold(0.0, f64::max)
    };
    // The collection may come before the loop, or after another stop has waited for that.
    let logged = wait_until("a safepoint is slow", || {
        target.send("loop 500000000");
        target.wait_for("done");
        Some(slowest_logged()).filter(|&nanoseconds| nanoseconds > 150e6)
    });
    table.wait_for("STALL safepoint for ParallelGCSystemGC");
    target.finish().succeeded();

    let stderr = table.finish().succeeded().stderr;
    assert!(!stderr.contains("STALL"), "{stderr}");
    let trace = Trace::from(json.finish());
    let slowest =
        trace.stalls("safepoint").into_iter().max_by_key(|s| s.number("duration_ns")).unwrap();
    assert_sums_agree("slow safepoint", &[slowest.number("duration_ns")], &[logged], logged * 0.05);
    assert!(["safepoint", "cpu-contention"].contains(&slowest.text("bottleneck")), "{slowest}");

    let shown = trace.replay("-m -M 100");
    assert!(stall_rows(&shown).iter().any(|row| row[2..4] == ["STALL", "safepoint"]), "{shown}");
}

#[test]
fn other_stops_are_shown_by_name_and_only_on_request() {
    let dir = scratch();
    let (manifest, agent) = (dir.path().join("manifest"), dir.path().join("agent.jar"));
    fs::write(&manifest, "Premain-Class: Stops\nCan-Retransform-Classes: true\n").unwrap();
    run(&mut command!("jar", "-J-XX:TieredStopAtLevel=1", "cfm", &agent, manifest));
    let agent = format!("-javaagent:{}", agent.display());
    let orders =
        ["thread-dump", "heap-dump", "redefine", "heap-dump live", "histogram -all", "collect"];
    let all = stalls::run(java(), "G1", &[&agent], "--all-stops", &orders);
    all.check_stops();
    for name in ["ThreadDump", "HeapDumper", "RedefineClasses"] {
        let is_it = |stop: &&Value| stop.text("description") == format!("STALL stop {name}");
        let stop = all.trace.stalls("stop").into_iter().find(is_it).expect(name);
        assert!(stop["gc"] == false && stop["scope"] == "process", "{stop}");
    }
    assert!(!all.trace.replay("--stalls").contains("STALL stop"));

    let trace = stalls::run(java(), "G1", &[&agent], "", &orders).trace;
    assert_eq!(trace.stalls("stop").len() + trace.stalls("partial").len(), 0);
    for what in ["HeapDumper after its pause", "GC_HeapInspection without a pause"] {
        let is_it = |stall: &&Value| stall.text("description").ends_with(what);
        assert_eq!(trace.stalls("operation").into_iter().find(is_it).expect(what)["gc"], false);
    }
}

/// A JVM whose next full collection blocks on its log, which is a full pipe.
struct Clogged {
    target: Child,
    log: File,
    _files: (Jvm, TempDir),
}

impl Clogged {
    fn new() -> Self {
        let dir = scratch();
        let path = dir.path().join("log");
        run(&mut command!("mkfifo", &path));
        let mut options = File::options();
        let mut log =
            options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
        let logging = format!("-Xlog:gc:file={}::filecount=0", path.display());
        let mut jvm = Jvm::new(java(), "G1", "Stops", &[&logging]);
        let target = Child::ready(jvm.command());
        while log.write(b"x").is_ok() {}
        Self { target, log, _files: (jvm, dir) }
    }

    /// Returns a tracer that has told of the collection, so a second after it began.
    fn traced(&mut self, options: &str) -> Child {
        let mut tracer = attach(&self.target, &format!("--format json {options}"));
        self.target.send("collect");
        assert!(tracer.wait_for_stderr("has been in a pause").ends_with("G1CollectFull"));
        tracer
    }

    fn release(mut self) {
        while self.log.read(&mut [0; 4096]).is_ok() {}
        self.target.wait_for("done");
        self.target.finish().succeeded();
    }
}

#[test]
fn a_collection_that_blocks_on_its_log_is_shown_whole() {
    let mut clogged = Clogged::new();
    let tracer = clogged.traced("--why -s");
    let mut late = attach(&clogged.target, "--format json");
    late.wait_for_stderr("has been in a pause");
    clogged.release();

    let trace = Trace::from(tracer.finish());
    let parts = [trace.pauses(), trace.of_type("stall")].concat();
    let longest = parts.iter().max_by_key(|part| part.number("duration_ns")).unwrap();
    assert_eq!(longest.text("bottleneck"), "blocked", "{parts:?}");
    assert!(trace.only("summary").number("stopped_ns") >= 1_000_000_000, "{parts:?}");

    let late = Trace::from(late.finish());
    let partial = late.only("stall");
    assert_eq!([partial.text("reason"), partial.text("scope")], ["began-before-trace", "process"]);
    assert!(partial.text("description").contains("G1CollectFull") && late.pauses().is_empty());
}

#[test]
fn a_stop_that_never_ends_is_a_partial_stall() {
    with_and_without_summary(|summary| {
        let mut clogged = Clogged::new();
        let mut second = attach(&clogged.target, &format!("--format json {summary}"));
        let ended = clogged.traced(summary).end_with(Signal::SIGINT);
        second.wait_for_stderr("has been in a pause");
        clogged.target.signal(Signal::SIGKILL);
        for (finished, reason) in [(ended, "trace-ended"), (second.finish(), "process-died")] {
            let trace = Trace::from(finished);
            let partial = trace.only("stall");
            assert_eq!([partial.text("name"), partial.text("reason")], ["partial", reason]);
            assert!(partial.number("duration_ns") >= 1_000_000_000, "{partial}");
        }
    });
}

#[test]
fn a_stripped_jvm_keeps_its_stops_and_says_why_it_lacks_the_rest() {
    let (dir, home) = (scratch(), Path::new(HOME));
    let copy = dir.path().join("lib/server/libjvm.so");
    run(&mut command!("cp", "-rs", home.join("lib"), home.join("conf"), dir.path()));
    fs::remove_file(&copy).unwrap();
    let sections = ["-R", ".note.gnu.build-id", "-R", ".gnu_debuglink"];
    run(command!("strip", home.join("lib/server/libjvm.so"), "-o", &copy).args(sections));
    let other_jvm = format!("-XXaltjvm={}", copy.parent().unwrap().display());
    let orders = ["allocate 20000 300000", "collect"];
    let stripped = stalls::run(java(), "Parallel", &[&other_jvm], "--all-stops", &orders);
    stripped.check_stops();
    let (traced, logged) = (stripped.trace.pauses(), stripped.jvm.pauses());
    assert!(!traced.is_empty() && traced.len() == logged.len(), "{traced:?}");
    for (pause, logged) in traced.iter().zip(logged) {
        assert!(logged.title.contains(&format!("({})", pause.text("reason"))), "{pause}");
    }
    let warnings = &stripped.trace.stderr;
    assert!(warnings.contains("no stalls of single threads"), "{warnings}");
    assert!(warnings.lines().all(|line| line.contains("this libjvm is stripped")), "{warnings}");
}
