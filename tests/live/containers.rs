//! Targets in other namespaces, on an overlay, in a container's cgroup.

use std::{fs, process::Command};

use tempfile::TempDir;
use ugc_tests::{
    Cgroup, Child, Fields, Trace, command, compile,
    namespace::{Namespace, child_of},
    run, scratch, status_of, ugc, wrapped,
};

use crate::{PYTHON, obedient, tell};

/// A container whose root is an overlay, and whose `/usr/bin/true` is not the host's.
fn container(dir: &TempDir) -> Command {
    let fixture = compile(dir, "usdt.c", &["-static"]);
    let script = format!(
        "cd {:?} && mkdir layers && mount -t tmpfs none layers && cd layers && mkdir -p lower/usr/bin upper work root \
         && cp {fixture:?} lower/usr/bin/true \
         && mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work root && exec chroot root /usr/bin/true",
        dir.path()
    );
    command!("unshare", "--pid", "--fork", "--mount", "--kill-child", "sh", "-c", script)
}

fn assert_traced(mut target: Child, mut tracer: Child, pid: u64) -> Trace {
    tracer.wait_for("process");
    target.send("go");
    target.finish();
    let trace = Trace::from(tracer.finish());
    assert_eq!(
        (trace.only("process").number("pid"), trace.only("process").number("ns_pid")),
        (pid, 1)
    );
    assert_eq!(
        trace
            .pauses()
            .iter()
            .map(|pause| [pause.number("pid"), pause.number("tid")])
            .collect::<Vec<_>>(),
        [[pid; 2]; 4]
    );
    trace
}

#[test]
fn a_container_is_traced_from_outside() {
    let id = format!("{:064x}", std::process::id());
    let cgroup = Cgroup::new(&format!("docker-{id}.scope"));
    // Without CAP_SYS_ADMIN the file must be found by its path.
    for prefix in [&["env"][..], &["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]] {
        let dir = scratch();
        let target = Child::ready(&mut container(&dir));
        let pid = child_of(target.pid());
        cgroup.add(pid);
        let tracer = Child::spawn(&mut wrapped(prefix, &ugc(&format!("--format json {pid}"))));
        assert_eq!(assert_traced(target, tracer, pid.into()).only("process")["container"], id);
    }
}

#[test]
fn a_container_is_traced_from_a_namespace_around_it() {
    let (dir, namespace) = (scratch(), Namespace::create());
    let target = Child::ready(&mut namespace.inside(&container(&dir)));
    let pids = status_of(child_of(child_of(target.pid())), "NSpid").unwrap();
    let pid = pids.split('\t').rev().nth(1).unwrap();
    assert_traced(target, namespace.ugc(&format!("--format json {pid}")), pid.parse().unwrap());
}

#[test]
fn in_a_namespace_with_the_hosts_proc_pids_are_the_hosts() {
    let dir = scratch();
    let output = dir.path().join("trace.json");
    let unshare = ["unshare", "--pid", "--fork", "--kill-child"];
    let mut command = ugc(&format!("--format json -o {} --", output.display()));
    command.args([PYTHON, "-c", "import os; print(os.readlink('/proc/self'))"]);
    let pid: u64 = run(&mut wrapped(&unshare, &command)).trim().parse().unwrap();
    let trace = Trace::parse(&fs::read_to_string(output).unwrap(), String::new());
    assert_eq!([trace.pauses()[0].number("pid"), trace.pauses()[0].number("tid")], [pid; 2]);

    let mut outside = Child::ready(&mut obedient(PYTHON));
    let finished = Child::spawn(&mut wrapped(&unshare, &ugc(&outside.pid().to_string()))).finish();
    finished.assert_failed(1, &["outside ugc's PID namespace", "--pid=host"]);
    tell(&mut outside, "gc.collect()");
}

#[test]
fn in_a_time_namespace_ugc_still_keeps_the_kernels_time() {
    let mut target = Child::ready(&mut obedient(PYTHON));
    let shifted = ["unshare", "--time", "--monotonic=86400", "--fork", "--kill-child"];
    let mut tracer =
        Child::spawn(&mut wrapped(&shifted, &ugc(&format!("--format json {}", target.pid()))));
    tracer.wait_for("process");
    tell(&mut target, "gc.collect()");
    target.finish();
    let trace = Trace::from(tracer.finish());
    assert!(trace.only("gc").number("start_ns") < trace.only("exit").number("time_ns"));
}

#[test]
fn a_link_in_a_targets_root_does_not_lead_out_of_it() {
    let dir = scratch();
    let (fixture, root) = (compile(&dir, "marksweep.c", &["-static"]), dir.path().join("root"));
    let debug = dir.path().join("gc.debug");
    fs::create_dir(&root).unwrap();
    run(&mut command!("objcopy", "--only-keep-debug", &fixture, &debug));
    run(&mut command!("objcopy", "--strip-all", &fixture, root.join("gc")));
    let notes = run(&mut command!("readelf", "--notes", &fixture));
    let id = notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap();
    let link = root.join(format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]));
    fs::create_dir_all(link.parent().unwrap()).unwrap();

    let target = Child::ready(&mut command!("chroot", &root, "/gc"));
    let outcome =
        || Child::spawn(&mut ugc(&format!("--begin mark -d 0.01 {}", target.pid()))).finish();
    std::os::unix::fs::symlink(&debug, &link).unwrap();
    outcome().assert_failed(1, &["no function mark"]);
    fs::rename(&debug, &link).unwrap();
    outcome().succeeded();
}
