//! PyPy, against `gc.hooks`.

use std::{path::Path, process::Command};

use crate::{
    Fields, Finished, assert_durations_agree, command, durations, matches, program, run, trace,
};

pub fn pypy(executable: &Path) -> Command {
    let mut pypy = command!(executable, program("pypy_hooks.py"));
    // By default the nursery's size depends on the CPU's cache.
    pypy.env("PYPY_GC_NURSERY", "4MB").env("LC_ALL", "C");
    pypy
}

/// For each call of a hook: how many collections of `kind` it tells of, and their nanoseconds.
pub fn logged(log: &Finished, kind: &str) -> Vec<(usize, f64)> {
    let calls = matches(&log.stdout, &format!(r"{kind} (\d+) (\S+)")).into_iter();
    calls.map(|[count, s]| (count.parse().unwrap(), s.parse::<f64>().unwrap() * 1e9)).collect()
}

pub fn count(calls: &[(usize, f64)]) -> usize {
    calls.iter().map(|(count, _)| count).sum()
}

pub fn check(executable: &Path) {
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
