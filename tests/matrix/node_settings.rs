use std::path::Path;

use ugc_tests::{
    Fields, cases, command, debian::Debian, program, settings::assert_settings_agree, trace,
};

use crate::node::{executable, stripped};

const OPTIONS: [&str; 4] = [
    "--min-semi-space-size=4",
    "--max-semi-space-size=8",
    "--max-old-space-size=300",
    "--v8-pool-size=3",
];

fn check(node: &Path) {
    let settings = program("settings/settings.js");
    // Flags would overrule the worker's own limits.
    assert_settings_agree(&mut command!(node, &settings, "worker"));
    assert_settings_agree(command!(node).args(OPTIONS).arg(&settings));
    check_external_memory(node);
}

fn check_external_memory(node: &Path) {
    let code = "console.log('ready'); fs.readSync(0, Buffer.alloc(16));
        held = Buffer.alloc(40 << 20); gc(); console.log(process.memoryUsage().external)";
    let (trace, log) = trace(&mut command!(node, "--expose-gc", "-e", code), "");
    let pauses = trace.pauses();
    let asked_for = pauses.iter().find(|pause| pause["reason"] == "testing").unwrap();
    let reported: u64 = log.stdout.lines().last().unwrap().parse().unwrap();
    // Node's own few Buffers and strings come and go in between.
    assert!(
        asked_for.number("external_bytes").abs_diff(reported) < 2 << 20,
        "{reported}: {asked_for}"
    );
}

cases! {
    v16 => check(&executable(16));
    v18 => check(&executable(18));
    v20 => check(&executable(20));
    v22 => check(&executable(22));
    v24 => check(&executable(24));
    v26 => check(&executable(26));
    v18_stripped => check(&stripped(18).launcher());
    v24_stripped => check(&stripped(24).launcher());
    v26_stripped => check(&stripped(26).launcher());
    official => check(&crate::node::official());
    musl => check(&crate::musl::node().launcher());
    system => check("/usr/bin/node".as_ref());
    debian_13 => check(&Debian("trixie").launcher("node"));
}
