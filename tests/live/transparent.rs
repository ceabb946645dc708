//! A command runs under ugc as it does without, and is traced whichever of its threads starts what.

use std::{fs, path::Path, process::Command};

use ugc_tests::{
    Fields, Finished, Trace, command, compile, program, run, runtimes::java::Jvm, scratch, ugc,
    ugc_as_nobody, wrapped,
};

use crate::{
    PYTHON,
    command::{COUNT, record, start},
};

#[test]
fn programs_without_a_runtime_are_not_stepped() {
    let dir = scratch();
    (0..1000).for_each(|name| fs::write(dir.path().join(name.to_string()), "text").unwrap());
    // Each stop is a voluntary context switch. grep reads its own count after some 5,000 calls.
    let grep = "grep -rh ^voluntary_ctxt_switches \"$0\" /proc/self/status";
    for options in ["", "-f"] {
        let wrapper = command!("bash", "-c", format!("{grep}; {grep}; true"), dir.path());
        let output = start(options, &wrapper).finish().succeeded().stdout;
        let stops: Vec<u32> =
            output.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        // The first run is stepped while it loads its libraries, and the second not at all.
        assert!(matches!(stops[..], [..1000, ..30]), "{stops:?}");
    }
}

#[test]
fn sanitizers_find_the_leaks_that_there_are_and_no_others() {
    let dir = scratch();
    for flags in [
        &["-fsanitize=address"][..],
        &["-fsanitize=address", "-static-libasan"],
        &["-fsanitize=leak"],
    ] {
        let leak = compile(&dir, "leak.c", flags);
        // The second run is that of a program that ugc has seen before.
        let twice = command!("sh", "-c", "\"$0\" && \"$0\"", &leak);
        for options in ["", "-f"] {
            start(options, &twice).finish().succeeded();
            let report = start(options, &command!(&leak, "leak")).finish().stderr;
            assert!(report.contains("LeakSanitizer: detected memory leaks"), "{flags:?}: {report}");
        }
    }
}

#[test]
fn debuggers_can_trace_their_own_children() {
    for options in ["", "-f"] {
        let strace = start(options, &command!("strace", "true")).finish().succeeded();
        assert!(strace.stderr.contains("+++ exited with 0 +++"), "{strace:?}");
        let gdb = start(options, &command!("gdb", "-nx", "-batch", "-ex", "run", "true")).finish();
        assert!(gdb.stdout.contains("exited normally"), "{gdb:?}");
    }
}

#[test]
fn ambient_capabilities_stay_with_ugc() {
    let dir = scratch();
    let mut ugc = ugc_as_nobody(&dir, "+bpf,+perfmon,+sys_admin,+sys_ptrace");
    let sets = run(ugc.args(["--", "grep", "-E", "^Cap(Inh|Prm|Eff|Amb)", "/proc/self/status"]));
    assert_eq!(sets.matches(&"0".repeat(16)).count(), 4, "{sets}");
}

#[test]
fn it_inherits_what_ugc_was_given_and_nothing_of_ugcs() {
    let unusual = [
        "prlimit",
        "--nofile=200:",
        "env",
        "--ignore-signal=CHLD,PIPE,HUP",
        "--block-signal=USR2,RTMAX",
    ];
    let with_descriptor = ["sh", "-c", "exec \"$@\" 7< /dev/null", "-"];
    for given in [&["env"][..], &unusual, &with_descriptor] {
        for probe in [
            // One digit is left out: that of signal 33, which glibc keeps for itself.
            command!("sed", "-nE", r"s/^(Sig(Blk|Ign):\t.{7})./\1/p", "/proc/self/status"),
            command!("grep", "Max open files", "/proc/self/limits"),
            command!("ls", "/proc/self/fd"),
            command!("env"),
        ] {
            let mut traced = ugc("--");
            traced.arg(probe.get_program()).args(probe.get_args());
            assert_eq!(run(&mut wrapped(given, &traced)), run(&mut wrapped(given, &probe)));
        }
    }
}

/// The numbers of collections that the command's programs have printed.
fn counted(finished: &Finished) -> Vec<usize> {
    finished.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// Checks each Python child of `parent`, which runs five, against its own count.
fn assert_children_are_traced(parent: &mut Command) {
    let (trace, finished) = record("-f", parent.args([PYTHON, "-c", COUNT]));
    let mut pids: Vec<_> =
        trace.of_type("process").iter().map(|process| process.number("pid")).collect();
    pids.dedup();
    let traced: Vec<_> = pids[1..].iter().map(|&pid| pauses_of(&trace, pid)).collect();
    assert_eq!((traced.len(), &*trace.stderr), (5, ""));
    assert_eq!(traced, counted(&finished));
}

fn pauses_of(trace: &Trace, pid: u64) -> usize {
    trace.pauses().iter().filter(|pause| pause.number("pid") == pid).count()
}

#[test]
fn children_of_a_second_thread_are_traced_from_their_first_collection() {
    assert_children_are_traced(&mut command!(PYTHON, program("second_thread.py"), "spawn"));
}

#[test]
fn children_of_javas_process_builder_are_traced_from_their_first_collection() {
    assert_children_are_traced(Jvm::new(Path::new("java"), "Serial", "Spawn", &[]).command());
}

fn assert_exec_from_a_second_thread_is_followed(next: &[&str]) {
    let mut first = command!(PYTHON, program("second_thread.py"), "exec");
    // Without -f the hold would end after two seconds, which a busy machine can take.
    let (trace, finished) = record("-f", first.args(next));
    let [before, after] = counted(&finished)[..] else { panic!("{finished:?}") };
    assert!(after > 0);
    assert_eq!(trace.pauses().len(), before + after, "{}", trace.stderr);
}

#[test]
fn exec_of_another_runtime_from_a_second_thread_is_followed() {
    let collect = "$a = new stdClass; $a->a = $a; unset($a); gc_collect_cycles(); echo gc_status()['runs'], PHP_EOL;";
    assert_exec_from_a_second_thread_is_followed(&["/usr/bin/php", "-n", "-r", collect]);
}

#[test]
fn exec_of_the_same_runtime_from_a_second_thread_is_followed() {
    assert_exec_from_a_second_thread_is_followed(&[PYTHON, "-c", COUNT]);
}
