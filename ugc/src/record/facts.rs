//! The table of facts: everything that a span may say beyond its process, times and name.
//!
//! To add a fact, add one entry at the end of the table, and describe it in docs/output.md. JSON,
//! trace events, CSV, the table's rows and `--list` all follow from the entry. The order of the
//! entries is that of JSON's fields and of CSV's columns, so it never changes.

use super::{
    declare::facts,
    stack::Stack,
    values::{Bottleneck, Kind, Pool, SizePool},
};

facts! {
    /// For a span from `--phase`, the phase that follows it.
    NextPhase => next_phase: Option<String>, Never;
    Kind => kind: Option<Kind>, Details;
    /// The oldest generation that was collected.
    Generation => generation: Option<u32>, Details;
    /// Why it ran, in the runtime's own words.
    Reason => reason: Option<String>, Details;
    /// A number that the steps of one collection share.
    Cycle => cycle: Option<u64>, Details;
    CollectedObjects => collected_objects: Option<u64>, Details;
    HeapBefore => heap_before_bytes: Option<u64>, Details, listed as "heap";
    HeapAfter => heap_after_bytes: Option<u64>, Details, listed as "heap";
    /// All the memory that the heap had taken from the system, before the collection.
    TotalBefore => total_bytes: Option<u64>, Details, listed as "total memory";
    TotalAfter => total_after_bytes: Option<u64>, Details, listed as "total memory";
    NurseryCapacity => nursery_bytes: Option<u64>, Details, listed as "nursery";
    NurseryUsed => nursery_used_bytes: Option<u64>, Details, listed as "nursery";
    Promoted => promoted_bytes: Option<u64>, Details, listed as "promoted";
    PromotionRate => promotion_rate: Option<f64>, Details, listed as "promoted";
    Pools => pools: Vec<Pool>, Never;
    /// The CPU time of the collecting thread and the collector's workers.
    Cpu => cpu_ns: Option<u64>, Why;
    Runqueue => runqueue_ns: Option<u64>, Why;
    Throttled => throttled_ns: Option<u64>, Why;
    Blocked => blocked_ns: Option<u64>, Why;
    MajorFaults => major_faults: Option<u64>, Why;
    /// How long the threads took to reach the safepoint. This comes before the pause's start.
    Safepoint => safepoint_ns: Option<u64>, Why, listed as "safepoint";
    Bottleneck => bottleneck: Option<Bottleneck>, Why;
    /// The time that the program's own threads were made to mark, in the whole cycle.
    Assist => assist_ns: Option<u64>, Details, listed as "assists";
    /// Whether some live objects could not be moved, for want of free space.
    EvacuationFailed => evacuation_failed: Option<bool>, Details, listed as "evacuation failure";
    /// The time that the collector's workers marked beside the program, in the whole cycle.
    BackgroundMark => background_mark_ns: Option<u64>, Never, listed as "background marking";
    /// Whether the program asked for it.
    Explicit => explicit: Option<bool>, Details;
    /// The innermost frame of `stack` that is in the program's own code.
    At => at: Option<String>, WithStack, listed as "stack";
    /// The name of the thread that `stack` belongs to. The next fact is its id.
    Thread => thread: Option<String>, WithStack, listed as "stack";
    CallerTid => caller_tid: Option<u32>, Never, listed as "stack";
    Stack => stack: Option<Stack>, Never;
    /// Whether `stack` lacks its outermost frames.
    StackTruncated => stack_truncated: Option<bool>, Never, listed as "stack";
    /// The bytes that a copying collector moved.
    Copied => copied_bytes: Option<u64>, Details, listed as "copied";
    /// The unused ends of the heap's blocks, after the collection.
    Slop => slop_bytes: Option<u64>, Details, listed as "slop";
    /// The process's highest total memory so far, if it was reached since the collection before.
    PeakTotal => peak_total_bytes: Option<u64>, Never, listed as "total memory";
    /// Whether the runtime was about to run this explicit collection anyway.
    Due => due: Option<bool>, Details, listed as "explicit";
    /// Why it was a major collection, where `reason` says only why there was one at all.
    MajorBy => major_by: Option<String>, Details;
    /// For an explicit collection that the runtime's own library asked for: what that lacked.
    AskedFor => asked_for: Option<String>, Details;
    /// The stacks and globals that counted as live when the goal of this cycle was set.
    Roots => root_bytes: Option<u64>, Never, listed as "roots";
    /// The memory outside the heap that its objects kept alive, before the collection.
    External => external_bytes: Option<u64>, Details, listed as "external memory";
    /// The net growth of what objects had taken from `malloc`, between this cycle and the last.
    MallocIncrease => malloc_increase_bytes: Option<u64>, Never, listed as "malloc increase";
    SizePools => size_pools: Vec<SizePool>, Never, listed as "size pools";
    /// The objects that count as alive when marking ends. After a minor cycle all old ones do.
    MarkedSlots => marked_slots: Option<u64>, Details, listed as "marked slots";
}

impl Facts {
    /// The most telling of its reasons.
    pub fn root_reason(&self) -> Option<&str> {
        self.asked_for.as_deref().or(self.major_by.as_deref()).or(self.reason.as_deref())
    }

    /// Leaves out what neither adds up nor tells one sort of span from another.
    pub fn drop_particulars(&mut self) {
        // That it was a step of a cycle tells its sort, but not of which.
        self.cycle = self.cycle.map(|_| 0);
        (self.promotion_rate, self.peak_total_bytes) = (None, None);
        (self.thread, self.caller_tid) = (None, None);
        for pool in &mut self.pools {
            (pool.committed_before_bytes, pool.committed_bytes) = (None, None);
            (pool.max_before_bytes, pool.max_bytes) = (None, None);
        }
    }

    /// Sets the kind, and the generation that follows from it in a heap of two generations.
    pub fn set_kind(&mut self, kind: Option<Kind>) {
        self.kind = kind;
        self.generation = kind.map(|kind| u32::from(kind == Kind::Major));
    }

    /// Sets the bytes promoted, and the rate if they are a share of `nursery_used_bytes`.
    pub fn set_promoted(&mut self, bytes: Option<u64>) {
        self.promoted_bytes = bytes;
        let rate =
            bytes.zip(self.nursery_used_bytes).map(|(bytes, used)| bytes as f64 / used as f64);
        self.promotion_rate = rate.filter(|rate| (0.0..=1.0).contains(rate));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_list_every_fact_and_no_other() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/output.md");
        let docs = std::fs::read_to_string(path).unwrap();
        let (_, from_table) = docs.split_once("| Field | Meaning |\n").expect("the table of facts");
        let first_cells = from_table.lines().map_while(|row| row.split('|').nth(1));
        let in_backticks = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));

        let mut documented: Vec<_> = in_backticks.collect();
        let mut declared: Vec<_> = Fact::ALL.iter().map(|fact| fact.name()).collect();
        documented.sort_unstable();
        declared.sort_unstable();
        assert_eq!(documented, declared);
    }
}
