//! Checks the builds that people really run against their own logs: `cargo xtask matrix`.

mod debian_13;
mod go;
mod java;
mod java_stalls;
mod java_stripped;
mod node;
mod obstacles;
mod php;
mod python;
mod pythonmonkey;
mod ruby;
mod stacks;
