//! Programs whose code is replaced while it runs, on a machine with every feature and pages of 4K.
//!
//! When a page of 16K is replaced, qemu forgets where it had translated only the first 4K of it.
//! A program can then meet a breakpoint that is long gone, and die of `SIGTRAP`. One that is
//! waiting is safe, since a switch to another process makes qemu forget all.

use std::process::Command;

use nix::sys::signal::Signal;
use ugc_tests::{Child, attach, cases, command, harm, program, runtimes::java::Jvm, ugc};

use crate::{TRIXIE, machine, php::php, prebuilt};

const NODE: &str = "console.log('ready'); for (;;) globalThis.x = new Array(999)";
const PHP: &str = r#"echo "ready\n"; for (;;) { $a = new stdClass; $a->a = $a; }"#;
const PYTHON: &str = "import gc\nprint('ready')\nwhile True: gc.collect()";
const RUBY: &str = "puts 'ready'; $stdout.flush; loop { 'x' * 100 }";

/// Attaches to a busy program, and detaches or dies, as often as there is time for.
pub fn survives(busy: &mut Command) {
    harm::survives_rounds(busy, 8);
}

pub fn python() -> Command {
    command!(TRIXIE.launcher("python"), "-uc", PYTHON)
}

#[test]
fn it_has_pages_of_4k_and_every_feature() {
    assert_eq!(machine::page_bytes(), 4 << 10);
    machine::assert_signs_pointers_and_guards_the_jvms_code();
}

cases! {
    java_survives => survives(Jvm::new(&TRIXIE.launcher("java-25"), "G1", "Collect", &["-Dendless=true"]).command());
    node_survives => survives(&mut command!(TRIXIE.launcher("node"), "-e", NODE));
    php_survives => survives(php().args(["-r", PHP]));
    python_survives => survives(&mut python());
    ruby_survives => survives(&mut command!(TRIXIE.launcher("ruby"), "--disable-gems", "-e", RUBY));
}

/// The program checks its own stacks, and Go dies of any return address that it does not know.
#[test]
fn gos_growing_stacks_survive() {
    let mut target = Child::ready(&mut command!(prebuilt("collect-1.19")));
    target.send("busy");
    for signal in [Signal::SIGINT, Signal::SIGKILL].repeat(3) {
        let mut tracer = attach(&target, "--format json --concurrent --all-stops");
        tracer.wait_for("GC cycle");
        tracer.end_with(signal);
    }
    let finished = target.finish().succeeded();
    assert_eq!((finished.stdout.contains("cycles "), &*finished.stderr), (true, ""));
}

#[test]
fn php_survives_copying_its_code() {
    let mut php = php();
    php.args(["-dzend_extension=opcache", "-dopcache.enable_cli=1", "-dopcache.huge_code_pages=1"]);
    let mut tracer = ugc("--");
    tracer.arg(php.get_program()).args(php.get_args()).arg(program("reload.php"));
    let finished = Child::spawn(&mut tracer).finish().succeeded();
    assert!(finished.stderr.contains("is about to copy its code"), "{finished:?}");
    assert!(finished.stdout.contains("collected 1"), "{finished:?}");
}
