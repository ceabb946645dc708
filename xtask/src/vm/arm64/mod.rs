//! Runs the suite `tests/arm64` on an emulated arm64 machine.

mod fixtures;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::{kernel::Kernel, machine};
use crate::{arm64, cross::ARM64, host, test};

pub const NAME: &str = "arm64";
/// What it takes to reach the builds on the host, and to start a container. Each needs only those
/// before it, and a kernel may have some built in.
pub const MODULES: [&str; 7] =
    ["virtio_mmio", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p", "overlay"];
/// The last line of a guest whose tests have passed.
const PASSED: &str = "the suite exited with 0";

struct Guest {
    kernel: Kernel,
    cpu: &'static str,
    /// The arguments that choose its tests.
    tests: &'static [&'static str],
}

/// A test that needs one of these machines is in a module of its own.
const GUESTS: [Guest; 2] = [
    Guest {
        kernel: Kernel::for_arm64("6.12", "trixie", "-arm64-16k"),
        // All features, with a signing that is quick to emulate, and without the slow vectors.
        cpu: "max,pauth-impdef=on,sve=off,sme=off",
        tests: &["--skip", "plain_machine::"],
    },
    Guest {
        kernel: Kernel::for_arm64("6.1", "bookworm", "-arm64"),
        cpu: "neoverse-n1",
        tests: &["plain_machine::"],
    },
];

/// All that a guest needs.
pub struct Built {
    ugc: PathBuf,
    suite: PathBuf,
    fixtures: PathBuf,
    builds: PathBuf,
    kernels: Vec<PathBuf>,
}

pub fn build(shell: &Shell) -> Result<Built> {
    host::install_debian_packages(shell, &["cpio", "qemu-system-arm", "xz-utils"])?;
    Ok(Built {
        builds: arm64::install(shell)?,
        kernels: GUESTS.iter().map(|it| it.kernel.image(shell)).collect::<Result<_>>()?,
        ugc: ARM64.build_ugc(shell)?,
        suite: test::build_suite(ARM64.cargo(shell, "test")?, NAME)?,
        fixtures: fixtures::compile(shell)?,
    })
}

/// With `filters`, each guest runs only the tests whose names contain one of those.
pub fn run(shell: &Shell, filters: &[String]) -> Result<()> {
    let built = build(shell)?;
    for (guest, image) in GUESTS.iter().zip(&built.kernels) {
        let is_own = |filter: &&String| {
            filter.starts_with("plain_machine") == (guest.tests[0] == "plain_machine::")
        };
        let own = Vec::from_iter(filters.iter().filter(is_own).map(String::as_str));
        let tests = match guest.tests {
            all if filters.is_empty() => all.to_vec(),
            _ if own.is_empty() => continue,
            ["--skip", ..] => [guest.tests, &own].concat(),
            _ => own,
        };
        let dir = host::target_dir().join("vm").join(format!("{NAME}-{}", guest.kernel.series));
        shell.remove_path(&dir)?;
        let (start, initramfs) = (Instant::now(), initramfs(shell, &dir, &built, image)?);
        let console = guest.boot(shell, &dir, [image, &initramfs, &built.builds], &tests)?;
        println!("Linux {} for arm64 ran for {:.0?}", guest.kernel.series, start.elapsed());
        let verdicts = console.lines().filter(|line| line.starts_with("test "));
        verdicts.for_each(|line| println!("  {line}"));
        ensure!(console.contains(PASSED), "{console}\nthe guest failed: see {}", dir.display());
    }
    Ok(())
}

fn initramfs(shell: &Shell, dir: &Path, built: &Built, kernel: &Path) -> Result<PathBuf> {
    let Built { ugc, suite, fixtures, builds, .. } = built;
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
