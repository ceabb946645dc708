//! What the live tests share: starting targets and ugc, and reading the runtimes' own logs.
//!
//! Nothing here skips. A test that lacks root or a runtime fails, and says which.

pub mod browser;
mod cgroup;
mod child;
mod compare;
pub mod custom;
pub mod debian;
pub mod guest;
pub mod harm;
pub mod judge;
pub mod keeper;
pub mod modes;
pub mod namespace;
pub mod own_count;
#[cfg(feature = "plans")]
pub mod planning;
#[cfg(feature = "plans")]
pub mod recorded_hit;
pub mod recorder;
pub mod runtimes;
mod screen;
pub mod servers;
pub mod settings;
pub mod stacks;
pub mod substitute;
mod ugc;
pub mod unended;
pub mod why;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use tempfile::TempDir;

pub use self::{
    cgroup::Cgroup,
    child::{Child, Finished, signal, stop},
    compare::{Fields, durations, matches, median, traced_part},
    judge::{assert_durations_agree, assert_sums_agree, assert_upheld},
    screen::Screen,
    ugc::{Trace, address_of, attach, rows, stall_rows, trace, ugc, watch},
};

/// How long anything may take before its test is said to hang. No test measures speed.
pub fn patience() -> Duration {
    Duration::from_secs(60).mul_f64(guest::slowdown().min(5.0))
}

/// Fails if nextest may run other tests beside this one. They would take its CPUs.
#[track_caller]
pub fn assert_runs_alone() {
    let is_alone = std::env::var("NEXTEST_TEST_GROUP").map_or(true, |group| group == "alone");
    assert!(is_alone, "this test judges durations: have .config/nextest.toml run it alone");
}

/// A command, from its words.
#[macro_export]
macro_rules! command {
    ($program:expr $(, $argument:expr)* $(,)?) => {{
        #[allow(unused_mut)]
        let mut command = std::process::Command::new($program);
        $(command.arg($argument);)*
        command
    }};
}

/// A file in `tests/programs`. Each prints `ready`, waits for a line on stdin, and then works.
pub fn program(name: &str) -> PathBuf {
    let own = || Path::new(env!("CARGO_MANIFEST_DIR")).join("programs");
    guest::prebuilt("programs").unwrap_or_else(own).join(name)
}

/// A path in a build that `cargo xtask matrix` has installed, such as `java-21/bin/java`.
pub fn build(path: &str) -> PathBuf {
    let builds = std::env::var_os("UGC_BUILDS").expect("run this with `cargo xtask matrix`");
    Path::new(&builds).join(path)
}

/// What stands between `before` and the next `after` in one of the docs.
pub fn from_docs(page: &str, before: &str, after: &str) -> String {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let text = fs::read_to_string(docs.join(page)).unwrap();
    text.split_once(before).unwrap().1.split_once(after).unwrap().0.to_owned()
}

pub fn scratch() -> TempDir {
    tempfile::tempdir().unwrap()
}

/// Runs a command that must succeed, and returns its stdout.
pub fn run(command: &mut Command) -> String {
    let finished = Child::spawn(command).finish();
    assert!(finished.status.success(), "{command:?}: {finished:?}");
    finished.stdout
}

/// Puts `prefix` before a command's words.
pub fn wrapped(prefix: &[&str], inner: &Command) -> Command {
    let mut command = command!(prefix[0]);
    command.args(&prefix[1..]).arg(inner.get_program()).args(inner.get_args());
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env_remove("SUDO_UID");
    command
}

/// ugc as the user `nobody`, with only `capabilities`. It runs from a copy in `dir`, because that
/// user may not be able to reach the folder of the build.
pub fn ugc_as_nobody(dir: &TempDir, capabilities: &str) -> Command {
    let copy = dir.path().join("ugc");
    fs::copy(ugc("").get_program(), &copy).unwrap();
    run(&mut command!("chmod", "755", dir.path()));
    let [inheritable, ambient] =
        ["inh", "ambient"].map(|set| format!("--{set}-caps={capabilities}"));
    let setpriv =
        ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", &inheritable, &ambient];
    wrapped(&setpriv, &command!(copy))
}

/// Compiles a C program of `tests/programs` into `dir`.
pub fn compile(dir: &TempDir, source: &str, flags: &[&str]) -> PathBuf {
    let name = source.trim_end_matches(".c");
    let output = dir.path().join(name);
    if let Some(prebuilt) = guest::prebuilt(name) {
        fs::copy(prebuilt, &output).unwrap();
        return output;
    }
    let mut gcc =
        command!("gcc", "-O2", "-Wall", "-Wextra", "-Werror", program(source), "-o", &output);
    run(gcc.args(flags));
    output
}

/// Polls until `condition` gives a value.
pub fn wait_until<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + patience();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A field of `/proc/PID/status`, such as `State`.
pub fn status_of(pid: u32, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

/// Waits until a process is stopped (`T`), or a zombie (`Z`).
pub fn wait_for_state(pid: u32, state: char) {
    wait_until(&format!("process {pid} is in state {state}"), || {
        status_of(pid, "State")?.starts_with(state).then_some(())
    });
}

/// Defines one test for each `name => expression`.
#[macro_export]
macro_rules! cases {
    ($($name:ident => $body:expr;)*) => {
        $(#[test]
        fn $name() {
            $body;
        })*
    };
}

/// Copies a binary with one string changed, which makes it a build that ugc does not know.
pub fn altered_copy(original: &Path, copy: &Path, from: &str, to: &str) {
    let mut bytes = fs::read(original).unwrap();
    let pattern = regex::bytes::Regex::new(&regex::escape(from)).unwrap();
    let found: Vec<_> = pattern.find_iter(&bytes).map(|found| found.range()).collect();
    assert!(!found.is_empty(), "no {from:?} in {original:?}");
    found.into_iter().for_each(|range| bytes[range].copy_from_slice(to.as_bytes()));
    fs::write(copy, bytes).unwrap();
    fs::set_permissions(copy, original.metadata().unwrap().permissions()).unwrap();
}
