//! Checks the builds that people really run against their own logs: `cargo xtask matrix`.

mod boehm;
mod bun;
mod debian_13;
mod deno;
mod dotnet;
mod ghc;
mod go;
mod java;
mod java_stalls;
mod java_stripped;
mod node;
mod obstacles;
mod php;
mod pypy;
mod python;
mod pythonmonkey;
mod ruby;
mod stacks;
