//! Reads machine code. [`arch`] decodes a CPU's instructions, [`locate`] searches a file by them,
//! and a [`value::Value`] says where either has found a variable.

pub mod arch;
pub mod locate;
pub mod value;
