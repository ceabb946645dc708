use nix::sys::signal::Signal;
use ugc_tests::{
    Child, attach, cases, command,
    runtimes::{go, go_stops},
    stacks,
};

use crate::prebuilt;

fn check(release: &str) {
    let (label, executable) = (format!("Go {release}"), prebuilt(&format!("collect-{release}")));
    go::check(&label, release, &executable);
    go_stops::check_every_reason(&label, release, &executable, false);
    stacks::check_compiled_go(&prebuilt(&format!("stacks-{release}")));
}

cases! {
    v1_16 => check("1.16");
    v1_19 => check("1.19");
    v1_26 => check("1.26");
}

/// The program checks its own stacks, and Go dies of any return address that it does not know.
#[test]
fn growing_stacks_survive() {
    let mut target = Child::ready(&mut command!(prebuilt("collect-1.19")));
    target.send("busy");
    for signal in [Signal::SIGINT, Signal::SIGKILL].repeat(3) {
        let mut tracer = attach(&target, "--format json --concurrent --all-stops");
        tracer.wait_for("GC cycle");
        tracer.end_with(signal);
    }
    let finished = target.finish().succeeded();
    assert_eq!((finished.stdout.contains("cycles "), &*finished.stderr), (true, ""));
}
