use std::{path::PathBuf, process::Command};

use ugc_tests::{
    Cgroup, Child, Fields, Trace, build, cases, command, modes, namespace::child_of, program,
    runtimes::python, stacks, ugc, unended, why, wrapped,
};

use crate::{BOOKWORM, TRIXIE};

pub fn conda(release: &str) -> PathBuf {
    build(&format!("python-{release}/bin/python3"))
}

pub fn check(release: &str) {
    python::check(&format!("python {release}"), &mut command!(conda(release)), "symbols", "");
    stacks::check_python(&mut command!(conda(release)));
}

fn debians(script: &str) -> Command {
    command!(BOOKWORM.launcher("python"), program(script))
}

cases! {
    v3_11_walks => stacks::check_python(&mut command!(BOOKWORM.launcher("python")));
    v3_12 => check("3.12");
    v3_13_by_code => TRIXIE.check_python();
    held => unended::check_held(&mut debians("finalizer.py"), "");
    held_from_before_the_attach => unended::check_flag(&mut debians("finalizer.py"));
}

#[test]
fn why_tells_of_a_cpu_quota() {
    let cgroup = Cgroup::limited_to_a_tenth();
    let trace =
        why::pauses(&BOOKWORM.launcher("python"), "emulated", "/tmp", |pid| cgroup.add(pid));
    why::assert_mostly(&trace, "cpu-throttled");
}

const COUNT: &str = "import gc, os, sys; print('ready', flush=True); sys.stdin.readline(); \
                     gc.collect(); print(sum(g['collections'] for g in gc.get_stats()), flush=True); \
                     os._exit(0)";

#[test]
fn as_a_command_it_is_traced_from_its_start() {
    let (trace, log) =
        modes::trace_as_command(&command!(TRIXIE.launcher("python"), "-c", COUNT), "");
    trace.assert_is_whole("python");
    assert_eq!(log.stdout, format!("ready\n{}\n", trace.pauses().len()));
}

/// It has its own PIDs, its own `/usr` on an overlay, and a container's cgroup.
#[test]
fn a_container_is_traced_from_outside() {
    let id = format!("{:064x}", std::process::id());
    let cgroup = Cgroup::new(&format!("docker-{id}.scope"));
    let layers = [build("bookworm/usr"), build("bookworm/etc")].map(|it| it.display().to_string());
    let enter =
        format!(r#"mount -t overlay none -o lowerdir={} /usr && exec "$@""#, layers.join(":"));
    let unshare =
        ["unshare", "--pid", "--fork", "--mount", "--kill-child", "sh", "-c", &enter, "-"];
    let script = format!("import gc; gc.disable(); {COUNT}");
    let mut target = Child::ready(&mut wrapped(&unshare, &command!("python3.11", "-c", script)));
    let pid = child_of(target.pid());
    cgroup.add(pid);

    let mut tracer = Child::spawn(&mut ugc(&format!("--format json {pid}")));
    tracer.wait_for("process");
    target.send("go");
    target.finish().succeeded();
    let trace = Trace::from(tracer.finish());
    let process = trace.only("process");
    assert_eq!((process.text("container"), process.number("ns_pid")), (&*id, 1));
    assert_eq!(["tid", "generation"].map(|it| trace.only("gc").number(it)), [pid.into(), 2]);
}
