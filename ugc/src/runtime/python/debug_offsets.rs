//! Reads `_Py_DebugOffsets`, the table in which Python 3.13 and later describe their own structures
//! to debuggers. It is the first member of `_PyRuntime`.
//!
//! It mirrors `Include/internal/pycore_debug_offsets.h`, or in 3.13 `pycore_runtime.h`.

use anyhow::{Context, Result, ensure};

use crate::{binary::Binary, probe::Value};

/// The sizes of structures and the offsets of their fields. The table does not say which entry is
/// which, and each release adds some.
pub type DebugOffsets = [u64; 192];

/// The error for an entry that cannot be the offset which ugc takes it for.
pub const IMPLAUSIBLE: &str = "its _Py_DebugOffsets are laid out in a way that ugc does not know";

/// Where a release has the entries that ugc reads, in words from the start of the table. All but
/// the first two begin a group, in which the order does not change.
pub struct Entries {
    pub current_frame: usize,
    pub thread_id: usize,
    pub interpreter_frame: usize,
    pub code_object: usize,
    pub bytes_object: usize,
    pub unicode_object: usize,
    /// `None` from 3.15, where this group is found by its shape.
    pub gc: Option<usize>,
}

impl Entries {
    pub fn of(release: (u32, u32)) -> Self {
        match release {
            (3, 13) => Self {
                current_frame: 23,
                thread_id: 24,
                interpreter_frame: 28,
                code_object: 34,
                bytes_object: 64,
                unicode_object: 67,
                gc: Some(71),
            },
            (3, 14) => Self {
                current_frame: 26,
                thread_id: 27,
                interpreter_frame: 31,
                code_object: 39,
                bytes_object: 74,
                unicode_object: 77,
                gc: Some(81),
            },
            _ => Self {
                current_frame: 26,
                thread_id: 30,
                interpreter_frame: 39,
                code_object: 47,
                bytes_object: 86,
                unicode_object: 89,
                gc: None,
            },
        }
    }
}

/// The first entries of the group at `start`.
pub fn group<const N: usize>(table: &DebugOffsets, start: usize) -> [u64; N] {
    std::array::from_fn(|n| table[start + n])
}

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
    read(binary).is_ok_and(|[_cookie, _version, free_threaded, ..]| free_threaded != 0)
}

/// `_PyRuntime._finalizing`, which is set from when the interpreter begins to tear itself down. The
/// table's first group describes `_PyRuntime`, and starts with its size and that offset.
pub fn finalizing(binary: &Binary) -> Result<Value> {
    let [_cookie, _version, _free_threaded, size, offset, ..] = read(binary)?;
    ensure!(offset < size && size < 1 << 24, IMPLAUSIBLE);
    Ok(Value::address(binary.symbol("_PyRuntime")?.address).load(offset as i32))
}
