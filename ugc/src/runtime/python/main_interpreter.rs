//! Finds the main interpreter's `collecting` flag, and its counts of collections, by the code of two
//! exported functions.

use anyhow::{Result, ensure};

use super::state::{GcState, Statistics};
use crate::{
    binary::Binary,
    code::locate,
    probe::{OwnCount, PauseFlag, RaisedIf, Value},
};

/// In `_gc_runtime_state`, in `Include/internal/pycore_gc.h` of 3.10 to 3.12: how far `collecting`
/// lies after `enabled`.
const AFTER_ENABLED: i32 = 188;

pub struct MainInterpreter {
    pointer: Value,
    collecting: i32,
    statistics: Statistics,
}

impl MainInterpreter {
    pub fn locate(binary: &Binary, release: (u32, u32)) -> Result<Self> {
        ensure!(release >= (3, 10), "it has no function that shows where its collector's state is");
        let (collecting, statistics) = if release >= (3, 13) {
            let state = GcState::locate(binary, release)?;
            (state.collecting, state.statistics)
        } else {
            let enabled = locate::symbol(binary, "PyGC_IsEnabled")?.field()?;
            (enabled.wrapping_add(AFTER_ENABLED), Statistics::Inline)
        };
        let pointer = locate::symbol(binary, "PyInterpreterState_Main")?.variable()?;
        Ok(Self { pointer, collecting, statistics })
    }

    pub fn pause_flag(&self) -> PauseFlag {
        PauseFlag {
            value: self.pointer.clone().load(self.collecting),
            raised_if: RaisedIf::HasAnyBitOf(u32::MAX.into()),
            may_be_inherited: true,
        }
    }

    /// The sum of `collections` in `gc.get_stats()`.
    pub fn own_count(self) -> OwnCount {
        OwnCount::new(move |memory| {
            let field = |offset: i32| self.pointer.clone().load(self.collecting + offset);
            self.statistics.collections(memory, field)
        })
    }
}
