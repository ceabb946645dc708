//! How to read Go's memory, and what to run when it grows.

use crate::tuning::{MemoryMeanings, Part, Step};

pub const MEMORY: MemoryMeanings = MemoryMeanings {
    native: "cgo, memory that it maps itself, and goroutines' stacks",
    steps: &[(
        Part::Heap,
        Step {
            shows: "which code has allocated it",
            command: "go tool pprof -top http://$(ss -Hltnp | awk '/pid=PID,/ {print $4; exit}')/debug/pprof/heap",
            cost: "That needs net/http/pprof on the first port at which it listens, and costs it next to \
                   nothing",
            runs_inside: true,
        },
    )],
    ..MemoryMeanings::NONE
};
