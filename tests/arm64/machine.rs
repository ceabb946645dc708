//! The machine with every feature that bears on probes.

use std::fs;

use nix::unistd::{SysconfVar, sysconf};
use ugc_tests::{Child, matches, runtimes::java::Jvm};

use crate::TRIXIE;

pub fn features() -> String {
    matches::<1>(&fs::read_to_string("/proc/cpuinfo").unwrap(), r"Features\s*:(.*)")[0][0].into()
}

pub fn page_bytes() -> i64 {
    sysconf(SysconfVar::PAGE_SIZE).unwrap().unwrap()
}

#[test]
fn it_has_pages_of_16k_and_every_feature() {
    assert_eq!(page_bytes(), 16 << 10);
    assert_signs_pointers_and_guards_the_jvms_code();
}

pub fn assert_signs_pointers_and_guards_the_jvms_code() {
    assert!(features().contains(" paca") && features().contains(" bti"), "{}", features());
    let jvm = Child::ready(Jvm::new(&TRIXIE.launcher("java-25"), "Serial", "Stops", &[]).command());
    let maps = fs::read_to_string(format!("/proc/{}/smaps", jvm.pid())).unwrap();
    let [flags] = matches(&maps, r"r-xp .*libjvm.so\n(?s:.*?)VmFlags:(.*)")[0];
    assert!(flags.contains(" bt"), "{flags}");
}
