//! PHP against `gc_status()`. That has no times, so the program times its own calls.

use std::path::Path;

use crate::{Fields, assert_durations_agree, command, program, trace};

/// One line of the log of `collect.php`.
#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub runs: usize,
    pub collected: u64,
    pub nanoseconds: f64,
}

pub fn steps(stdout: &str) -> Vec<Step> {
    let step = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["step", name, runs, collected, nanoseconds] => Some(Step {
            name: name.to_owned(),
            runs: runs.parse().unwrap(),
            collected: collected.parse().unwrap(),
            nanoseconds: nanoseconds.parse().unwrap(),
        }),
        _ => None,
    };
    stdout.lines().filter_map(step).collect()
}

pub fn check(php: &Path) {
    let (trace, log) = trace(&mut command!(php, "-n", program("collect.php")), "");
    let (pauses, steps) = (trace.pauses(), steps(&log.stdout));
    assert_eq!(trace.stderr, "");
    let version = crate::run(&mut command!(php, "-n", "-r", "echo PHP_VERSION;"));
    assert_eq!(trace.only("process").text("version"), version.trim());

    let occurs =
        |name, test: &dyn Fn(&Step) -> bool| steps.iter().any(|s| s.name == name && test(s));
    assert!(occurs("empty", &|step| step.runs == 0), "{steps:?}");
    assert!(occurs("fruitless", &|step| step.runs == 1 && step.collected == 0), "{steps:?}");
    // From PHP 8.1, a call collects once more after it has run destructors.
    let nested_runs = if version.as_str() < "8.1" { 1 } else { 2 };
    assert!(occurs("nested", &|step| step.runs == nested_runs), "{steps:?}");
    assert!(occurs("automatic", &|step| step.collected > 0), "{steps:?}");
    assert_eq!(pauses.len(), steps.iter().map(|step| step.runs).sum::<usize>());

    let (mut rest, mut timed) = (&pauses[..], Vec::new());
    for step in &steps {
        let runs = rest.split_off(..step.runs).unwrap();
        let total = |field| runs.iter().map(|run| run.number(field)).sum::<u64>();
        assert_eq!(total("collected_objects"), step.collected, "{step:?}: {runs:?}");
        timed.push((step, total("duration_ns")));
    }
    for name in ["explicit", "nested"] {
        let calls = timed.iter().filter(|(step, _)| step.name == name);
        assert_durations_agree(
            &format!("PHP {}, {name} calls", version.trim()),
            calls.clone().map(|&(_, traced)| traced),
            calls.map(|(step, _)| step.nanoseconds),
        );
    }
}
