//! How to read a runtime's memory, and what to run next when a part of it grows.

use crate::record::Config;

pub struct MemoryMeanings {
    /// The names of the pauses that end concurrent marking, in a collector that frees the old
    /// garbage only in the minor pauses after that.
    pub ends_of_marking: &'static [&'static str],
    /// A pool that shows that a cycle of unknown kind may have been a minor one.
    pub young_pool_of_cycles: Option<&'static str>,
    /// The pool that holds its classes, and the setting that limits that.
    pub metaspace_pool: Option<&'static str>,
    pub metaspace_setting: Option<&'static str>,
    /// The size of its smallest slot, if it counts `marked_slots`.
    pub slot_bytes: u64,
    /// The collectors whose heap is a mapped file, and so no anonymous memory.
    pub mapping_collectors: &'static [&'static str],
    /// The collectors that leave so much garbage in a half-full heap that its size no longer
    /// follows what is alive.
    pub untidy_collectors: &'static [&'static str],
    /// Whether it counts references, so that garbage does not pile up until a collection.
    pub frees_at_once: bool,
    /// Whether a healthy process goes on growing until it has touched all the heap that it reserved.
    pub reserves_heap: bool,
    /// The least and the most live bytes with which a heap that has this limit may be full.
    pub full_heap: fn(&Config, u64) -> [u64; 2],
    /// What lies outside its heap.
    pub native: &'static str,
    pub steps: &'static [(Part, Step)],
    /// How to have the next failure leave evidence: a sentence without its full stop.
    pub to_catch_exhaustion: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Heap,
    /// The heap after minor collections. Its step is to run a major one.
    Floor,
    Metaspace,
    Native,
}

/// "To see SHOWS, run `COMMAND`. COST."
#[derive(Clone, Copy)]
pub struct Step {
    pub shows: &'static str,
    /// `PID` stands for the process's.
    pub command: &'static str,
    /// What it does to the process: sentences without the last full stop.
    pub cost: &'static str,
    /// Whether the command must run in the process's own container.
    pub runs_inside: bool,
}

impl Step {
    const MEMLEAK: Self = Self {
        shows: "the native stacks whose allocations stay",
        command: "memleak -p PID -o 10000 60 1",
        cost: "That is BCC's, which Debian calls memleak-bpfcc. For that minute it adds \
               microseconds to each malloc and free, which can slow a busy program severalfold",
        runs_inside: false,
    };
}

impl MemoryMeanings {
    pub const NONE: Self = Self {
        ends_of_marking: &[],
        young_pool_of_cycles: None,
        metaspace_pool: None,
        metaspace_setting: None,
        slot_bytes: 0,
        mapping_collectors: &[],
        untidy_collectors: &[],
        frees_at_once: false,
        reserves_heap: false,
        full_heap: |_, limit| [limit / 4 * 3, limit],
        native: "native libraries and threads' stacks",
        steps: &[],
        to_catch_exhaustion: None,
    };

    pub fn is_heap_mapped(&self, config: &Config) -> bool {
        config.collector.as_deref().is_some_and(|it| self.mapping_collectors.contains(&it))
    }

    pub fn is_untidy(&self, config: &Config) -> bool {
        config.collector.as_deref().is_some_and(|it| self.untidy_collectors.contains(&it))
    }

    pub fn step(&self, part: Part) -> Option<Step> {
        let own = self.steps.iter().find(|(known, _)| *known == part).map(|(_, step)| *step);
        own.or((part == Part::Native).then_some(Step::MEMLEAK))
    }
}
