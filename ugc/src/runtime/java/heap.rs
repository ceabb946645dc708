//! The probes for the size of the whole heap, which a collector reports around each collection.

use anyhow::{Result, bail};

use super::{offsets::Offsets, probes::*};
use crate::{
    binary::Binary,
    code::locate,
    probe::{Planner, Probe, Value, argument},
};

const REPORT_SUMMARY: &str =
    "_ZNK8GCTracer22report_gc_heap_summaryEN6GCWhen4TypeERK13GCHeapSummary";
const RELEASE_REGIONS: &str = "_ZN18MutatorAllocRegion7releaseEv";
const RETIRE_REGION: &str = "_ZN15G1CollectedHeap27retire_mutator_alloc_regionE";

pub fn plan(planner: &mut Planner<Role>, offsets: Offsets) -> Result<()> {
    let summary = Probe::new(Role::HeapSummary)
        .read(IS_AFTER, argument(1).int())
        .read(HEAP_USED, argument(2).load(offsets.heap_summary_used()?))
        .read(TRACER, argument(0));
    planner.entry(&planner.binary.symbol(REPORT_SUMMARY)?, summary)?;
    // G1's report before a collection leaves out the regions that threads are allocating from.
    planner.attempt(count_after_release).or_else(|_| count_each_region(planner))
}

/// A pause begins by releasing those regions, after which G1's own count includes them.
fn count_after_release(planner: &mut Planner<Role>) -> Result<()> {
    let binary = planner.binary;
    let probe = Probe::new(Role::RegionsReleased).read(HEAP_USED, bytes_used_in_g1(binary)?);
    planner.exits(&binary.symbol(RELEASE_REGIONS)?, probe)
}

/// Java 8 has no function for the release alone. This one costs more, because the program also
/// calls it whenever it has filled a region.
fn count_each_region(planner: &mut Planner<Role>) -> Result<()> {
    // A JVM may be built without G1.
    let Ok(retire) = planner.binary.function_with_prefix(RETIRE_REGION) else { return Ok(()) };
    planner.entry(&retire, Probe::new(Role::RegionRetired).read(REGION_BYTES, argument(2)))
}

/// The field that G1's report is taken from. Its getter shows where it is. `Found::field` would
/// also accept a getter that follows a pointer first, as Java 8's does.
fn bytes_used_in_g1(binary: &Binary) -> Result<Value> {
    let getter = locate::symbol(binary, "_ZNK15G1CollectedHeap13used_unlockedEv")?;
    let heap = Value::global(binary.symbol("_ZN8Universe14_collectedHeapE")?.address);
    match &getter.decode()?.loaded_values()[..] {
        [field] if field.base == argument(0).base && field.loads.len() == 1 => {
            Ok(heap.load(field.loads[0]))
        }
        _ => bail!("{getter} does more than return a field"),
    }
}
