//! Runs the suite `tests/arm64` on an emulated arm64 machine.

mod fixtures;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::{kernel::Kernel, machine};
use crate::{arm64, cache, cross::ARM64, host};

pub const NAME: &str = "arm64";
/// The kernel modules that a guest needs to reach the builds on the host, and to start a container.
/// Each depends only on those before it, and a kernel may have some built in.
pub const MODULES: [&str; 7] =
    ["virtio_mmio", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p", "overlay"];
/// The last line of a guest whose tests have passed.
const PASSED: &str = "the suite exited with 0";

/// The tests that take too long to run unless they are named.
const MORE: &str = "more::";

/// A CPU with all features, but with pointer signing that is quick to emulate, and without SVE and
/// SME, which are slow to.
const NEWEST_CPU: &str = "max,pauth-impdef=on,sve=off,sme=off";

struct Guest {
    name: &'static str,
    kernel: Kernel,
    cpu: &'static str,
    /// The module whose tests it runs. The guest without one runs all others.
    module: Option<&'static str>,
}

const GUESTS: [Guest; 3] = [
    Guest {
        name: "6.12-16k",
        kernel: Kernel::for_arm64("6.12", "trixie", "-arm64-16k"),
        cpu: NEWEST_CPU,
        module: None,
    },
    Guest {
        name: "6.12",
        kernel: Kernel::for_arm64("6.12", "trixie", "-arm64"),
        cpu: NEWEST_CPU,
        module: Some("running::"),
    },
    Guest {
        name: "6.1",
        kernel: Kernel::for_arm64("6.1", "bookworm", "-arm64"),
        cpu: "neoverse-n1",
        module: Some("plain_machine::"),
    },
];

/// All that a guest needs.
struct Built {
    ugc: PathBuf,
    suite: PathBuf,
    fixtures: PathBuf,
    builds: PathBuf,
}

/// Compiles ugc and the suite.
pub fn compile(shell: &Shell) -> Result<[PathBuf; 2]> {
    Ok([ARM64.build_ugc(shell)?, build_suite(shell)?])
}

fn build_suite(shell: &Shell) -> Result<PathBuf> {
    let selection = ["--package", "ugc-tests", "--features", "live", "--test", NAME];
    let format = "--message-format=json-render-diagnostics";
    let messages = ARM64.cargo(shell, "test")?.args(selection).args(["--no-run", format]).read()?;
    (messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no test executable")
}

/// With `filters`, each guest runs only the tests whose names contain one of those.
pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    host::install_debian_packages(shell, &["cpio", "qemu-system-arm", "xz-utils"])?;
    let ([ugc, suite], builds) = (compile(shell)?, arm64::install(shell)?);
    let with_more = !filters.is_empty();
    if with_more {
        cache::unpack_once(shell, &builds, &arm64::SID)?;
    }
    let built = Built { ugc, suite, fixtures: fixtures::compile(shell, with_more)?, builds };
    let mut failed = Vec::new();
    for guest in &GUESTS {
        let Some(tests) = guest.tests(filters) else { continue };
        let image = &guest.kernel.image(shell)?;
        let dir = host::target_dir().join("vm").join(format!("{NAME}-{}", guest.name));
        shell.remove_path(&dir)?;
        let (start, initramfs) = (Instant::now(), initramfs(shell, &dir, &built, image)?);
        let console = guest.boot(shell, &dir, [image, &initramfs, &built.builds], &tests)?;
        println!("Linux {} for arm64 ran for {:.0?}", guest.name, start.elapsed());
        println!("{console}");
        if !console.contains(PASSED) {
            failed.push(dir);
        }
        ensure!(!console.contains("running 0 tests"), "no test has such a name");
    }
    ensure!(failed.is_empty(), "these guests failed: {failed:?}");
    Ok(())
}

fn initramfs(shell: &Shell, dir: &Path, built: &Built, kernel: &Path) -> Result<PathBuf> {
    let Built { ugc, suite, fixtures, builds } = built;
    let root = dir.join("root");
    let [bin, modules] = ["bin", "modules"].map(|name| root.join(name));
    cmd!(shell, "mkdir --parents {bin} {modules}").quiet().run()?;
    cmd!(shell, "cp xtask/vm/init-arm64 {root}/init").quiet().run()?;
    cmd!(shell, "cp {builds}/trixie/usr/bin/busybox {ugc} {bin}").quiet().run()?;
    cmd!(shell, "cp {suite} {bin}/suite").quiet().run()?;
    cmd!(shell, "cp --recursive {fixtures} {root}/prebuilt").quiet().run()?;
    cmd!(shell, "cp --recursive tests/programs {root}/prebuilt").quiet().run()?;
    for (position, name) in MODULES.iter().enumerate() {
        let module = Kernel::module(kernel, name);
        if module.exists() {
            shell.copy_file(module, modules.join(format!("{position}-{name}.ko")))?;
        }
    }
    machine::pack(shell, &root, &dir.join("initramfs"))
}

impl Guest {
    /// The suite's arguments. `None` if all of `filters` are for other guests.
    fn tests<'a>(&self, filters: &'a [String]) -> Option<Vec<&'a str>> {
        let modules = || GUESTS.iter().filter_map(|guest| guest.module);
        let is_own = |filter: &&str| modules().find(|it| filter.starts_with(it)) == self.module;
        let own = Vec::from_iter(filters.iter().map(String::as_str).filter(is_own));
        match (self.module, own.is_empty()) {
            (_, true) if !filters.is_empty() => None,
            (Some(module), true) => Some(vec![module]),
            (Some(_), false) => Some(own),
            (None, is_unfiltered) => {
                let skipped = modules().chain(is_unfiltered.then_some(MORE));
                Some(skipped.flat_map(|module| ["--skip", module]).chain(own).collect())
            }
        }
    }

    /// Runs it until it powers off, and returns what it wrote to its console.
    fn boot(&self, shell: &Shell, dir: &Path, files: [&Path; 3], tests: &[&str]) -> Result<String> {
        let (_inside, [kernel, initramfs, builds]) = (shell.push_dir(dir), files);
        // The kernel passes what follows `--` to init.
        let parameters =
            format!("console=ttyAMA0 oops=panic panic=-1 quiet -- {}", tests.join(" "));
        let share = format!(
            "local,id=builds,security_model=none,readonly=on,multidevs=remap,path={}",
            builds.display().to_string().replace(',', ",,")
        );
        cmd!(
            shell,
            "timeout --foreground 60m qemu-system-aarch64 -M virt -accel tcg -smp 2 -m 4096"
        )
        .args(["-cpu", self.cpu, "-nodefaults", "-nic", "none", "-display", "none"])
        .args(["-no-reboot", "-append", &parameters, "-serial", "file:console"])
        .args([Path::new("-kernel"), kernel, Path::new("-initrd"), initramfs])
        .args(["-fsdev", &share, "-device", "virtio-9p-device,fsdev=builds,mount_tag=builds"])
        .quiet()
        .run()
        .with_context(|| format!("the guest did not finish: see {}/console", dir.display()))?;
        Ok(String::from_utf8_lossy(&shell.read_binary_file("console")?).into_owned())
    }
}
