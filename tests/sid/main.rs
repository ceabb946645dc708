//! Checks the runtimes of Debian unstable against their own logs: `cargo xtask sid`.

mod go;
mod java;
mod node;
mod php;
mod python;
mod racket;
mod ruby;
mod spidermonkey;
