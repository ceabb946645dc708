//! Checks that a target is left as it was found.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    process::Command,
};

use nix::sys::signal::Signal;

use crate::{Child, Trace, attach, status_of, stop, ugc};

const ROUNDS: usize = 200;
/// Each tracer mostly waits for the kernel to remove its probes, so several take turns at once.
const AT_ONCE: usize = 4;

/// Whether any of the process's code differs from the file that it is mapped from.
pub fn has_breakpoints(pid: u32) -> bool {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let mut code = maps.lines().filter(|line| line.contains(" r-xp ") && line.contains(" /"));
    assert!(code.clone().next().is_some(), "process {pid} has no code in:\n{maps}");
    code.any(|line| {
        let fields: Vec<&str> = line.split([' ', '-']).collect();
        let [start, end, offset] =
            [0, 1, 4].map(|field| u64::from_str_radix(fields[field], 16).unwrap());
        let file = File::open(format!("/proc/{pid}/map_files/{start:x}-{end:x}")).unwrap();
        let length = (end - start).min(file.metadata().unwrap().len() - offset) as usize;
        let (mut running, mut original) = (vec![0; length], vec![0; length]);
        memory
            .read_exact_at(&mut running, start)
            .and(file.read_exact_at(&mut original, offset))
            .unwrap();
        running != original
    })
}

/// Attaches to a program that never stops collecting, with all facts on, and detaches or dies.
pub fn survives_attach_and_detach(busy: &mut Command) {
    survives_rounds(busy, ROUNDS);
}

/// As [`survives_attach_and_detach`], for a number of times.
pub fn survives_rounds(busy: &mut Command, rounds: usize) {
    let target = Child::ready(busy);
    let options = format!("--format json --concurrent {}", target.pid());
    let take_turns = || {
        for round in 0..rounds / AT_ONCE {
            let mut tracer = Child::spawn(&mut ugc(&options));
            tracer.wait_for(r#""type":"gc""#);
            tracer.end_with(if round % 2 == 0 { Signal::SIGINT } else { Signal::SIGKILL });
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(take_turns))));
    assert!(!status_of(target.pid(), "State").unwrap().starts_with(['Z', 'T']));
    assert!(!has_breakpoints(target.pid()));
    attach(&target, "-n 1").finish().succeeded();
}

/// For a line on its stdin, `program` must call a function of its runtime more often than the ring
/// buffer has room for, and then say "done". ugc is stopped meanwhile, so any probe there loses
/// events.
pub fn assert_meets_few_probes(program: &mut Command) {
    let mut target = Child::ready(program);
    let tracer = attach(&target, "--format json");
    stop(tracer.pid());
    target.send("go");
    target.wait_for("done");
    tracer.signal(Signal::SIGCONT);
    let trace = Trace::from(tracer.end_with(Signal::SIGINT));
    assert!(!trace.pauses().is_empty() && trace.of_type("lost").is_empty(), "{}", trace.stderr);
}
