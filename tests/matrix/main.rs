//! Checks the builds that people really run against their own logs: `cargo xtask matrix`.
