//! How to read Node's memory, and what to run when it grows.

use super::settings::{self, MAX_OLD_SPACE};
use crate::{
    record::Config,
    tuning::{MemoryMeanings, Part, Step},
};

pub const MEMORY: MemoryMeanings = MemoryMeanings {
    full_heap,
    native: "add-ons, zlib, TLS and other native libraries",
    steps: &[
        (
            Part::Heap,
            Step {
                shows: "which objects hold it",
                command: "node inspect -p PID",
                cost: "Type takeHeapSnapshot() there. That opens the inspector on 127.0.0.1:9229, and stops \
                       it for seconds. It takes as much memory again as the heap, which can get it killed",
                runs_inside: true,
            },
        ),
        (
            Part::Floor,
            Step {
                shows: "how much of it is alive",
                command: "node inspect -p PID",
                cost: "While ugc traces it, type HeapProfiler.collectGarbage() there. That opens the \
                       inspector on 127.0.0.1:9229, and stops it for a major collection",
                runs_inside: true,
            },
        ),
    ],
    to_catch_exhaustion: Some(
        "With --heapsnapshot-near-heap-limit=1 it leaves a snapshot, which takes as much memory \
         again as the heap",
    ),
    ..MemoryMeanings::NONE
};

/// The limit also covers the semi-spaces, but the heap is full when its old space is.
fn full_heap(config: &Config, limit: u64) -> [u64; 2] {
    let old = settings::bytes(config, MAX_OLD_SPACE).map_or(limit, |bytes| bytes as u64);
    [old / 4 * 3, old]
}
