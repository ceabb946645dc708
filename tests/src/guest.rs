//! What differs when a suite runs in the emulated guest of `cargo xtask vm arm64`.

use std::{env, path::PathBuf};

/// About how much longer a program, or a probe, takes there.
const SLOWDOWN: f64 = 20.0;

/// The guest has no compilers. This is a file that the host has made for it, if this is the guest.
pub fn prebuilt(name: &str) -> Option<PathBuf> {
    Some(PathBuf::from(env::var_os("UGC_PREBUILT")?).join(name))
}

pub fn is_emulated() -> bool {
    prebuilt("").is_some()
}

/// The factor for an allowance that is for the time which some instructions take.
pub fn slowdown() -> f64 {
    if is_emulated() { SLOWDOWN } else { 1.0 }
}
