//! Each failure gets one message, with its cause and its remedy.

use std::{collections::BTreeSet, fs, process::Command};

use nix::sys::signal::Signal;
use tempfile::TempDir;
use ugc_tests::{
    Child, Finished, attach, command, compile, program, rows, run, scratch, ugc, ugc_as_nobody,
    wait_for_state, wrapped,
};

use crate::{PYTHON, obedient, python, tell};

const THREE_CAPABILITIES: &str = "+bpf,+perfmon,+sys_ptrace";

fn outcome(mut command: Command) -> Finished {
    Child::spawn(&mut command).finish()
}

fn on(pid: u32, options: &str) -> Command {
    ugc(&format!("{options} {pid}"))
}

#[test]
fn pids_that_cannot_be_traced() {
    outcome(ugc("2147483647")).assert_failed(1, &["no process has PID 2147483647", "ps -p"]);

    let other = Child::spawn(&mut command!("cat"));
    outcome(on(other.pid(), "")).assert_failed(1, &["no known runtime", "(cat)", "--list"]);
    other.signal(Signal::SIGKILL);
    wait_for_state(other.pid(), 'Z');
    outcome(on(other.pid(), "")).assert_failed(1, &["zombie"]);

    // `--list` attaches to nothing. In the initial namespace, PID 2 starts the kernel's threads.
    let listed = outcome(ugc("--list 2"));
    assert!(
        listed.stdout.contains("is a kernel thread") && listed.status.code() == Some(1),
        "{listed:?}"
    );

    let target = python();
    outcome(on(target.pid(), "-l ruby")).assert_failed(1, &["runs python, not ruby", "-l python"]);
}

#[test]
fn wrong_calls() {
    for (options, words) in [
        ("-M soon 2147483647", &["--minimum", "500us"][..]),
        ("-M -3 2147483647", &["from 0"]),
        ("-l cobol 2147483647", &["cobol", "java, python, ruby, node"]),
        ("-n 0 2147483647", &["--count"]),
        ("-d 0 2147483647", &["above 0"]),
        ("0", &["PID"]),
        ("--format xml 2147483647", &["json, csv, trace"]),
        ("--listen nowhere 2147483647", &["give a port"]),
        ("--top 2147483647", &["needs a terminal"]),
        ("--top -o - 2147483647", &["over the view", "a file"]),
        ("--top -o /dev/stdout 2147483647", &["over the view"]),
        ("--top -o /dev/tty 2147483647", &["over the view"]),
        ("--replay a --replay b", &["one recording"]),
        ("--replay file -f", &["cannot be used with"]),
        ("--since 5 2147483647", &["--replay"]),
        ("--requests file 2147483647", &["--replay"]),
        ("--compare a b --format csv", &["text or JSON"]),
        ("--compare - -", &["only one input"]),
        ("--format html -i 1 2147483647", &["leave -i out"]),
    ] {
        outcome(ugc(options)).assert_failed(2, words);
    }
}

#[test]
fn machines_that_cannot_trace() {
    let target = python();
    let under = |prefix: &[&str]| outcome(wrapped(prefix, &on(target.pid(), "")));
    under(&["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
        .assert_failed(1, &["no privilege", "sudo", "CAP_BPF"]);
    under(&["unshare", "--user", "--map-root-user"]).assert_failed(1, &["user namespace"]);
    under(&["setarch", "--uname-2.6"]).assert_failed(1, &["too old", "5.15"]);
    // Every limit fails with its remedy, up to the first that is enough.
    let limited = |limit| {
        outcome(wrapped(
            &["prlimit", &format!("--nofile={limit}:{limit}")],
            &on(target.pid(), "-d 0.01"),
        ))
    };
    let failures: Vec<Finished> =
        (4..64).map(limited).take_while(|run| !run.status.success()).collect();
    assert!((10..60).contains(&failures.len()));
    failures.iter().for_each(|failure| failure.assert_failed(1, &["RLIMIT_NOFILE"]));
}

#[test]
fn a_kernel_with_backports_is_not_blamed_for_its_number() {
    let (dir, target) = (scratch(), python());
    let mut tracer = on(target.pid(), "-d 0.01");
    // This shows that ugc believes the number.
    let ancient = compile(&dir, "backported.c", &["-shared", "-fPIC", r#"-DRELEASE="3.10.0""#]);
    Child::spawn(tracer.env("LD_PRELOAD", ancient)).finish().assert_failed(1, &["3.10.0"]);
    tracer.env("LD_PRELOAD", compile(&dir, "backported.c", &["-shared", "-fPIC"]));

    let refused = outcome(wrapped(&["unshare", "--user", "--map-root-user"], &tracer));
    refused.assert_failed(1, &["user namespace"]);
    outcome(tracer).succeeded();
}

/// Starts ugc as another user than the target's, and waits until it traces.
fn attach_with_three_capabilities(dir: &TempDir, target: &Child) -> Child {
    let mut ugc = ugc_as_nobody(dir, THREE_CAPABILITIES);
    let mut tracer = Child::spawn(ugc.args(["--why", &target.pid().to_string()]));
    tracer.wait_for("START");
    tracer
}

#[test]
fn three_capabilities_are_enough() {
    let (dir, mut target) = (scratch(), python());
    let tracer = attach_with_three_capabilities(&dir, &target);
    tell(&mut target, "gc.collect()");
    let finished = tracer.end_with(Signal::SIGINT).succeeded();
    assert!(
        rows(&finished.stdout).len() == 1 && finished.stdout.contains("bottleneck="),
        "{finished:?}"
    );
}

#[test]
fn three_capabilities_read_the_name_of_another_users_service() {
    let dir = scratch();
    let target = Child::ready(obedient(PYTHON).env("OTEL_SERVICE_NAME", "shop"));
    let mut ugc = ugc_as_nobody(&dir, THREE_CAPABILITIES);
    let json = run(ugc.args(["--format", "json", "-d", "0.01", &target.pid().to_string()]));
    assert!(json.contains(r#""service":"shop""#), "{json}");
}

/// Traces with more and more capabilities: those that each failure asks for.
#[test]
fn a_remedy_names_just_the_capabilities_that_are_missing() {
    let (dir, private) = (scratch(), scratch());
    let library = private.path().join("libpython3.11.so.1.0");
    run(&mut command!("chmod", "700", private.path()));
    fs::copy("/usr/lib/x86_64-linux-gnu/libpython3.11.so.1.0", &library).unwrap();
    let launcher = compile(&dir, "launcher.c", &[&format!("-DLIBRARY={library:?}")]);
    let target = Child::ready(&mut obedient(launcher));
    let with = |capabilities: &str| {
        let mut ugc = ugc_as_nobody(&dir, capabilities);
        Child::spawn(ugc.args(["-d", "0.01", &target.pid().to_string()])).finish()
    };
    let asked_for = |capabilities: &str| {
        let stderr = with(capabilities).stderr;
        let words = stderr.split(|c: char| !c.is_ascii_uppercase() && c != '_');
        let names = words.filter_map(|word| word.strip_prefix("CAP_"));
        Vec::from_iter(BTreeSet::from_iter(names)).join(" ")
    };
    let three_and = |more| format!("{THREE_CAPABILITIES},{more}");

    assert_eq!(asked_for("+bpf,+sys_ptrace"), "PERFMON");
    assert_eq!(asked_for("+bpf,+perfmon"), "SYS_PTRACE");
    assert_eq!(asked_for(THREE_CAPABILITIES), "DAC_READ_SEARCH");
    with(&three_and("+dac_read_search")).succeeded();

    run(&mut command!("chmod", "755", private.path()));
    fs::remove_file(library).unwrap();
    assert_eq!(asked_for(&three_and("+checkpoint_restore")), "DAC_READ_SEARCH");
    assert_eq!(asked_for(&three_and("+dac_read_search")), "CHECKPOINT_RESTORE");
    with(&three_and("+checkpoint_restore,+dac_read_search")).succeeded();
}

/// ugc could not resume such a process, so a tripwire would leave it stopped for good.
#[test]
fn a_process_that_ugc_may_not_signal_is_traced_without_a_tripwire() {
    let (dir, mut target) = (scratch(), Child::ready(&mut command!("php", program("reload.php"))));
    let mut tracer = attach_with_three_capabilities(&dir, &target);
    tracer.wait_for_stderr("without CAP_KILL, ugc cannot guard");
    target.send("0");
    target.wait_for("collected 1");
    target.finish().succeeded();
    assert_eq!(rows(&tracer.finish().succeeded().stdout).len(), 1);
}

#[test]
fn code_that_is_not_backed_by_its_file() {
    let script = "console.log('ready'); process.stdin.resume()";
    let target = Child::ready(&mut command!("node", "--use-largepages=on", "-e", script));
    outcome(on(target.pid(), ""))
        .assert_failed(1, &["runs a copy of the code", "--use-largepages"]);

    // And if the code moves during the trace.
    let mut target = python();
    let tracer = attach(&target, "");
    tell(&mut target, &format!("exec(open({:?}).read())", program("copy_code.py")));
    let finished = tracer.finish();
    assert!(
        finished.status.code() == Some(1) && finished.stderr.contains("runs a copy"),
        "{finished:?}"
    );
}

#[test]
fn output_that_cannot_be_written() {
    let target = python();
    outcome(on(target.pid(), "-o /nonexistent/rows"))
        .assert_failed(1, &["/nonexistent/rows", "writable"]);
    outcome(on(target.pid(), "-o /dev/full")).assert_failed(1, &["/dev/full", "No space left"]);
}
