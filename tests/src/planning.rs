//! Plans a file with ugc's library. That takes no process and no root, and works for any CPU.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use ::ugc::{
    binary::Binary,
    probe::{Plan, Wants},
    runtime::{self, Runtime},
};

use crate::build;

/// The one file that fits `pattern`, which is in the cache of builds unless it is absolute.
pub fn only_match(pattern: &str) -> PathBuf {
    let matches = glob::glob(build(pattern).to_str().unwrap()).unwrap();
    let mut matches = Vec::from_iter(matches.map(Result::unwrap));
    assert_eq!(matches.len(), 1, "the count of files that are {pattern}: is it installed?");
    matches.remove(0)
}

/// Debug files are not looked for, because they differ from machine to machine.
pub fn open(path: &Path) -> Binary {
    let file = File::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    Binary::open(file, path, None).unwrap()
}

/// The one runtime that recognises `binary`.
pub fn runtime_in(binary: &Binary) -> &'static dyn Runtime {
    let found = Vec::from_iter(runtime::ALL.iter().filter(|runtime| runtime.recognises(binary)));
    assert_eq!(found.len(), 1, "the count of runtimes in {}", binary.path().display());
    *found[0]
}

pub fn plan(binary: &Binary, wants: Wants) -> Result<Plan, String> {
    runtime_in(binary).plan_if_ported(binary, wants).map_err(|error| format!("{error:#}"))
}
