//! The offsets of the fields that ugc reads in a JVM. `gHotSpotVMStructs` describes none of them,
//! so the JVM's own code must show each, except in the builds for x86-64 that ugc is tested on.

use std::{collections::BTreeSet, ops::RangeInclusive};

use anyhow::{Result, bail, ensure};

use super::probes::USAGE_BYTES;
use crate::{
    binary::{Binary, Machine},
    code::locate::{self, Found},
    probe::{Base, Value, argument},
};

const KNOWN_RELEASES: RangeInclusive<u32> = 8..=25;
/// Before Java 10, a manager's name comes from a virtual function, and cannot be read from a field.
const FIRST_WITH_MANAGER_NAME: u32 = 10;

/// `MemoryManager` and `GCMemoryManager`, in `src/hotspot/share/services/memoryManager.hpp`.
mod manager {
    pub const NAME: i32 = 96;
    /// The first words, which start with the pointer to the vtable, lead to no statistics.
    pub const HEADER_BYTES: i32 = 16;
    /// These two count from `_current_gc_stat`.
    pub const LAST_GC_STAT: i32 = -16;
    pub const LAST_GC_LOCK: i32 = -8;
}

/// In `GCStatInfo`, in the same file: from `_before_gc_usage_array` to `_after_gc_usage_array`.
const AFTER_FROM_BEFORE: i32 = 8;
/// `MemoryPool::_name`, in `services/memoryPool.hpp`.
const POOL_NAME: i32 = 8;

/// `GCHeapSummary`, in `gc/shared/gcHeapSummary.hpp`. The first three are of its `_virtual_space`.
mod heap_summary {
    pub const START: i32 = 8;
    pub const COMMITTED_END: i32 = 16;
    pub const RESERVED_END: i32 = 24;
    pub const USED: i32 = 32;
}

/// Where a JVM keeps its memory pools, and their sizes.
pub struct PoolOffsets {
    pub count: Value,
    /// The array of pointers to them.
    pub list: Value,
    /// The offset of a pool's name.
    pub name: i32,
    /// The array of usages at the exits of `gc_begin`, and at those of `gc_end`. Both start from
    /// the manager, which the entries must keep.
    pub before: Value,
    pub after: Value,
}

#[derive(Clone, Copy)]
pub struct Offsets<'a> {
    pub binary: &'a Binary,
    pub release: Option<u32>,
}

impl<'a> Offsets<'a> {
    fn is_known(self) -> bool {
        self.binary.machine() == Machine::X86_64
            && self.release.is_some_and(|release| KNOWN_RELEASES.contains(&release))
    }

    pub fn manager_name(self) -> Result<i32> {
        ensure!(
            self.release.is_none_or(|release| release >= FIRST_WITH_MANAGER_NAME),
            "before Java 10, only the USDT probes name the collectors"
        );
        if self.is_known() {
            return Ok(manager::NAME);
        }
        self.field_of("CodeCacheManager", "_ZN13MemoryManager29get_code_cache_memory_managerE")
    }

    /// Learns the layout of the pools from the code of a manager's `gc_begin` and `gc_end`.
    pub fn pools(self, begin: &Found, end: &Found) -> Result<PoolOffsets> {
        let code = begin.decode()?;
        let (mut counts, mut usages) = (code.loaded_values(), code.loaded_values());
        counts.retain(|it| it.base == Base::File && it.loads == [0, 0]);
        usages.retain(|it| {
            it.base == argument(0).base && matches!(it.loads[..], [(manager::HEADER_BYTES..), _])
        });
        let ([count], [usages], &[items]) = (&counts[..], &usages[..], &code.array_fields()[..])
        else {
            bail!("{begin} records the pools in a way that ugc does not know")
        };
        let (current, before) = (usages.loads[0], usages.loads[1]);

        // `gc_end` fills the array that follows that of `gc_begin`. It then takes a lock, and swaps
        // the current `GCStatInfo` with the last one.
        let (last, lock) = (current + manager::LAST_GC_STAT, current + manager::LAST_GC_LOCK);
        let (after, loaded) =
            (before.wrapping_add(AFTER_FROM_BEFORE), end.decode()?.loaded_values());
        let field = |offset| argument(0).load(offset);
        ensure!(
            [field(current).load(after), field(lock), field(last)]
                .iter()
                .all(|it| loaded.contains(it)),
            "{end} records the pools in a way that ugc does not know"
        );
        Ok(PoolOffsets {
            count: count.clone().int(),
            list: Value::global(count.displacement as u64).load(items),
            name: self.pool_name(begin)?,
            before: Value::KEPT.load(current).load(before),
            after: Value::KEPT.load(last).load(after),
        })
    }

    /// The offset of a pool's name. In an unknown build this also checks the size of a
    /// `MemoryUsage`, by which `gc_begin` indexes its array.
    fn pool_name(self, gc_begin: &Found) -> Result<i32> {
        if self.is_known() {
            return Ok(POOL_NAME);
        }
        let constants = gc_begin.decode()?.constants();
        let as_factor_or_shift = [USAGE_BYTES as u64, USAGE_BYTES.ilog2().into()];
        ensure!(
            as_factor_or_shift.iter().any(|size| constants.contains(size)),
            "its MemoryUsage has another size than ugc expects"
        );
        self.field_of("Compressed Class Space", "_ZN24CompressedKlassSpacePoolC2E")
    }

    /// Where the object that `constructor` makes keeps its `name`.
    fn field_of(self, name: &str, constructor: &str) -> Result<i32> {
        let named = locate::symbol(self.binary, constructor);
        named.or_else(|_| locate::users_of_whole(self.binary, name).one())?.field_holding(name)
    }

    /// The offset of the bytes used in a `GCHeapSummary`. Flight Recorder's event sender reads all
    /// four fields, so its code confirms them in an unknown build.
    pub fn heap_summary_used(self) -> Result<i32> {
        use heap_summary::*;
        if !self.is_known() {
            let sender = "_ZNK24GCHeapSummaryEventSender5visitEPK13GCHeapSummary";
            let mut loads = locate::symbol(self.binary, sender)?.decode()?.loads();
            loads.retain(|load| load.structure == Some(argument(1)));
            let fields = BTreeSet::from_iter(loads.iter().map(|load| load.offset));
            ensure!(
                fields == [START, COMMITTED_END, RESERVED_END, USED].into(),
                "its GCHeapSummary has other fields than ugc expects"
            );
        }
        Ok(USED)
    }
}
