//! Finds PHP's functions: by their symbols, or else by their strings. A build that can load
//! extensions exports them all, so only a static one may lack those.

use anyhow::{Context, Result};

use super::{counter::RunCounter, offsets::execute_data};
use crate::{
    binary::Binary,
    code::locate::{self, Found, strings},
    probe::{Route, Value, stripped_build},
};

const COLLECTOR: &str = "zend_gc_collect_cycles";
/// Starts the banner of `php --version`. A version follows it.
const BANNER: &str = "Zend Engine v";

pub fn is_in(binary: &Binary) -> bool {
    let is_static_c = || {
        !binary.has_interpreter() && binary.section(".eh_frame").is_some() && binary.is_program()
    };
    binary.defines(COLLECTOR) || is_static_c() && version_after(binary, BANNER).is_some()
}

pub fn version(binary: &Binary) -> Option<String> {
    version_after(binary, "X-Powered-By: PHP/")
}

fn version_after(binary: &Binary, text: &str) -> Option<String> {
    strings::version_after(binary, text).filter(|version| version.split('.').count() == 3)
}

/// The function that has the symbol `name`, or else the one that `search` finds.
fn function<'a>(
    binary: &'a Binary,
    name: &str,
    search: impl FnOnce() -> Result<Found<'a>>,
) -> Result<Found<'a>> {
    match binary.symbol(name) {
        Ok(symbol) => Ok(Found::of(binary, &symbol)),
        Err(_) => Ok(search()?.named(name)),
    }
}

/// The collector uses no string. But `zend_startup` stores its address, for extensions to replace.
pub fn collector(binary: &Binary) -> Result<(Route, Found<'_>)> {
    let search = || {
        let startup = locate::users_of(binary, BANNER).one()?.named("zend_startup");
        let stored = locate::referenced_addresses(binary, &startup.code)?;
        let hooks = locate::among(binary, "that zend_startup installs", stored);
        hooks.that("counts runs", |it| RunCounter::in_function(it).is_ok()).one()
    };
    let route = if binary.defines(COLLECTOR) { Route::Symbols } else { Route::Code };
    Ok((route, function(binary, COLLECTOR, search).map_err(stripped_build)?))
}

/// Jumps out of whatever PHP is doing, after a fatal error.
pub fn bailout(binary: &Binary) -> Result<Found<'_>> {
    let search = || locate::users_of(binary, "Bailed out without a bailout address").one();
    function(binary, "_zend_bailout", search)
}

/// Follows the frames to the name of the file that is running. Its caller has a text for when there
/// is none, and may have inlined it.
pub fn executed_filename(binary: &Binary) -> Result<Found<'_>> {
    function(binary, "zend_get_executed_filename_ex", || {
        let callers = locate::users_of_whole(binary, "[no active file]").between(1..=16)?;
        let near =
            callers.iter().flat_map(|it| [vec![it.code.start], it.branch_targets()].concat());
        let frame = [execute_data::FUNC, execute_data::PREV_EXECUTE_DATA].map(|it| it as i32);
        let is_it = |it: &Found| it.branch_targets().is_empty() && it.uses_fields(&frame);
        locate::among(binary, "that names the active file", near)
            .that("follows frames", is_it)
            .one()
    })
}

/// The address of `module_initialized`, which is set once all modules have started.
pub fn started_flag(binary: &Binary) -> Result<u64> {
    if binary.defines("php_get_module_initialized") {
        return locate::symbol(binary, "php_get_module_initialized")?.global();
    }
    // The function that sets it begins by testing it.
    let startup = locate::users_of(binary, "Unable to start builtin modules").one()?;
    let code = startup.named("php_module_startup").decode()?;
    let (stored, loaded) = (code.stored_globals(), code.loaded_values());
    let is_stored = |load: &&_| stored.iter().any(|&(at, _)| **load == Value::global(at));
    let flag = loaded.iter().find(is_stored).context("php_module_startup tests no flag")?;
    locate::report(binary, "module_initialized", flag.displacement as u64);
    Ok(flag.displacement as u64)
}
