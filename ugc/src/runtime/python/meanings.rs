//! What CPython's names of collections mean.

use crate::record::{GenerationOrder, Meanings};

pub const MEANINGS: Meanings = Meanings {
    // Before 3.13, only `--stack` reveals a call of `gc.collect()`.
    generation_order: Some(GenerationOrder {
        full: "gen 2",
        youngest: "gen 0",
        full_at_shutdown: 4,
        call: "gc.collect()",
    }),
    ..Meanings::NONE
};
