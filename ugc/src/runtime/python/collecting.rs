//! Finds the main interpreter's `collecting` flag, by the code of two exported functions.

use anyhow::{Result, ensure};

use super::GcState;
use crate::{
    binary::Binary,
    code::locate,
    probe::{PauseFlag, RaisedIf},
};

/// From 3.10 to 3.12, how many bytes the flag lies after the one that `gc.isenabled()` returns.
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
