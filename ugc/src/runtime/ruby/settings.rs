//! Reads the values behind the variables `RUBY_GC_*`, and the switches that a program can turn.
//!
//! One function reads all those variables, by calls like `get_envparam_size("NAME", &value)`. So the
//! build itself says which names it has, and where it keeps each value.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::{
    modular,
    objspace::{DONT_GC, Objspace},
    size_pools::POOLS,
};
use crate::{
    binary::{Binary, Machine},
    code::locate::{self, Found},
    probe::{Memory, Value},
    record::{Config, Setting},
};

/// For the one heap of releases up to 3.1, and in 3.2 for each of five.
pub const INIT_SLOTS: &str = "RUBY_GC_HEAP_INIT_SLOTS";
const FREE_SLOTS: &str = "RUBY_GC_HEAP_FREE_SLOTS";
pub const MIN_FREE_RATIO: &str = "RUBY_GC_HEAP_FREE_SLOTS_MIN_RATIO";
pub const GOAL_FREE_RATIO: &str = "RUBY_GC_HEAP_FREE_SLOTS_GOAL_RATIO";
pub const MAX_FREE_RATIO: &str = "RUBY_GC_HEAP_FREE_SLOTS_MAX_RATIO";
pub const OLD_OBJECT_FACTOR: &str = "RUBY_GC_HEAP_OLDOBJECT_LIMIT_FACTOR";
/// From 3.3.
pub const SHADY_RATIO: &str = "RUBY_GC_HEAP_REMEMBERED_WB_UNPROTECTED_OBJECTS_LIMIT_RATIO";
/// Ruby moves each of these two limits between its least and its most.
pub const MALLOC_LIMITS: [&str; 2] = ["RUBY_GC_MALLOC_LIMIT", "RUBY_GC_MALLOC_LIMIT_MAX"];
pub const OLDMALLOC_LIMITS: [&str; 2] = ["RUBY_GC_OLDMALLOC_LIMIT", "RUBY_GC_OLDMALLOC_LIMIT_MAX"];
/// From 3.4.
pub const ALLOW_FULL_MARK: &str = "rgengc_allow_full_mark";

/// From 3.3.
pub fn init_slots_of(pool: usize) -> String {
    format!("RUBY_GC_HEAP_{pool}_INIT_SLOTS")
}

pub fn reader(
    binary: &Binary,
    objspace: &Objspace,
) -> Result<impl Fn(&Memory) -> Option<Config> + use<>> {
    ensure!(binary.machine() != Machine::I386, "its sizes have 32 bits");
    let variables = variables(binary)?;
    // A library cannot tell, but Ruby loads it only just before it reads the variables.
    let started = if modular::is_library(binary) { Value::constant(1) } else { load_path(binary)? };
    let (flags, allows_majors) = (objspace.known_flags(), objspace.allows_majors());

    Ok(modular::while_built_in(binary, move |memory: &Memory| {
        memory.get(&started).filter(|&word| word != 0)?;
        let mut config = Config::default();
        for (name, &address) in &variables {
            config.set(name.clone(), setting(name, memory.get(&Value::global(address))?));
        }
        let get = |value: &Option<Value>| memory.get(value.as_ref()?);
        config.set("GC.disable", get(&flags).map(|flags| flags & DONT_GC != 0));
        config.set(ALLOW_FULL_MARK, get(&allows_majors).map(|byte| byte != 0));
        Some(config)
    }))
}

/// Ruby sets this up just after it has read the variables.
fn load_path(binary: &Binary) -> Result<Value> {
    let mut paths = locate::symbol(binary, "ruby_init_loadpath")?.decode()?.stored_globals();
    paths.retain(|&(at, bytes)| bytes == 8 && binary.section_around(at) == Some(".bss"));
    Ok(Value::global(paths.first().context("nothing shows that it has started")?.0))
}

/// A value is a `size_t` or a `double`. JSON has no infinity, which Ruby accepts.
fn setting(name: &str, word: u64) -> Option<Setting> {
    if !name.ends_with("_RATIO") && !name.ends_with("_FACTOR") {
        return Some(word.into());
    }
    Some(f64::from_bits(word)).filter(|it| it.is_finite()).map(Setting::from)
}

/// The address of each variable's value.
fn variables(binary: &Binary) -> Result<BTreeMap<String, u64>> {
    let set_params = locate::users_of_whole(binary, MALLOC_LIMITS[1]).one()?;
    let mut variables = named_arguments(binary, &set_params)?;
    ensure!(variables.contains_key(MALLOC_LIMITS[1]), "{set_params} passes no value by its name");

    // The names for the pools are made in a loop, which walks an array just before this value.
    let array = variables.get(FREE_SLOTS).map(|at| at.wrapping_sub(8 * POOLS as u64));
    let (globals, has_loop) = (set_params.globals()?, set_params.uses("HEAP_%d_INIT_SLOTS"));
    if let Some(array) = array.filter(|array| has_loop && globals.contains(array)) {
        variables.extend((0..POOLS).map(|n| (init_slots_of(n), array.wrapping_add(8 * n as u64))));
    }
    Ok(variables)
}

fn named_arguments(binary: &Binary, function: &Found) -> Result<BTreeMap<String, u64>> {
    let address = |argument: Option<Value>| argument?.as_address();
    let variable = |(name, value)| {
        let name = binary.literal_at(address(name)?).filter(|it| it.starts_with("RUBY_GC_"))?;
        Some((name, address(value).filter(|&at| binary.section_around(at) == Some(".data"))?))
    };
    let (code, mut variables) = (function.decode()?, BTreeMap::new());
    for callee in BTreeSet::from_iter(function.branch_targets()) {
        let [names, values] = [0, 1].map(|n| code.arguments_of_calls(callee, n));
        variables.extend(names.into_iter().zip(values).filter_map(variable));
    }
    Ok(variables)
}
