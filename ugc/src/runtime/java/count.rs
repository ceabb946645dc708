//! Reads the heap's own count of its collections.
//!
//! HotSpot's table for debuggers says where that is. To read the table from the file would double the
//! time that ugc takes to start, so it is read from the running JVM, which has filled it in.

use std::sync::OnceLock;

use anyhow::Result;

use super::structs::{MAX_ENTRIES, field_entry};
use crate::{
    binary::Binary,
    probe::{Memory, OwnCount, Value},
};

const HEAP: [&str; 2] = ["Universe\0", "_collectedHeap\0"];
const COUNT: [&str; 2] = ["CollectedHeap\0", "_total_collections\0"];

pub fn own_count(binary: &Binary) -> Result<OwnCount> {
    let table = Value::global(binary.symbol("gHotSpotVMStructs")?.address);
    let known = OnceLock::new();
    Ok(OwnCount::new(move |memory| {
        let table = memory.get(&table)?;
        let search = || position_of(HEAP, table, memory).zip(position_of(COUNT, table, memory));
        let (heap, count) = known.get().copied().or_else(search)?;
        known.get_or_init(|| (heap, count));

        let field = |position: u64, offset: u64| memory.word(table.wrapping_add(position + offset));
        let heap = memory.word(field(heap, field_entry::ADDRESS)?).filter(|&heap| heap != 0)?;
        let count = memory.bytes(heap.wrapping_add(field(count, field_entry::OFFSET)?))?;
        Some(u32::from_ne_bytes(count).into())
    }))
}

/// How many bytes into `table` the entry of a class's field lies.
fn position_of([class, field]: [&str; 2], table: u64, memory: &Memory) -> Option<u64> {
    let has_name = |pointer: u64, name: &str| {
        let (text, mut bytes) = (memory.word(pointer).filter(|&it| it != 0)?, vec![0; name.len()]);
        Some((memory.read)(text, &mut bytes) && bytes == name.as_bytes())
    };
    let mut entries = (0..MAX_ENTRIES).map(|n| n * field_entry::BYTES).map_while(|position| {
        let entry = table.wrapping_add(position);
        let is_it = has_name(entry, class)?
            && has_name(entry.wrapping_add(field_entry::FIELD_NAME), field)?;
        Some(is_it.then_some(position))
    });
    entries.find_map(|position| position)
}
