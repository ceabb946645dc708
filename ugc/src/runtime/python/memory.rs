//! How to read CPython's memory, and what to run when it grows.

use crate::tuning::{MemoryMeanings, Part, Step};

pub const MEMORY: MemoryMeanings = MemoryMeanings {
    frees_at_once: true,
    steps: &[(
        Part::Heap,
        Step {
            shows: "which lines allocate what stays",
            command: "memray attach --duration 60 --aggregate -o leak.bin PID",
            cost: "Then run `memray flamegraph --leaks leak.bin`. Its Python must have memray installed. \
                   It is stopped briefly, and for that minute each allocation is slower",
            runs_inside: true,
        },
    )],
    ..MemoryMeanings::NONE
};
