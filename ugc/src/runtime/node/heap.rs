//! Where V8's `Heap` keeps its sizes, as the code of its public interface shows. Every build exports
//! that, for add-ons.

use anyhow::{Context, Result, bail};

use crate::{
    binary::Binary,
    code::{
        arch::Statement,
        locate::{self, Found},
    },
    probe::{Base, Memory, Value, argument},
};

const STATISTICS: &str = "_ZN2v87Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE";
/// `HeapStatistics::heap_size_limit_`, in `include/v8-statistics.h`, which add-ons compile in.
const HEAP_SIZE_LIMIT: i32 = 0x28;
/// `Heap::initial_semispace_size_`, and from Node 24 `min_semi_space_size_`, follows the maximum in
/// `src/heap/heap.h`. That was checked in these releases.
const MINIMUM_FOLLOWS_IN: [u32; 6] = [16, 18, 20, 22, 24, 26];
/// V8 rounds each size to its pages, which are at least this large.
const PAGE: u64 = 128 << 10;
const MAX_SIZE: u64 = 1 << 47;

/// One heap's limits, in bytes.
pub struct Limits {
    pub min_semi_space: Option<u64>,
    pub max_semi_space: u64,
    pub max_old_space: u64,
    /// What `v8.getHeapStatistics()` calls `heap_size_limit`.
    pub total: u64,
}

pub struct LimitFields {
    heap_in_isolate: i32,
    /// Each is the offsets that lead there from the heap.
    min_semi_space: Option<Vec<i32>>,
    max_semi_space: Vec<i32>,
    max_old_space: Vec<i32>,
    /// The flag `--minor-ms`, in the releases where it changes the total.
    minor_ms: Option<Value>,
}

impl LimitFields {
    /// `Heap::MaxReserved` adds the limits up, so it loads each of them.
    pub fn find(binary: &Binary, release: Option<u32>) -> Result<Self> {
        let sum = max_reserved(binary)?;
        let loaded = sum.decode()?.loaded_values();
        let ends = loaded.iter().filter(|&value| !loaded.iter().any(|it| leads_to(value, it)));
        let (flags, mut sizes): (Vec<_>, Vec<_>) = ends.partition(|it| it.base == Base::File);
        sizes.sort_by_key(|size| (size.loads.len(), &size.loads));
        let (&[semi, old], [] | [_]) = (&sizes[..], &flags[..]) else {
            bail!("{sum} adds up other sizes")
        };
        let (Base::Argument(0), Base::Argument(0), &[offset]) =
            (semi.base, old.base, &semi.loads[..])
        else {
            bail!("{sum} keeps its sizes elsewhere")
        };
        let has_minimum = release.is_some_and(|it| MINIMUM_FOLLOWS_IN.contains(&it));
        Ok(Self {
            heap_in_isolate: heap_in_isolate(binary)?,
            min_semi_space: has_minimum.then(|| vec![offset.wrapping_add(8)]),
            max_semi_space: vec![offset],
            max_old_space: old.loads.clone(),
            minor_ms: flags.first().map(|&flag| flag.clone().byte()),
        })
    }

    /// `None` until V8 has configured the heap. Its sizes are zero until then.
    pub fn read(&self, memory: &Memory, isolate: u64) -> Option<Limits> {
        let heap = Value::constant(isolate.wrapping_add_signed(self.heap_in_isolate.into()) as i64);
        let size = |offsets: &Vec<i32>| {
            let size = memory.get(&Value { loads: offsets.clone(), ..heap.clone() })?;
            ((PAGE..MAX_SIZE).contains(&size) && size % PAGE == 0).then_some(size)
        };
        let max_semi_space = size(&self.max_semi_space)?;
        let max_old_space = size(&self.max_old_space)?;
        let min_semi_space = match &self.min_semi_space {
            Some(offsets) => Some(size(offsets).filter(|&it| it <= max_semi_space)?),
            None => None,
        };
        // Large young objects have a space of the same size. A minor mark-sweep copies nothing, so
        // it needs no second semi-space.
        let is_minor_ms = self.minor_ms.as_ref().map_or(Some(0), |flag| memory.get(flag))? != 0;
        let total = max_old_space + max_semi_space * if is_minor_ms { 2 } else { 3 };
        Some(Limits { min_semi_space, max_semi_space, max_old_space, total })
    }
}

/// Whether `pointer` is loaded on the way to `value`.
fn leads_to(pointer: &Value, value: &Value) -> bool {
    (pointer.base, pointer.displacement) == (value.base, value.displacement)
        && pointer.loads.len() < value.loads.len()
        && value.loads.starts_with(&pointer.loads)
}

pub fn heap_in_isolate(binary: &Binary) -> Result<i32> {
    let members = locate::symbol(binary, STATISTICS)?.decode()?.members_called();
    members.first().copied().context("V8's statistics do not ask its heap")
}

/// Up to Node 22 it is exported. A later build that is stripped calls it directly.
fn max_reserved(binary: &Binary) -> Result<Found<'_>> {
    let names = ["_ZNK2v88internal4Heap11MaxReservedEv", "_ZN2v88internal4Heap11MaxReservedEv"];
    if let Some(found) = names.into_iter().find_map(|name| locate::symbol(binary, name).ok()) {
        return Ok(found);
    }
    let statistics = locate::symbol(binary, STATISTICS)?;
    let stored = statistics.decode()?.results_stored_in(&argument(1));
    let callee = stored.into_iter().find(|&(_, field)| field == HEAP_SIZE_LIMIT);
    let (callee, _) = callee.context("V8's statistics do not ask for the heap's limit")?;
    Ok(locate::among(binary, "gives the heap's limit", [callee]).one()?.named("Heap::MaxReserved"))
}

/// The offset in the heap of its count of external memory, to which add-ons add atomically.
pub fn external_memory(binary: &Binary) -> Option<i32> {
    let counter = |function: &Found| {
        function.decode().ok()?.statements().into_iter().find_map(|(_, it)| match it {
            Statement::AtomicAddToField { offset } => Some(offset as i32),
            _ => None,
        })
    };
    // From Node 24 on the isolate leaves the addition to its heap.
    let names = [
        "_ZN2v87Isolate41AdjustAmountOfExternalAllocatedMemoryImplEl",
        "_ZN2v87Isolate37AdjustAmountOfExternalAllocatedMemoryEl",
    ];
    let name = names.into_iter().find(|name| binary.exports(name))?;
    let adjust = locate::symbol(binary, name).ok()?;
    match counter(&adjust) {
        Some(in_isolate) => in_isolate.checked_sub(heap_in_isolate(binary).ok()?),
        None => counter(&adjust.callees().that("adds", |it| counter(it).is_some()).one().ok()?),
    }
}
