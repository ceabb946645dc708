//! The size of the heap, as `(bytes-allocated)` gives it.
//!
//! The function that computes it is too hot to probe, because the scheduler calls it all the time.
//! So ugc copies the tables that the function reads, twice in a collection, and does the same sum.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::{
    binary::Binary,
    code::locate,
    probe::{Block, Field, Hit, Probe, Value, Word},
};

const WORD: usize = 8;
const GENERATIONS: usize = 8;
const SPACES: usize = 19;
/// A table has a word for each space of each generation.
const TABLE: usize = GENERATIONS * SPACES * WORD;
const SEGMENT_BYTES: i128 = 0x4000;
/// In every space but this one, the full segments of an open allocation area are already counted in
/// the table of closed areas.
const UNSEGMENTED_SPACE: usize = 6;

/// In `S_G`: the table of bytes in closed areas, the bytes of each generation's mark bitmaps, and
/// each generation's phantom bytes, which lie a row of object counts apart.
const GLOBALS_SIZE: u64 = 0x3e88;
const CLOSED: usize = 0x2558;
const BITMAPS: usize = 0x2a58;
const PHANTOM: usize = 0x3540;
const PHANTOM_STRIDE: usize = 30 * WORD;

/// Offsets in a thread's context: the bounds of the unused part of its nursery.
const ALLOCATION_POINTER: usize = 0x50;
const ALLOCATION_END: usize = 0x90;
/// Offsets in a thread's open allocation areas: the tables of where each starts, and how far it is
/// filled.
const AREA_STARTS: usize = 0x20;
const AREA_ENDS: usize = AREA_STARTS + TABLE;

/// `S_G` from [`CLOSED`] to the end of [`BITMAPS`].
const CLOSED_TABLES: Field<Block<{ BITMAPS - CLOSED + GENERATIONS * WORD }>> =
    Field::new("closed_tables");
const PHANTOM_TABLE: Field<Block<{ (GENERATIONS - 1) * PHANTOM_STRIDE + WORD }>> =
    Field::new("phantom_table");
const AREA_TABLES: Field<Block<{ AREA_ENDS + TABLE }>> = Field::new("area_tables");
/// The bounds of the unused part of the nursery.
const NURSERY_NEXT: Field<Word> = Field::new("nursery_next");
const NURSERY_END: Field<Word> = Field::new("nursery_end");

pub struct Tables {
    globals: u64,
    /// The offset in a thread's context of the pointer to its open allocation areas.
    areas: usize,
}

impl Tables {
    /// Fails unless the build's own sum uses the offsets and the constants above.
    pub fn locate(binary: &Binary) -> Result<Self> {
        const UNKNOWN: &str = "its allocation tables are laid out in a way that ugc does not know";
        let globals = binary.symbol("S_G")?;
        let sum = locate::symbol(binary, "S_compute_bytes_allocated")?.decode()?;
        let offsets: BTreeSet<usize> = sum.displacements().iter().map(|&it| it as usize).collect();
        let constants = sum.constants();
        let expected =
            [CLOSED, PHANTOM, ALLOCATION_POINTER, ALLOCATION_END, AREA_STARTS, AREA_ENDS];
        ensure!(
            globals.size == GLOBALS_SIZE
                && expected.iter().all(|offset| offsets.contains(offset))
                && constants.contains(&(SEGMENT_BYTES as u64 - 1))
                && constants.contains(&(UNSEGMENTED_SPACE as u64)),
            UNKNOWN
        );
        // That pointer moves between releases. It is the only other field of the context in the
        // sum.
        let others = Vec::from_iter(offsets.range(ALLOCATION_END + 1..AREA_ENDS));
        let [&areas] = others[..] else { bail!(UNKNOWN) };
        Ok(Self { globals: globals.address, areas })
    }

    /// Reads what [`size`] needs, for the thread whose context is `thread`.
    pub fn probe<R>(&self, role: R, thread: Value) -> Probe<R> {
        let global = |offset: usize| Value::address(self.globals + offset as u64);
        let field = |offset: usize| thread.clone().load(offset as i32);
        Probe::new(role)
            .read(CLOSED_TABLES, global(CLOSED))
            .read(PHANTOM_TABLE, global(PHANTOM))
            .read(AREA_TABLES, field(self.areas))
            .read(NURSERY_NEXT, field(ALLOCATION_POINTER))
            .read(NURSERY_END, field(ALLOCATION_END))
    }
}

/// The bytes in use at a hit of [`Tables::probe`].
pub fn size(hit: &Hit) -> Option<u64> {
    let (globals, phantom, areas) =
        (hit.get(CLOSED_TABLES)?, hit.get(PHANTOM_TABLE)?, hit.get(AREA_TABLES)?);
    let mut bytes = i128::from(hit.get(NURSERY_NEXT)?) - i128::from(hit.get(NURSERY_END)?);
    for generation in 0..GENERATIONS {
        bytes += word(phantom, generation * PHANTOM_STRIDE)?;
        bytes -= word(globals, BITMAPS - CLOSED + generation * WORD)?;
        for space in 0..SPACES {
            let cell = (generation * SPACES + space) * WORD;
            let open = match word(areas, AREA_ENDS + cell)? {
                0 => 0,
                end => end - word(areas, AREA_STARTS + cell)?,
            };
            bytes += word(globals, cell)?;
            bytes += if space == UNSEGMENTED_SPACE { open } else { open % SEGMENT_BYTES };
        }
    }
    bytes.try_into().ok()
}

/// The word at `offset`, in a type so wide that no sum of such words overflows.
fn word(block: &[u8], offset: usize) -> Option<i128> {
    Some(i64::from_le_bytes(*block.get(offset..)?.first_chunk()?).into())
}

#[cfg(test)]
pub mod tests {
    use ugc_common::BLOCK_BYTES;

    use super::*;
    use crate::testing::hit;

    fn block(words: &[(usize, u64)]) -> Vec<u8> {
        let mut block = vec![0; BLOCK_BYTES];
        for &(offset, word) in words {
            block[offset..][..WORD].copy_from_slice(&word.to_le_bytes());
        }
        block
    }

    fn tables(tid: u32, [closed, phantom, areas]: [Vec<u8>; 3]) -> Hit<'static> {
        hit(0, tid)
            .with_block(CLOSED_TABLES, closed)
            .with_block(PHANTOM_TABLE, phantom)
            .with_block(AREA_TABLES, areas)
    }

    /// A hit on thread `tid` that finds `bytes` in use.
    pub fn heap_of(tid: u32, bytes: u64) -> Hit<'static> {
        tables(tid, [block(&[(0, bytes)]), block(&[]), block(&[])])
            .with(NURSERY_NEXT, 0)
            .with(NURSERY_END, 0)
    }

    #[test]
    fn every_table_has_its_share() {
        let (plain, unsegmented) = (SPACES * WORD, UNSEGMENTED_SPACE * WORD);
        let blocks = [
            block(&[(TABLE - WORD, 1_000_000), (BITMAPS - CLOSED + WORD, 2_000)]),
            block(&[(7 * PHANTOM_STRIDE, 500_000)]),
            block(&[
                (AREA_STARTS, 0x7000),
                (AREA_STARTS + plain, 0x10000),
                (AREA_ENDS + plain, 0x18000 + 30),
                (AREA_STARTS + unsegmented, 0x20000),
                (AREA_ENDS + unsegmented, 0x20000 + 40_000),
            ]),
        ];
        let mut hit = tables(1, blocks).with(NURSERY_NEXT, 100).with(NURSERY_END, 700);
        assert_eq!(size(&hit), Some(1_000_000 - 2_000 + 500_000 + 30 + 40_000 - 600));
        hit.blocks[1] = None;
        assert_eq!(size(&hit), None);
    }
}
