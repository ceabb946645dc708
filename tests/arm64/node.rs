use ugc_tests::{cases, runtimes::node};

use crate::TRIXIE;

cases! {
    v20 => node::check("node 20", &TRIXIE.launcher("node"), "symbols");
}
