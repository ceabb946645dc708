//! How to read CRuby's memory, and what to run when it grows.

use super::size_pools::SMALLEST_SLOT_BYTES;
use crate::tuning::{MemoryMeanings, Part, Step};

pub const MEMORY: MemoryMeanings = MemoryMeanings {
    slot_bytes: SMALLEST_SLOT_BYTES,
    native: "the contents of long strings, arrays and hashes, extensions, and what malloc keeps",
    steps: &[
        (Part::Heap, HEAP_DUMP),
        (Part::Native, HEAP_DUMP),
        (
            Part::Floor,
            Step {
                shows: "how much of it is alive",
                command: "rbtrace -p PID -e GC.start",
                cost: "Do so while ugc traces it. It must have loaded the gem rbtrace, and stops for a \
                       major collection",
                runs_inside: true,
            },
        ),
    ],
    ..MemoryMeanings::NONE
};

const HEAP_DUMP: Step = Step {
    shows: "which objects hold it",
    command: "rbtrace -p PID --heapdump",
    cost: "It must have loaded the gem rbtrace. It forks a child to write the dump, which can take \
           as much memory again",
    runs_inside: true,
};
