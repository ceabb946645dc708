//! The collector's whole CPU time, against the runtime's own account and the kernel's account of its
//! threads, on idle cores and on busy ones.

use std::{fs, process::Command, thread};

use nix::sys::signal::Signal;
use ugc_tests::{
    Child, Fields, Trace, assert_runs_alone, attach, build, cases, command, matches, program, run,
    runtimes::{go, java::Jvm},
    scratch,
};

const TOLERANCE: f64 = 0.15;
/// A program that keeps its own account gives it in nanoseconds.
const DONE: &str = r"done (\d+)";

/// What the program printed while it worked, and what its threads did meanwhile, oldest first.
struct Account {
    log: String,
    threads: Vec<Thread>,
}

struct Thread {
    id: u32,
    name: String,
    cpu_ns: f64,
    waited_ns: f64,
}

fn threads_of(pid: u32) -> Vec<Thread> {
    let thread = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.ok()?.path();
        let [name, times] = ["comm", "schedstat"].map(|it| fs::read_to_string(path.join(it)).ok());
        let [cpu_ns, waited_ns] =
            matches(times.as_ref()?, r"(\d+) (\d+)")[0].map(|ns| ns.parse().unwrap());
        Some(Thread {
            id: path.file_name()?.to_str()?.parse().ok()?,
            name: name?,
            cpu_ns,
            waited_ns,
        })
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().filter_map(thread).collect()
}

impl Account {
    fn of_threads(&self, names: &[&str]) -> f64 {
        let is_named = |it: &&Thread| names.iter().any(|start| it.name.starts_with(start));
        self.threads.iter().filter(is_named).map(|thread| thread.cpu_ns).sum()
    }

    /// The sum of the numbers that `pattern` finds in the log.
    fn logged(&self, pattern: &str) -> f64 {
        matches(&self.log, pattern).iter().map(|[number]| number.parse::<f64>().unwrap()).sum()
    }

    /// How much of `elapsed_ns` the first thread had a CPU.
    fn of_first_thread(&self, elapsed_ns: f64) -> f64 {
        let Thread { cpu_ns, waited_ns, .. } = self.threads[0];
        elapsed_ns * cpu_ns / (cpu_ns + waited_ns)
    }
}

/// `truth` gives the collector's nanoseconds.
fn check(program: &mut Command, truth: impl Fn(&Account) -> f64) {
    assert_runs_alone();
    for spinners in [0, 2 * thread::available_parallelism().unwrap().get()] {
        let mut target = Child::ready(program);
        let tracer = attach(&target, "--format json");
        let spin = |_| Child::spawn(&mut command!("sh", "-c", "while :; do :; done"));
        let (load, before) = (Vec::from_iter((0..spinners).map(spin)), threads_of(target.pid()));
        target.send("go");
        target.wait_for("done");
        drop(load);
        let used = |mut thread: Thread| {
            if let Some(earlier) = before.iter().find(|earlier| earlier.id == thread.id) {
                thread.cpu_ns -= earlier.cpu_ns;
                thread.waited_ns -= earlier.waited_ns;
            }
            thread
        };
        let threads = threads_of(target.pid()).into_iter().map(used).collect();

        let summary = Trace::from(tracer.end_with(Signal::SIGINT)).replay("-S --format json");
        let log = target.finish().stdout.split_once("ready").unwrap().1.to_owned();
        let summary = Trace::parse(&summary, String::new());
        let measured = summary.only("summary").number("collector_cpu_ns") as f64;
        let ratio = measured / truth(&Account { log, threads });
        println!("with {spinners} spinners: {:.0} ms, {ratio:.3} of the truth", measured / 1e6);
        assert!((ratio - 1.0).abs() <= TOLERANCE, "{}", summary.only("summary"));
    }
}

/// Go's own counters are wall time, so this goes by its profiler. Neither has the sweeping.
fn go(release: &str, rest_us: &str) {
    let dir = scratch();
    let (churn, profile) =
        (go::compile_program(&dir, "churn/churn.go", release, &[]), dir.path().join("profile"));
    check(command!(&churn, &profile, rest_us).env("GOGC", "25"), |account| {
        let focus = r"-focus=gcBgMarkWorker|gcAssistAlloc|runtime\.gcStart";
        let mut pprof =
            command!(build("go-1.22/bin/go"), "tool", "pprof", "-top", "-unit=ns", focus);
        let top = run(pprof.arg("-nodefraction=0").arg(&profile));
        let [percent] = matches(&top, r"accounting for \d+ns, ([\d.]+)%")[0];
        account.of_threads(&[""]) * percent.parse::<f64>().unwrap() / 100.0
    });
}

fn java(release: u32, collector: &str) {
    let java = build(&format!("java-{release}/bin/java"));
    let names = ["VM Thread", "GC ", "G1 ", "Z", "Shenandoah", "Gang", "CMS", "RuntimeWorker"];
    check(Jvm::new(&java, collector, "churn/Churn", &[]).command(), |it| it.of_threads(&names));
}

fn dotnet(is_server: bool) {
    let server: &[_] = if is_server { &[crate::dotnet::SERVER] } else { &[] };
    check(&mut crate::dotnet::running("Churn", 10, server), |account| {
        let in_pauses = if is_server { 0.0 } else { account.of_first_thread(account.logged(DONE)) };
        in_pauses + account.of_threads(&[".NET Server GC", ".NET BGC"])
    });
}

/// The program has been compiled by then, so V8's workers do nothing else. They are the four that
/// start after its first two threads.
fn node(release: u32) {
    let node = build(&format!("node-{release}/bin/node"));
    check(&mut command!(node, "--trace-gc", program("churn/churn.js")), |account| {
        let milliseconds = account.logged(r"([\d.]+) (?:/ [\d.]+ ms|ms in \d+ steps)");
        account.of_first_thread(milliseconds * 1e6)
            + account.threads[2..6].iter().map(|it| it.cpu_ns).sum::<f64>()
    });
}

fn script(interpreter: &str, name: &str) {
    check(&mut command!(build(interpreter), program(name)), |account| account.logged(DONE));
}

cases! {
    go_1_19_at_full_speed => go("1.19", "0");
    go_1_26_at_full_speed => go("1.26", "0");
    go_1_26_with_idle_cpus => go("1.26", "1000");
    java_8_g1 => java(8, "G1");
    java_17_parallel => java(17, "Parallel");
    java_21_shenandoah => java(21, "Shenandoah");
    java_25_g1 => java(25, "G1");
    java_25_z => java(25, "Z");
    dotnet_workstation => dotnet(false);
    dotnet_server => dotnet(true);
    node_20 => node(20);
    node_24 => node(24);
    python_3_13 => script("python-3.13/bin/python", "churn/churn.py");
    ruby_3_4 => script("ruby-3.4/bin/ruby", "churn/churn.rb");
}
