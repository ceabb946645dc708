//! PyPy, against `gc.hooks`.

use std::{path::Path, process::Command};

use ugc_tests::{
    Child, Fields, Finished, assert_durations_agree, build, cases, command, durations, harm,
    matches, modes, program, run, trace, ugc,
};

const DEBIAN: &str = "/usr/bin/pypy3";

fn pypy(executable: &Path) -> Command {
    let mut pypy = command!(executable, program("pypy_hooks.py"));
    // By default that depends on the CPU's cache.
    pypy.env("PYPY_GC_NURSERY", "4MB").env("LC_ALL", "C");
    pypy
}

/// For each call of a hook: how many collections of `kind` it tells of, and their nanoseconds.
fn logged(log: &Finished, kind: &str) -> Vec<(usize, f64)> {
    let calls = matches(&log.stdout, &format!(r"{kind} (\d+) (\S+)")).into_iter();
    calls.map(|[count, s]| (count.parse().unwrap(), s.parse::<f64>().unwrap() * 1e9)).collect()
}

fn count(calls: &[(usize, f64)]) -> usize {
    calls.iter().map(|(count, _)| count).sum()
}

fn check(executable: &Path) {
    let (trace, log) = trace(&mut pypy(executable), "");
    trace.assert_is_whole("pypy");
    let version = format!("[PyPy {} ", trace.only("process").text("version"));
    assert!(
        run(command!(executable, "--version").env("LC_ALL", "C")).contains(&version),
        "{version}"
    );

    for (kind, description) in [("minor", "GC minor"), ("major", "GC major step")] {
        let (mut pauses, calls) = (trace.pauses(), logged(&log, kind));
        pauses.retain(|pause| pause["kind"] == kind && pause["description"] == description);
        assert_eq!(pauses.len(), count(&calls), "{kind}");
        let mut traced = durations(&pauses).into_iter();
        let sums = calls.iter().map(|&(count, _)| traced.by_ref().take(count).sum());
        assert_durations_agree(&format!("pypy, {kind}"), sums, calls.iter().map(|&(_, ns)| ns));
    }
}

cases! {
    debian_12 => check(DEBIAN.as_ref());
    debian_13 => check(&build("trixie/start/pypy"));
    conda => check(&build("pypy/bin/pypy3"));
    survives => harm::survives_attach_and_detach(pypy(DEBIAN.as_ref()).arg("forever"));
    every_output => modes::assert_each_shows_every_pause(&pypy(DEBIAN.as_ref()), |log| {
        count(&logged(log, "minor")) + count(&logged(log, "major"))
    });
}

#[test]
fn it_is_never_taken_for_cpython() {
    let target = Child::ready(&mut pypy(DEBIAN.as_ref()));
    let finished = Child::spawn(&mut ugc(&format!("-l python {}", target.pid()))).finish();
    finished.assert_failed(1, &["runs pypy, not python"]);
}

#[test]
fn as_a_command_it_is_traced_from_its_start() {
    let mut pypy = pypy(DEBIAN.as_ref());
    let (trace, log) = modes::trace_as_command(pypy.env("PYPYLOG", "gc-minor:-"), "");
    trace.assert_is_whole("pypy");
    let minors = trace.pauses().into_iter().filter(|pause| pause["kind"] == "minor");
    assert_eq!(minors.count(), log.stderr.matches("{gc-minor\n").count());
}
