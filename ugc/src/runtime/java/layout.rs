//! The offsets of the fields that ugc reads in a JVM. `gHotSpotVMStructs` describes none of them,
//! so the JVM's own code must show each, except in the builds for x86-64 that ugc is tested on.

use std::{collections::BTreeSet, ops::RangeInclusive};

use anyhow::{Context, Result, ensure};

use crate::{
    binary::{Binary, Machine},
    locate::{self, Found},
    value::argument,
};

const KNOWN_RELEASES: RangeInclusive<u32> = 8..=25;
/// Before Java 10, a manager's name comes from a virtual function, and cannot be read from a field.
const FIRST_WITH_MANAGER_NAME: u32 = 10;
const MANAGER_NAME: i32 = 96;
const POOL_NAME: i32 = 8;
/// Used, committed and maximum, in a `MemoryUsage`, which starts with the initial size.
pub const USAGE: [i32; 3] = [8, 16, 24];
const USAGE_BYTES: u64 = 32;
const HEAP_SUMMARY_USED: i32 = 32;

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub binary: &'a Binary,
    pub release: Option<u32>,
}

impl<'a> Layout<'a> {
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
            return Ok(MANAGER_NAME);
        }
        self.field_of("CodeCacheManager", "_ZN13MemoryManager29get_code_cache_memory_managerE")
    }

    /// Also checks [`USAGE`], by the size of the records that `gc_begin` files.
    pub fn pool_name(self, gc_begin: &Found) -> Result<i32> {
        if self.is_known() {
            return Ok(POOL_NAME);
        }
        let constants = gc_begin.decode()?.constants();
        let as_factor_or_shift = [USAGE_BYTES, USAGE_BYTES.ilog2().into()];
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

    /// A summary has a vtable, three bounds of the heap, and the bytes used. Flight Recorder reads
    /// all.
    pub fn heap_summary_used(self) -> Result<i32> {
        if !self.is_known() {
            let sender = "_ZNK24GCHeapSummaryEventSender5visitEPK13GCHeapSummary";
            let mut loads = locate::symbol(self.binary, sender)?.decode()?.loads();
            loads.retain(|load| load.structure == Some(argument(1)));
            let fields = BTreeSet::from_iter(loads.iter().map(|load| load.offset));
            let is_as_known = fields == [8, 16, 24, HEAP_SUMMARY_USED].into();
            is_as_known
                .then_some(())
                .context("its GCHeapSummary has other fields than ugc expects")?;
        }
        Ok(HEAP_SUMMARY_USED)
    }
}
