//! The programs of `tests/programs/keep`, which leak, warm up or stay healthy in each runtime.
//!
//! Each takes `PLACE RATE FIRST MOST`. It fills a queue with FIRST KiB, adds RATE KiB a second, and
//! drops the oldest beyond MOST KiB. It makes garbage all the while. When a file called `measure`
//! appears, it collects its whole heap and prints `live` and the runtime's own figure.

use std::{
    ffi::OsStr, fs, os::unix::process::ExitStatusExt, path::Path, process::Command, sync::Arc,
};

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Cgroup, Child, Fields, Trace, attach, build, command, program, run, runtimes::go, scratch,
    status_of, stop, wrapped,
};

/// A program for one runtime, with that runtime's settings.
#[derive(Clone)]
pub struct Keeper {
    words: Vec<String>,
    _compiled: Option<Arc<TempDir>>,
}

#[derive(Clone, Copy)]
pub struct Queue {
    pub place: &'static str,
    pub kib_per_second: u64,
    pub first_mib: u64,
    pub most_mib: u64,
}

pub struct Keeping {
    pub child: Child,
    dir: TempDir,
}

impl Queue {
    pub const fn leaking(first_mib: u64, kib_per_second: u64) -> Self {
        Self { place: "heap", kib_per_second, first_mib, most_mib: 1 << 20 }
    }

    pub const fn up_to(self, most_mib: u64) -> Self {
        Self { most_mib, ..self }
    }

    pub const fn placed(self, place: &'static str) -> Self {
        Self { place, ..self }
    }
}

impl Keeper {
    /// `settings` are flags, and `NAME=VALUE` for the environment.
    fn new(runtime: impl AsRef<OsStr>, settings: &str, rest: &[&Path]) -> Self {
        let is_variable = |word: &&str| word.starts_with(|c: char| c.is_ascii_uppercase());
        let (variables, flags): (Vec<_>, Vec<_>) =
            settings.split_whitespace().partition(is_variable);
        let rest = Vec::from_iter(rest.iter().map(|path| path.to_str().unwrap()));
        let words = [variables, vec![runtime.as_ref().to_str().unwrap()], flags, rest].concat();
        Self { words: words.into_iter().map(String::from).collect(), _compiled: None }
    }

    pub fn java(java: impl AsRef<OsStr>, settings: &str) -> Self {
        let dir = scratch();
        let mut javac = command!("javac", "-J-XX:TieredStopAtLevel=1", "--release", "8", "-d");
        run(javac.arg(dir.path()).arg(program("keep/Keep.java")));
        let keeper = Self::new(java, settings, &["-cp".as_ref(), dir.path(), "Keep".as_ref()]);
        Self { _compiled: Some(dir.into()), ..keeper }
    }

    pub fn go(release: &str, settings: &str) -> Self {
        let dir = scratch();
        let keeper =
            Self::new(go::compile_program(&dir, "keep/keep.go", release, &[]), settings, &[]);
        Self { _compiled: Some(dir.into()), ..keeper }
    }

    pub fn dotnet(release: u32, settings: &str) -> Self {
        let settings = format!(
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics_IPC=0 {settings}"
        );
        let host = build(&format!("dotnet-{release}/lib/dotnet/dotnet"));
        Self::new(host, &settings, &[&build("dotnet-programs/Keep.dll")])
    }

    pub fn node(node: impl AsRef<OsStr>, settings: &str) -> Self {
        Self::new(node, &format!("--expose-gc {settings}"), &[&program("keep/keep.js")])
    }

    pub fn php(php: impl AsRef<OsStr>, settings: &str) -> Self {
        Self::new(php, &format!("-n {settings}"), &[&program("keep/keep.php")])
    }

    pub fn python(python: impl AsRef<OsStr>) -> Self {
        Self::new(python, "", &[&program("keep/keep.py")])
    }

    pub fn ruby(ruby: impl AsRef<OsStr>) -> Self {
        Self::new(ruby, "--disable-gems", &[&program("keep/keep.rb")])
    }

    fn command(&self, queue: Queue) -> Command {
        let sizes = [queue.kib_per_second, queue.first_mib << 10, queue.most_mib << 10];
        let mut command = command!("env");
        command.args(&self.words).arg(queue.place).args(sizes.map(|it| it.to_string()));
        command
    }

    /// Returns once the queue has its first size, and with the live heap then.
    pub fn start(&self, queue: Queue, cgroup: Option<&Cgroup>) -> (Keeping, u64) {
        let joining = cgroup.map(Cgroup::joining).unwrap_or_default();
        let script = format!("ulimit -c 0 && exec {joining} \"$@\"");
        let (mut command, dir) =
            (wrapped(&["sh", "-c", &script, "sh"], &self.command(queue)), scratch());
        let mut keeping = Keeping { child: Child::spawn(command.current_dir(&dir)), dir };
        let live_bytes = keeping.measure();
        (keeping, live_bytes)
    }

    /// Lets it leak into its heap's limit. Its own last words, and ugc's, must both have `words`.
    pub fn check_exhaustion(&self, words: &str) {
        let (keeping, _) = self.start(Queue::leaking(8, 16 << 10), None);
        stop(keeping.child.pid());
        let tracer = attach(&keeping.child, "-S --format json");
        keeping.child.signal(Signal::SIGCONT);
        let log = keeping.child.finish();
        let said = (log.stdout + &log.stderr).replace("Out of memory", "OutOfMemory");
        assert!(said.contains(words), "{said}");

        let trace = Trace::from(tracer.finish());
        let (exit, finding) = (trace.only("exit"), &trace.only("summary")["findings"][0]);
        assert_eq!([&exit["cause"], &finding["name"]], ["heap-exhausted"; 2]);
        let status = [log.status.code(), log.status.signal()].map(Value::from);
        assert_eq!([&exit["status"], &exit["signal"]], status.each_ref());
        let errors = trace.of_type("exhaustion");
        let error = errors[0].text("error");
        let detail = error.split_once(": ").map_or("", |(_, detail)| detail);
        assert!(error.contains(words) && said.contains(detail), "{finding}\n{said}");
    }
}

impl Keeping {
    pub fn resident_bytes(&self) -> u64 {
        let kibibytes = status_of(self.child.pid(), "VmRSS").unwrap();
        kibibytes.trim_end_matches(" kB").parse::<u64>().unwrap() << 10
    }

    /// The live heap, by the runtime's own figure.
    pub fn measure(&mut self) -> u64 {
        fs::write(self.dir.path().join("measure"), "").unwrap();
        self.child.wait_for("live ")["live ".len()..].parse().unwrap()
    }
}
