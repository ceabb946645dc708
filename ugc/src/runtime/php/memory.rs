//! How to read PHP's memory, and what to run when it grows.

use crate::tuning::{MemoryMeanings, Part, Step};

pub const MEMORY: MemoryMeanings = MemoryMeanings {
    frees_at_once: true,
    full_heap: |_, limit| [limit / 8 * 7, limit],
    native: "extensions, such as libxml and database drivers, and free space in PHP's own chunks",
    steps: &[(
        Part::Heap,
        Step {
            shows: "which variables hold it",
            command: "reli inspector:memory -p PID",
            cost: "That is reli-prof's, which reads the heap from outside, and stops it meanwhile",
            runs_inside: false,
        },
    )],
    to_catch_exhaustion: Some("Its error log has the file and the line of that allocation"),
    ..MemoryMeanings::NONE
};
