//! How to read a JVM's memory, and what to run when it grows.

use super::settings::{PARALLEL, SHENANDOAH, ZGC};
use crate::{
    record::Config,
    tuning::{MemoryMeanings, Part, Step},
};

pub const MEMORY: MemoryMeanings = MemoryMeanings {
    // G1's Remark, by its names in Java 8 to 11, 12 to 16, 17 to 19, and later.
    ends_of_marking: &["CGC_Operation", "G1Concurrent", "G1PauseRemark", "G1 Concurrent GC"],
    young_pool_of_cycles: Some("Shenandoah Young Gen"),
    metaspace_pool: Some("Metaspace"),
    metaspace_setting: Some("MaxMetaspaceSize"),
    mapping_collectors: &[ZGC],
    // A cycle copies at most a twentieth of the heap, and leaves the other regions as they are.
    untidy_collectors: &[SHENANDOAH],
    reserves_heap: true,
    full_heap,
    native: "direct buffers, native libraries, threads' stacks and the JVM's own",
    steps: &[
        (
            Part::Heap,
            Step {
                shows: "which classes grow",
                command: "jcmd PID GC.class_histogram",
                cost: "Do so twice, and compare. Each time it stops for a collection of the whole \
                       heap, and a walk of it",
                runs_inside: false,
            },
        ),
        (
            Part::Floor,
            Step {
                shows: "how much of it is alive",
                command: "jcmd PID GC.run",
                cost: "Do so while ugc traces it. That collects the whole heap, for which most \
                       collectors stop it",
                runs_inside: false,
            },
        ),
        (
            Part::Metaspace,
            Step {
                shows: "which loaders hold the classes",
                command: "jcmd PID VM.classloader_stats",
                cost: "It stops for a walk of its classes",
                runs_inside: false,
            },
        ),
    ],
    to_catch_exhaustion: Some(
        "With -XX:+HeapDumpOnOutOfMemoryError it leaves a dump, which takes as much disk as the heap",
    ),
    ..MemoryMeanings::NONE
};

/// Parallel keeps up to a third of the heap for its young generation, however full the old one is.
fn full_heap(config: &Config, limit: u64) -> [u64; 2] {
    let is_parallel = config.collector.as_deref() == Some(PARALLEL);
    [if is_parallel { limit / 3 * 2 } else { limit / 5 * 4 }, limit]
}
