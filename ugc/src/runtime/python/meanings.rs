//! What CPython's names of collections, and its reasons for them, mean.

use super::advice;
use crate::tuning::{GenerationOrder, Meanings, Reason};

pub const MEANINGS: Meanings = Meanings {
    memory: super::memory::MEMORY,
    // Before 3.13, only `--stack` reveals a call of `gc.collect()`.
    generation_order: Some(GenerationOrder {
        full: "gen 2",
        youngest: "gen 0",
        full_at_shutdown: advice::FULL_AT_SHUTDOWN,
        call: "gc.collect()",
    }),
    works_alone_in_pauses: true,
    reasons: REASONS,
    diagnose: advice::diagnose,
    to_collect_less: "Raise the thresholds with gc.set_threshold(), or call gc.freeze() once the \
                      program has started",
    to_shorten_pauses: "Keep fewer objects alive, or call gc.freeze() once the lasting ones exist",
    ..Meanings::NONE
};

/// All of `_PyGC_Reason`, in `Include/internal/pycore_gc.h`.
const REASONS: &[Reason] = &[
    Reason {
        names: &["heap"],
        meaning: "the number of lists, dicts and other containers grew by more than its threshold",
        cure: "Make fewer of them at a time, or raise the threshold with gc.set_threshold()",
    },
    Reason {
        names: &["manual"],
        meaning: "the program called gc.collect(), or the interpreter began to shut down",
        cure: "Remove the call, unless it is intended",
    },
    Reason {
        names: &["shutdown"],
        meaning: "the interpreter frees its objects before it exits",
        cure: "Call gc.freeze() just before the exit, if no object in a cycle needs its finalizer",
    },
];
