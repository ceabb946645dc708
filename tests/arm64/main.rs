//! Runs in the emulated machines of `cargo xtask vm arm64`.

mod custom;
mod go;
mod java;
mod machine;
mod more;
mod node;
mod php;
mod plain_machine;
mod python;
mod ruby;
mod running;

use std::path::PathBuf;

use ugc_tests::{debian::Debian, guest};

const BOOKWORM: Debian = Debian("bookworm");
/// It is built with pointer authentication, and its JVM 25 and its C library with BTI.
const TRIXIE: Debian = Debian("trixie");

fn prebuilt(name: &str) -> PathBuf {
    guest::prebuilt(name).expect("run this with `cargo xtask vm arm64`")
}
