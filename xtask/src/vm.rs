//! Boots Debian's kernel under qemu, to test ugc with an older verifier, perf uprobes, cgroup v2,
//! and restrictions that no test may put on its host.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::host;

const PACKAGES: &[&str] = &[
    "busybox-static",
    "cpio",
    "gcc",
    "libc6-dev",
    "qemu-system-x86",
    "systemtap-sdt-dev",
    "util-linux",
];
/// BusyBox's own cannot change the bounding set.
const SETPRIV: &str = "/usr/bin/setpriv";
/// The collector does three generations on each of two threads.
const COLLECTIONS: usize = 6;

pub fn run(shell: &Shell) -> Result<()> {
    host::install_debian_packages(shell, PACKAGES)?;
    let kernel = debian_kernel(shell)?;
    let ugc = host::build_ugc(shell)?;
    let dir = host::target_dir().join("vm");
    shell.remove_path(&dir)?;
    let initramfs = build_initramfs(shell, &dir, &ugc)?;
    let report = boot(shell, &dir, &kernel, &initramfs)?;

    for (name, check) in CHECKS {
        let scenario = Scenario { name, report: &report };
        check(&scenario).with_context(|| {
            let stderr = scenario.file("stderr");
            let last_words = stderr[stderr.len().saturating_sub(20)..].join("\n");
            format!("scenario {name} failed: see {}\n{last_words}", dir.display())
        })?;
        println!("scenario {name} ... ok");
    }
    Ok(())
}

fn debian_kernel(shell: &Shell) -> Result<PathBuf> {
    let package = host::debian_dependency(shell, "linux-image-amd64", "linux-image-")?;
    let image = package.replace("linux-image-", "boot/vmlinuz-");
    Ok(host::unpack_debian_package(shell, &package)?.join(image))
}

fn build_initramfs(shell: &Shell, dir: &Path, ugc: &Path) -> Result<PathBuf> {
    let root = dir.join("root");
    let bin = shell.create_dir(root.join("bin"))?;
    cmd!(shell, "cp xtask/vm/init {root}").run()?;
    cmd!(shell, "cp /bin/busybox {SETPRIV} {ugc} {bin}").run()?;
    cmd!(shell, "gcc -O2 -Wall -Wextra -Werror -o {bin}/collector xtask/vm/collector.c").run()?;
    // The collector needs only libc, which is among these.
    let linked = cmd!(shell, "ldd {ugc} {SETPRIV}").read()?;
    let libraries: BTreeSet<&str> = linked
        .split_whitespace()
        .filter(|word| word.contains(".so") && word.starts_with('/'))
        .collect();
    cmd!(shell, "cp --parents {libraries...} {root}").run()?;

    let initramfs = dir.join("initramfs");
    let _inside = shell.push_dir(root);
    let files = cmd!(shell, "find .").read()?;
    cmd!(shell, "cpio --quiet --create --format newc -O {initramfs}").stdin(files).run()?;
    Ok(initramfs)
}

/// Returns the guest's report, once it has powered off.
fn boot(shell: &Shell, dir: &Path, kernel: &Path, initramfs: &Path) -> Result<String> {
    let (console, report) = (dir.join("console"), dir.join("report"));
    cmd!(shell, "timeout --foreground 600 qemu-system-x86_64 -accel tcg -smp 2 -m 512")
        .args(["-nodefaults", "-display", "none", "-no-reboot"])
        .args(["-append", "console=ttyS0 panic=-1 quiet"])
        .args([Path::new("-kernel"), kernel, Path::new("-initrd"), initramfs])
        .args(
            [&console, &report]
                .iter()
                .flat_map(|port| ["-serial".to_owned(), format!("file:{}", port.display())]),
        )
        .run()
        .with_context(|| format!("the guest did not finish: see {}", console.display()))?;
    Ok(shell.read_file(report)?)
}

type Check = fn(&Scenario) -> Result<()>;

/// By the names that `xtask/vm/init` gives the scenarios.
const CHECKS: [(&str, Check); 7] = [
    ("pid", |scenario| {
        let says_so = |line: &&str| line.contains("attaching with perf uprobes");
        ensure!(scenario.file("stderr").iter().any(says_so), "it did not use perf uprobes");
        scenario.agrees_with_log()?;
        scenario.restores_semaphores()
    }),
    ("killed", |scenario| {
        scenario.expect("status", &["137"])?;
        scenario.restores_semaphores()
    }),
    ("command", |scenario| scenario.agrees_with_log()),
    ("unlimited", |scenario| scenario.blames("gc-work")),
    ("throttled", |scenario| scenario.blames("cpu-throttled")),
    ("paranoid", |scenario| scenario.refuses(&["perf_event_paranoid is 3", "sudo"])),
    ("lockdown", |scenario| scenario.refuses(&["lockdown forbids", "lockdown=integrity"])),
];

/// The files that one scenario left in the guest.
struct Scenario<'a> {
    name: &'a str,
    report: &'a str,
}

impl Scenario<'_> {
    fn file(&self, file: &str) -> Vec<&str> {
        let prefix = format!("{}/{file}:", self.name);
        self.report.lines().filter_map(|line| line.strip_prefix(&prefix)).collect()
    }

    fn expect(&self, file: &str, expected: &[&str]) -> Result<()> {
        let lines = self.file(file);
        ensure!(lines == expected, "{file} is {lines:#?}, not {expected:#?}");
        Ok(())
    }

    fn collections(&self) -> Result<Vec<Value>> {
        let records = self.file("records").into_iter().map(serde_json::from_str);
        let mut records: Vec<Value> = records.collect::<Result<_, _>>()?;
        records.retain(|record| record["type"] == "gc");
        ensure!(records.len() == COLLECTIONS, "{} of {COLLECTIONS} collections", records.len());
        Ok(records)
    }

    fn agrees_with_log(&self) -> Result<()> {
        let as_logged = |gc: &Value| {
            let fields = ["pid", "tid", "generation", "collected_objects"];
            fields.map(|field| format!("{field}={}", gc[field])).join(" ")
        };
        let traced: Vec<String> = self.collections()?.iter().map(as_logged).collect();
        let logged = self.file("log");
        ensure!(traced == logged, "traced {traced:#?}, but the target logged {logged:#?}");
        self.expect("status", &["0"])
    }

    /// The collector reads both semaphores before, during and after the trace.
    fn restores_semaphores(&self) -> Result<()> {
        self.expect("semaphores", &["0 0", "1 1", "0 0"])
    }

    /// One message with all of `words`, no data, and a target that is as it was.
    fn refuses(&self, words: &[&str]) -> Result<()> {
        let stderr = self.file("stderr");
        let has_words = |message: &str| words.iter().all(|word| message.contains(word));
        ensure!(matches!(stderr[..], [only] if has_words(only)), "not one message with {words:?}");
        self.expect("records", &[])?;
        self.expect("semaphores", &["0 0", "0 0"])?;
        self.expect("status", &["1"])
    }

    fn blames(&self, bottleneck: &str) -> Result<()> {
        self.agrees_with_log()?;
        for gc in self.collections()? {
            ensure!(gc["bottleneck"] == bottleneck, "expected {bottleneck}: {gc}");
        }
        Ok(())
    }
}
