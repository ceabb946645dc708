//! Traces Debian's runtimes, and C fixtures, with the real binary: `cargo xtask test`.
