//! The target is never harmed, and what is missed is said.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    path::Path,
    process::Command,
    time::Duration,
};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, attach, command, compile, harm, program, rows, runtimes::java::Jvm,
    scratch, status_of, stop, trace, ugc, wait_until,
};

use crate::{PYTHON, python, tell};

fn semaphores(target: &mut Child) -> String {
    target.send("go");
    target.wait_for("semaphores")
}

#[test]
fn two_tracers_share_a_process_and_a_killed_one_leaves_nothing() {
    let dir = scratch();
    let mut target = Child::ready(&mut command!(compile(&dir, "usdt.c", &[])));
    for way in ["multi", "perf"] {
        let (first, second) = (attach(&target, &format!("--attach {way}")), attach(&target, ""));
        assert_ne!(semaphores(&mut target), "semaphores 0 0");
        first.end_with(Signal::SIGKILL);
        assert_ne!(semaphores(&mut target), "semaphores 0 0");
        assert_eq!(rows(&second.end_with(Signal::SIGINT).succeeded().stdout).len(), 8);
        assert_eq!(semaphores(&mut target), "semaphores 0 0");
    }
}

#[test]
fn another_process_of_the_same_file_is_not_touched() {
    let dir = scratch();
    let fixture = compile(&dir, "usdt.c", &[]);
    let [traced, mut other] = [0, 1].map(|_| Child::ready(&mut command!(&fixture)));
    let _tracers = ["multi", "perf"].map(|way| attach(&traced, &format!("--attach {way}")));
    assert_eq!(semaphores(&mut other), "semaphores 0 0");
    assert!(harm::has_breakpoints(traced.pid()) && !harm::has_breakpoints(other.pid()));
}

#[test]
fn sigkill_at_any_moment_leaves_code_and_semaphores_as_they_were() {
    let dir = scratch();
    let mut target = Child::ready(&mut command!(compile(&dir, "usdt.c", &[])));
    for round in 0..40 {
        let way = if round % 2 == 0 { "multi" } else { "perf" };
        let tracer = Child::spawn(&mut ugc(&format!("--attach {way} {}", target.pid())));
        target.send("go");
        std::thread::sleep(Duration::from_micros(round * round * 25));
        tracer.end_with(Signal::SIGKILL);
        target.wait_for("semaphores");
        // The child that sets or removes probes outlives ugc by a moment, and may close its output
        // before it closes those.
        wait_until("the semaphores and the code are as they were", || {
            let state = (semaphores(&mut target), harm::has_breakpoints(target.pid()));
            println!("round {round}: {state:?}");
            (state == ("semaphores 0 0".into(), false)).then_some(())
        });
    }
}

fn survives(mut busy: Command) {
    harm::survives_attach_and_detach(&mut busy);
}

ugc_tests::cases! {
    busy_python_survives => survives(command!(PYTHON, "-uc", "import gc\nprint('ready')\nwhile True: gc.collect()"));
    busy_ruby_survives => survives(command!("ruby", "-e", "puts 'ready'; $stdout.flush; loop { 'x' * 100 }"));
    busy_node_survives => survives(command!("node", "-e", "console.log('ready'); for (;;) globalThis.x = new Array(999)"));
    busy_php_survives => survives(command!("php", "-r", "echo \"ready\\n\"; for (;;) { $a = new stdClass; $a->a = $a; }"));
    busy_racket_survives => survives(command!("racket", "-e", "(displayln 'ready) (flush-output) (for ([i (in-naturals)]) (make-vector 99))"));
    busy_gjs_survives => survives(command!("gjs", "-c", "print('ready'); for (;;) globalThis.x = [{}, {}]"));
}

#[test]
fn busy_java_survives() {
    harm::survives_attach_and_detach(
        Jvm::new("java".as_ref(), "G1", "Collect", &["-Dendless=true"]).command(),
    );
}

#[test]
fn greenlets_may_switch_stacks_inside_a_collection() {
    // The collector is probed at its entry and its exits, as in a build without USDT.
    let (trace, log) =
        trace(&mut command!(PYTHON, program("greenlets.py")), "--begin PyGC_Collect");
    assert_eq!(log.stdout.lines().last().unwrap(), "switched 200 times");
    assert_eq!(trace.pauses().len(), 200);
}

#[test]
fn a_strict_seccomp_filter_is_not_tripped() {
    let dir = scratch();
    for way in ["multi", "perf"] {
        let (trace, _) = trace(
            &mut command!(compile(&dir, "confined.c", &[])),
            &format!("--begin collect --attach {way}"),
        );
        assert_eq!(trace.pauses().len(), 300);
    }
}

#[test]
fn a_debugger_is_warned_of_whether_it_comes_first_or_second() {
    let target = python();
    let early = attach(&target, "");
    let mut gdb =
        command!("gdb", "--quiet", "--nx", "--readnever", "--pid", target.pid().to_string());
    let debugger = Child::spawn(gdb.env_remove("DEBUGINFOD_URLS"));
    wait_until("gdb has attached", || {
        status_of(target.pid(), "TracerPid").filter(|pid| pid != "0")
    });
    for mut tracer in [early, attach(&target, "")] {
        let warning = tracer.wait_for_stderr("debugger");
        assert!(warning.contains(&format!("(PID {})", debugger.pid())), "{warning}");
    }
    debugger.finish();
}

#[test]
fn what_stays_in_a_target_is_what_the_docs_say() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/architecture.md");
    let docs = fs::read_to_string(docs).unwrap();
    let mut target = python();
    let maps = format!("/proc/{}/maps", target.pid());
    let mappings = || fs::read_to_string(&maps).unwrap();
    tell(&mut target, "import time");
    let (before, tracer) = (mappings(), attach(&target, "--begin PyGC_Collect"));
    tell(
        &mut target,
        "import ctypes; collect = ctypes.pythonapi.PyGC_Collect; gc.enable(); collect()",
    );

    // The child collects, and exits with 7, when the pipe is closed.
    let child = "os.close(w), os.read(r, 1), collect(), os._exit(7)";
    target.send(&format!("r, w = os.pipe(); print('child', os.fork() or ({child}))"));
    let child = target.wait_for("child")["child ".len()..].parse().unwrap();
    assert!(harm::has_breakpoints(child) && docs.contains("forked"));

    tracer.end_with(Signal::SIGINT).succeeded();
    assert!(!harm::has_breakpoints(target.pid()) && !harm::has_breakpoints(child));
    assert!(!before.contains("[uprobes]") && mappings().contains("[uprobes]"));
    assert!(docs.contains("`[uprobes]`") && docs.contains("CRIU"));
    target.send("os.close(w); print('status', os.waitstatus_to_exitcode(os.wait()[1]))");
    assert_eq!(target.wait_for("status"), "status 7");
}

const FLOOD: u64 = 150_000;

/// Floods ugc, which is not reading, and then lets it catch up.
fn assert_losses_add_up(mut target: Child, catch_up: impl FnOnce(&mut Child) -> Trace) {
    tell(&mut target, &format!("for _ in range({FLOOD}): gc.collect(0)"));
    // A duration that spanned the gap would hold this.
    tell(&mut target, "import time; time.sleep(2)");
    let trace = catch_up(&mut target);

    let lost: u64 = trace.of_type("lost").iter().map(|record| record.number("count")).sum();
    let collections = trace.of_type("gc");
    let shown = 2 * collections.iter().filter(|pause| pause["generation"] == 0).count() as u64;
    // A begin whose end was lost is neither shown nor lost.
    assert!(
        lost > 0 && (2 * FLOOD - 1..=2 * FLOOD).contains(&(shown + lost)),
        "{shown} shown, {lost} lost"
    );
    assert!(trace.stderr.contains(&format!("({lost} in all)")), "{}", trace.stderr);
    assert!(collections.iter().all(|pause| pause.number("duration_ns") < 2_000_000_000));
    assert_eq!(collections.last().unwrap()["generation"], 2);

    // The report belongs at the gap, behind the ring's worth of hits that came before it.
    let report = trace.records.iter().position(|record| record["type"] == "lost");
    assert!(report > Some(10_000), "{report:?}");
}

#[test]
fn a_stopped_ugc_says_what_it_lost() {
    let target = python();
    let mut tracer = attach(&target, "--format json");
    stop(tracer.pid());
    assert_losses_add_up(target, |target| {
        tracer.signal(Signal::SIGCONT);
        tracer.wait_for_stderr("lost");
        tell(target, "gc.collect(2)");
        tracer.end_with(Signal::SIGINT).into()
    });
}

#[test]
fn a_process_that_floods_ugc_costs_a_quiet_one_no_rows() {
    let [mut flooder, mut quiet] = [python(), python()];
    let mut tracer = attach(&quiet, &format!("--format json {}", flooder.pid()));
    stop(tracer.pid());
    for _ in 0..10 {
        tell(&mut flooder, &format!("for _ in range({}): gc.collect(0)", FLOOD / 10));
        tell(&mut quiet, "gc.collect(1)");
    }
    tracer.signal(Signal::SIGCONT);
    tracer.wait_for_stderr("lost");
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    assert_eq!(trace.of_type("gc").iter().filter(|pause| pause["pid"] == quiet.pid()).count(), 10);
}

#[test]
fn a_node_that_reads_the_size_of_its_heap_meets_no_probe() {
    let script = "console.log('ready'); process.stdin.on('data', () => {
        for (let i = 0; i < 100000; i++) v8.getHeapStatistics();
        console.log('done') })";
    harm::assert_meets_few_probes(&mut command!("node", "-e", script));
}

#[test]
fn the_kernel_program_logs_under_verbose() {
    let mut target = python();
    let mut tracer = attach(&target, "-v");
    stop(tracer.pid());
    tell(&mut target, &format!("for _ in range({FLOOD}): gc.collect(0)"));
    tracer.signal(Signal::SIGCONT);
    tracer.wait_for_stderr("the ring buffer is full");
}

#[test]
fn a_stalled_reader_costs_rows_and_no_memory() {
    let target = python();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut tracer =
        Child::spawn_with_stdout(&mut ugc(&format!("--format json {}", target.pid())), writer);
    let (mut reader, mut lines) = (BufReader::new(reader), String::new());
    reader.read_line(&mut lines).unwrap();
    let memory = |tracer: &Child| {
        status_of(tracer.pid(), "RssAnon").unwrap().trim_end_matches(" kB").parse::<u64>().unwrap()
    };
    let before = memory(&tracer);
    assert_losses_add_up(target, |target| {
        assert!(memory(&tracer) < before + 4096, "{before} kB grew to {}", memory(&tracer));
        let reading =
            std::thread::spawn(move || reader.read_to_string(&mut lines).map(|_| lines).unwrap());
        tracer.wait_for_stderr("lost");
        tell(target, "gc.collect(2)");
        let stderr = tracer.end_with(Signal::SIGINT).succeeded().stderr;
        Trace::parse(&reading.join().unwrap(), stderr)
    });
}

#[test]
fn a_stalled_reader_does_not_keep_ugc_from_ending() {
    let mut target = python();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let tracer = Child::spawn_with_stdout(&mut ugc(&target.pid().to_string()), writer);
    reader.read_exact(&mut [0]).unwrap();
    tell(&mut target, "for _ in range(20000): gc.collect(0)");
    assert!(
        tracer
            .end_with(Signal::SIGTERM)
            .succeeded()
            .stderr
            .contains("the last rows were not written")
    );
}
