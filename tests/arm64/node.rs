use ugc_tests::{cases, command};

use crate::{BOOKWORM, TRIXIE, survives};

const BUSY: &str = "console.log('ready'); for (;;) globalThis.x = new Array(999)";

cases! {
    v18 => BOOKWORM.check_node("symbols");
    v20 => TRIXIE.check_node("symbols");
    busy => survives(&mut command!(TRIXIE.launcher("node"), "-e", BUSY));
}
