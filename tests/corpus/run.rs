//! Runs a program once, and records it as a user would: with no option that asks for more.

use std::{
    fs,
    path::Path,
    sync::mpsc,
    thread::{self, sleep},
    time::Duration,
};

use nix::{
    sched::{CpuSet, sched_getaffinity},
    unistd::Pid,
};
use ugc_tests::{
    Cgroup, Child, build, command,
    servers::{Host, Server},
    ugc, wait_until,
};

use crate::{
    program::Program,
    truth::{Figures, Label, Setup},
    usage::{Reading, family},
};

const WARM_UP: Duration = Duration::from_millis(500);
const LENGTH: Duration = Duration::from_secs(6);
const RECORDING: &str = "recording.jsonl";

#[derive(Clone, Copy)]
pub struct Run {
    pub setup: Setup,
    pub settings: &'static str,
    pub is_throttled: bool,
    /// How many runs of this setup came before it.
    pub repeat: usize,
}

impl Run {
    pub fn new(label: Label, settings: &'static str) -> Self {
        let setup = Setup { label, is_host_busy: false, is_traffic_halved: false };
        Self { setup, settings, is_throttled: false, repeat: 0 }
    }

    pub fn name(&self) -> String {
        let Setup { label, is_host_busy, is_traffic_halved } = self.setup;
        let mut words = vec![format!("{label:?}").to_lowercase()];
        words.extend(is_host_busy.then(|| "busy".to_owned()));
        words.extend(is_traffic_halved.then(|| "half".to_owned()));
        words.extend((self.repeat > 0).then(|| format!("again-{}", self.repeat)));
        words.join("-")
    }

    /// Returns ugc's recording, and the log's figures for the same time.
    pub fn record(&self, case: &str, program: &Program) -> (String, Figures) {
        // The cgroup can be removed only after the host has ended its processes.
        let quota = self.is_throttled.then(|| Cgroup::limited_to(3_000, 100_000));
        let host = Host::create();
        let tracer =
            if program.is_command { format!("$UGC {} --", options(program)) } else { "".into() };
        let server =
            host.start(case, |port, folder| program.launcher(&tracer, self.settings, port, folder));
        wait_until_ready(program, &server);
        if let Some(quota) = &quota {
            server.pids().into_iter().for_each(|pid| quota.add(pid));
        }
        let _spinners = self.setup.is_host_busy.then(spin_on_each_cpu);

        let figures = thread::scope(|scope| {
            let (_until_dropped, end) = mpsc::channel();
            if let Some(load) = program.load {
                let load = if self.setup.is_traffic_halved { load.halved() } else { load };
                let address = &server.address;
                scope.spawn(move || load.send(address, end));
            }
            watch(program, &server)
        });
        let recording = read(&server, RECORDING);
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        for folder in [workspace, &build(""), server.folder.parent().unwrap()] {
            assert!(!recording.contains(folder.to_str().unwrap()), "it holds the path {folder:?}");
        }
        (recording, figures)
    }
}

fn options(program: &Program) -> String {
    let follow = if program.is_followed { "-f" } else { "" };
    format!("--format json -o {RECORDING} -d {} {follow}", LENGTH.as_secs())
}

/// A file in the program's folder, which is empty until it has been made.
fn read(server: &Server, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(server.folder.join(file)).unwrap_or_default()).into_owned()
}

fn wait_until_ready(program: &Program, server: &Server) {
    let is_ready = || match program.load {
        Some(load) => (load.request)(&server.address),
        None => program.is_command || read(server, "log").contains("ready"),
    };
    wait_until("the program is ready", || is_ready().then_some(()));
}

/// The spinners share the program's session and cgroup, so the scheduler favours neither.
fn spin_on_each_cpu() -> Vec<Child> {
    let allowed = sched_getaffinity(Pid::this()).unwrap();
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap());
    let spinner = |cpu: usize| command!("taskset", "-c", cpu.to_string(), "md5sum", "/dev/zero");
    cpus.map(|cpu| Child::spawn(&mut spinner(cpu))).collect()
}

/// Has ugc attach, unless it has started the program, and reads the log while ugc records.
fn watch(program: &Program, server: &Server) -> Figures {
    let tracer = (!program.is_command).then(|| {
        sleep(WARM_UP);
        let pid = server.pids()[0].to_string();
        Child::spawn(ugc(&options(program)).arg(pid).current_dir(&server.folder))
    });
    wait_until("ugc records", || read(server, RECORDING).contains("\"process\"").then_some(()));
    // The first process of a command is ugc.
    let pids = || family(server.pids()[0]).split_off(program.is_command.into());
    let (skipped, start) = (read(server, "log").len(), Reading::of(&pids()));
    sleep(LENGTH);
    let (log, end) = (read(server, "log"), Reading::of(&pids()));

    match tracer {
        Some(tracer) => drop(tracer.finish().succeeded()),
        None => wait_until("the trace ends", || {
            let recording = read(server, RECORDING);
            (recording.ends_with('\n') && recording.contains("\"exit\"")).then_some(())
        }),
    }
    program.log.figures(&log[skipped..], &end.since(start))
}
