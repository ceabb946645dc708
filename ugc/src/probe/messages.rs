//! The errors and limits that several runtimes state in the same words.

use anyhow::{Error, Result, anyhow};

/// Borrows the result of a search that is done once and that several facts depend on. Each of them
/// gets its own copy of the error.
pub fn reuse<T>(result: &Result<T>) -> Result<&T> {
    result.as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// The error when the search of a stripped build fails, and symbols would make it unnecessary.
pub fn stripped_build(error: Error) -> Error {
    anyhow!("it is stripped, and ugc cannot find its collector: {error:#}: {INSTALL_SYMBOLS}")
}

/// The error when the search fails in a runtime for which ugc has no other route.
pub fn unknown_build(error: Error) -> Error {
    anyhow!("ugc cannot find its collector in this build: {error:#}: {OTHER_BUILD}")
}

const OTHER_BUILD: &str = "docs/runtimes.md lists the builds that ugc knows";

/// The limit of a runtime whose collector finds only the cycles that reference counting leaves.
pub const REFERENCE_COUNTING: &str =
    "freeing by reference counts is not shown, however long it takes";

/// The remedy for a build that lacks the symbols which a route needs.
pub const INSTALL_SYMBOLS: &str = "install its debug symbols, or run a build that is not stripped";
