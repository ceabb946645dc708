//! ugc without a PID. It runs only in a PID namespace of the test's own, where all is the test's.

use std::{fs, path::PathBuf, process::Command};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, command, compile, scratch, signal, stop, ugc, wait_for_state, wait_until,
};

use crate::{PYTHON, obedient, rows, tell, wrapped};

/// A PID namespace with its own `/proc`. Dropping it kills all that is inside.
pub struct Namespace {
    keeper: Child,
}

impl Namespace {
    pub fn new() -> Self {
        let first = "echo ready; read -r _";
        Self {
            keeper: Child::ready(&mut command!(
                "unshare",
                "--pid",
                "--fork",
                "--mount-proc",
                "--kill-child",
                "sh",
                "-c",
                first
            )),
        }
    }

    /// `command`, as a child of `nsenter` inside the namespace.
    pub fn inside(&self, command: &Command) -> Command {
        let link =
            |kind: &str, name: &str| format!("--{kind}=/proc/{}/ns/{name}", self.keeper.pid());
        wrapped(&["nsenter", &link("pid", "pid_for_children"), &link("mount", "mnt")], command)
    }

    /// An obedient Python, and its PID in the namespace.
    pub fn python(&self) -> (Child, u64) {
        let mut python = Child::spawn(&mut self.inside(&obedient(PYTHON)));
        let pid = python.wait_for("ready")["ready ".len()..].parse().unwrap();
        (python, pid)
    }

    pub fn ugc(&self, options: &str) -> Child {
        let mut tracer = Child::spawn(&mut self.inside(&ugc(options)));
        tracer.wait_for("");
        tracer
    }
}

/// The PID of the one child of `parent`, as the test sees it.
pub fn child_of(parent: u32) -> u32 {
    wait_until("it has a child", || {
        fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"))
            .ok()?
            .trim()
            .parse()
            .ok()
    })
}

fn interrupt(nsenter: Child) -> ugc_tests::Finished {
    signal(child_of(nsenter.pid()), Signal::SIGINT);
    nsenter.finish()
}

#[test]
fn processes_are_traced_whenever_their_runtime_appears() {
    let (dir, namespace) = (scratch(), Namespace::new());
    let (mut early, early_pid) = namespace.python();
    let script =
        format!("echo waiting; read -r _; exec {PYTHON} {:?}", ugc_tests::program("obey.py"));
    let mut shell = Child::spawn(&mut namespace.inside(&command!("sh", "-c", script)));
    shell.wait_for("waiting");
    let stripped =
        compile(&dir, "marksweep.c", &["-Dcollect=gHotSpotVMStructs", "-rdynamic", "-s"]);
    let _untraceable = Child::ready(&mut namespace.inside(&command!(stripped)));
    let mut tracer = namespace.ugc("--format json");
    tracer.wait_for("process");

    let (mut late, late_pid) = namespace.python();
    tracer.wait_for(&format!(r#""process","pid":{late_pid},"#));
    shell.send("");
    let shell_pid: u64 = shell.wait_for("ready")["ready ".len()..].parse().unwrap();
    tracer.wait_for(&format!(r#""process","pid":{shell_pid},"#));
    for python in [&mut early, &mut late, &mut shell] {
        tell(python, "gc.collect()");
    }

    let trace = Trace::from(interrupt(tracer));
    let full = trace.pauses().into_iter().filter(|pause| pause["generation"] == 2);
    let ids: Vec<[u64; 2]> = full.map(|pause| [pause.number("pid"), pause.number("tid")]).collect();
    assert_eq!(ids, [early_pid, late_pid, shell_pid].map(|pid| [pid, pid]));
    assert!(
        trace.stderr.lines().count() == 1 && trace.stderr.contains("cannot trace java"),
        "{}",
        trace.stderr
    );
}

#[test]
fn a_language_selects_processes() {
    let (dir, namespace) = (scratch(), Namespace::new());
    let (mut python, _) = namespace.python();
    let mut node = Child::ready(&mut namespace.inside(&command!(compile(&dir, "usdt.c", &[]))));
    let tracer = namespace.ugc("-l node -m -M 3");
    tell(&mut python, "x = [[] for _ in range(10**6)]; gc.collect()");
    node.send("go");
    node.wait_for("semaphores 4 4");
    let table = interrupt(tracer).succeeded().stdout;
    assert!(rows(&table).len() >= 2 && rows(&table).iter().all(|row| row[3] == "node"), "{table}");

    let listed = ugc_tests::run(&mut namespace.inside(&ugc("--list")));
    assert_eq!(listed.matches("route ").count(), 2, "{listed}");
}

#[test]
fn the_descriptors_of_exited_processes_are_freed() {
    let namespace = Namespace::new();
    let mut tracer = namespace.ugc("--format json");
    let folder = PathBuf::from(format!("/proc/{}/fd", child_of(tracer.pid())));
    let descriptors = || fs::read_dir(&folder).unwrap().count();
    let mut come_and_go = |count| {
        let pythons: Vec<_> = (0..count).map(|_| namespace.python()).collect();
        (0..count).for_each(|_| drop(tracer.wait_for(r#""type":"process""#)));
        let busy = descriptors();
        pythons.into_iter().for_each(|(python, _)| drop(python.finish()));
        (0..count).for_each(|_| drop(tracer.wait_for(r#""type":"exit""#)));
        busy
    };
    let with_one = come_and_go(1);
    assert!(come_and_go(20) > with_one + 20);
    wait_until("the descriptors are closed", || (descriptors() < with_one).then_some(()));
}

#[test]
fn a_reused_pid_is_another_process() {
    let namespace = Namespace::new();
    let (first, pid) = namespace.python();
    let tracer = namespace.ugc(&format!("--format json {pid}"));
    let paused = child_of(tracer.pid());
    stop(paused);
    // nsenter stops with its child, and goes on with it.
    wait_for_state(tracer.pid(), 'T');
    first.finish();

    // clone3 lets a process choose its child's PID.
    let (mut second, _) = namespace.python();
    let arguments = format!(
        "(ctypes.c_uint64 * 11)(0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(p := ctypes.c_int({pid})), 1, 0)"
    );
    tell(
        &mut second,
        &format!(
            "import ctypes; a = {arguments}; ctypes.PyDLL(None).syscall(435, a, 88) and os.wait()"
        ),
    );
    second.send("gc.collect(); print('pid', os.getpid())");
    assert_eq!(second.wait_for("pid"), format!("pid {pid}"));

    tracer.signal(Signal::SIGCONT);
    let trace = Trace::from(tracer.finish());
    assert_eq!((trace.pauses().len(), trace.of_type("process").len()), (0, 1));
}
