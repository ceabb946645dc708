//! Finds the main interpreter's `collecting` flag, by the code of two exported functions.

use anyhow::{Result, ensure};

use super::state::GcState;
use crate::{
    binary::Binary,
    code::locate,
    probe::{PauseFlag, RaisedIf},
};

/// In `_gc_runtime_state`, in `Include/internal/pycore_gc.h` of 3.10 to 3.12: how far `collecting`
/// lies after `enabled`.
const AFTER_ENABLED: i32 = 188;

pub fn flag(binary: &Binary, release: (u32, u32)) -> Result<PauseFlag> {
    ensure!(release >= (3, 10), "it has no function that shows where the flag is");
    let offset = if release >= (3, 13) {
        GcState::locate(binary, release)?.collecting
    } else {
        locate::symbol(binary, "PyGC_IsEnabled")?.field()?.wrapping_add(AFTER_ENABLED)
    };
    let value = locate::symbol(binary, "PyInterpreterState_Main")?.variable()?.load(offset);
    Ok(PauseFlag {
        value,
        raised_if: RaisedIf::HasAnyBitOf(u32::MAX.into()),
        may_be_inherited: true,
    })
}
