//! The runtimes that ugc knows. Each says how to recognise it, where to probe it, and how its hits
//! become collections. None does any I/O on a process, and none reads a clock.

mod boehm;
mod bun;
pub mod custom;
mod declined;
mod deno;
mod dotnet;
mod ghc;
mod go;
mod interface;
mod java;
pub mod loading;
mod node;
mod php;
mod pypy;
mod python;
mod racket;
mod ruby;
mod spidermonkey;
mod v8;

use anyhow::{Context, Result};

pub use self::{declined::Declined, interface::Runtime};
use crate::{binary::Binary, probe::Tripwire};

pub static ALL: &[&dyn Runtime] = &[
    &java::Java,
    &python::Python,
    &ruby::Ruby,
    &node::Node,
    &go::Go,
    &racket::Racket,
    &spidermonkey::SpiderMonkey,
    &php::Php,
    &dotnet::DotNet,
    &deno::Deno,
    &bun::Bun,
    &ghc::Ghc,
    &boehm::Boehm,
    &pypy::PyPy,
];

pub fn by_language(name: &str) -> Option<&'static dyn Runtime> {
    ALL.iter().copied().find(|runtime| runtime.language().eq_ignore_ascii_case(name))
}

/// `java, python, ...`
pub fn languages() -> String {
    ALL.iter().map(|runtime| runtime.language()).collect::<Vec<_>>().join(", ")
}

/// An error means that `binary` may copy its own code, and cannot be guarded.
pub fn tripwire_in(binary: &Binary) -> Result<Option<Tripwire>> {
    let found = ALL.iter().find_map(|runtime| runtime.tripwire(binary).transpose());
    found.transpose().context("it may copy its own code, and ugc cannot tell when")
}
