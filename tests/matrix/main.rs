//! Checks the builds that people really run against their own logs: `cargo xtask matrix`.

mod go;
mod java;
mod java_stalls;
mod node;
mod obstacles;
mod php;
mod python;
mod pythonmonkey;
mod racket;
mod ruby;
mod spidermonkey;
