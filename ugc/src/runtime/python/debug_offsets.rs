//! Reads `_Py_DebugOffsets`, the table in which Python 3.13 and later describe their own structures
//! to debuggers. It is the first member of `_PyRuntime`.

use anyhow::{Context, Result, ensure};

use crate::{binary::Binary, probe::Value};

/// The sizes of structures and the offsets of their fields. The table does not say which entry is
/// which, and each release adds some.
pub type DebugOffsets = [u64; 192];

/// The error for an entry that cannot be the offset which ugc takes it for.
pub const IMPLAUSIBLE: &str = "its _Py_DebugOffsets are laid out in a way that ugc does not know";

/// In every release the table starts with a cookie, the version, and whether the build is
/// free-threaded.
pub fn read(binary: &Binary) -> Result<DebugOffsets> {
    let runtime = binary.symbol("_PyRuntime").ok();
    let table = runtime.and_then(|runtime| binary.value_at::<[[u64; 96]; 2]>(runtime.address));
    let table = table.filter(|table| table[0][0].to_le_bytes() == *b"xdebugpy");
    let table = table.context("it has no _Py_DebugOffsets")?;
    Ok(*table.as_flattened().as_array().expect("the two halves make a whole table"))
}

/// Whether the build runs without the GIL.
pub fn is_free_threaded(binary: &Binary) -> bool {
    read(binary).is_ok_and(|[_, _, is_free_threaded, ..]| is_free_threaded != 0)
}

/// `_PyRuntime._finalizing`, which is set from when the interpreter begins to tear itself down. The
/// table's first group describes `_PyRuntime`, and starts with its size and that offset.
pub fn finalizing(binary: &Binary) -> Result<Value> {
    let [_, _, _, size, offset, ..] = read(binary)?;
    ensure!(offset < size && size < 1 << 24, IMPLAUSIBLE);
    Ok(Value::address(binary.symbol("_PyRuntime")?.address).load(offset as i32))
}
