//! For each runtime, a check of one build against its own log. The live tests run these on
//! Debian's builds, and the matrix on all the others.

pub mod boehm;
pub mod go;
pub mod go_stops;
pub mod java;
pub mod node;
pub mod node_marking;
pub mod php;
pub mod pypy;
pub mod python;
pub mod racket;
pub mod ruby;
pub mod spidermonkey;
