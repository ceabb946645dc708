//! How to read .NET's memory, and what to run when it grows.

use crate::tuning::{MemoryMeanings, Part, Step};

pub const MEMORY: MemoryMeanings = MemoryMeanings {
    full_heap: |_, limit| [limit / 5 * 4, limit],
    native: "native libraries, unmanaged buffers, loaded code and threads' stacks",
    steps: &[
        (Part::Heap, GC_DUMP),
        (Part::Floor, Step { shows: "how much of it is alive", ..GC_DUMP }),
    ],
    to_catch_exhaustion: Some(
        "With DOTNET_DbgEnableMiniDump=1 it leaves a dump, which takes as much disk as the process",
    ),
    ..MemoryMeanings::NONE
};

const GC_DUMP: Step = Step {
    shows: "which types fill it",
    command: "dotnet-gcdump report -p PID",
    cost: "It stops for a collection of the whole heap, and takes up to 256 MiB more meanwhile",
    runs_inside: true,
};
