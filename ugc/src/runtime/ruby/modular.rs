//! A Ruby that was configured `--with-modular-gc` has a collector built in, and loads another in its
//! place if `RUBY_GC_LIBRARY` names one. That library is a second file of the runtime: its plan has
//! the pauses and the settings, and Ruby's own has the stacks and the errors.

use anyhow::Result;

use crate::{
    binary::Binary,
    code::locate,
    probe::{Memory, Value},
};

const IS_LOADED: &str = "rb_gc_modular_gc_loaded_p";

/// Whether `binary` is a collector that Ruby can load.
pub fn is_library(binary: &Binary) -> bool {
    binary.exports("rb_gc_impl_objspace_alloc") && !binary.exports(IS_LOADED)
}

pub fn can_load_one(binary: &Binary) -> bool {
    is_loaded(binary).is_some()
}

/// Every Ruby from 3.4 on has the accessor, but in most it returns a constant.
fn is_loaded(binary: &Binary) -> Option<Value> {
    let accessor = binary.exports(IS_LOADED).then(|| locate::symbol(binary, IS_LOADED))?;
    accessor.and_then(|it| it.variable()).ok().map(Value::byte)
}

/// Where Ruby keeps the pointer to the state of whichever collector it uses.
pub fn objspace_pointer(binary: &Binary) -> Result<Value> {
    locate::symbol(binary, "rb_gc_get_objspace")?.variable()
}

/// Has `read` give nothing once a library has taken the place of the built-in collector.
pub fn while_built_in<T, F: Fn(&Memory) -> Option<T>>(
    binary: &Binary,
    read: F,
) -> impl Fn(&Memory) -> Option<T> + use<T, F> {
    let is_loaded = is_loaded(binary).unwrap_or(Value::constant(0));
    move |memory: &Memory| memory.get(&is_loaded).filter(|&it| it == 0).and_then(|_| read(memory))
}
