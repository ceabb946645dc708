use ugc_tests::{cases, command, runtimes::node};

use crate::{TRIXIE, survives};

const BUSY: &str = "console.log('ready'); for (;;) globalThis.x = new Array(999)";

cases! {
    v20 => node::check("node 20", &TRIXIE.launcher("node"), "symbols");
    busy => survives(&mut command!(TRIXIE.launcher("node"), "-e", BUSY));
}
