//! A Ruby that was configured `--with-modular-gc` has a collector built in, and loads another in its
//! place if `RUBY_GC_LIBRARY` names one. That library is a second file of the runtime: its plan has
//! the pauses and the settings, and Ruby's own has the stacks and the errors.

use anyhow::Result;

use crate::{
    binary::Binary,
    code::locate,
    probe::{Memory, Value},
};

/// Only a modular collector exports this, whether it is built in or not.
const NEW_COLLECTOR: &str = "rb_gc_impl_objspace_alloc";
/// Every Ruby from 3.4 on has this.
const IS_LOADED: &str = "rb_gc_modular_gc_loaded_p";

/// Whether `binary` is a collector that Ruby can load.
pub fn is_library(binary: &Binary) -> bool {
    binary.exports(NEW_COLLECTOR) && !binary.exports(IS_LOADED)
}

pub fn can_load_one(binary: &Binary) -> bool {
    binary.exports(NEW_COLLECTOR) && binary.exports(IS_LOADED)
}

/// Where Ruby keeps the pointer to the state of whichever collector it uses.
pub fn objspace_pointer(binary: &Binary) -> Result<Value> {
    locate::symbol(binary, "rb_gc_get_objspace")?.variable()
}

/// Has `read` give nothing once a library has taken the place of the built-in collector.
pub fn while_built_in<T, F: Fn(&Memory) -> Option<T>>(
    binary: &Binary,
    read: F,
) -> Result<impl Fn(&Memory) -> Option<T> + use<T, F>> {
    let flag = can_load_one(binary).then(|| locate::symbol(binary, IS_LOADED)?.variable());
    let is_loaded = flag.transpose()?.map_or(Value::constant(0), Value::byte);
    Ok(move |memory: &Memory| {
        memory.get(&is_loaded).filter(|&it| it == 0).and_then(|_| read(memory))
    })
}
