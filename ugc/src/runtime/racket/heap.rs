//! The size of the heap, as `(bytes-allocated)` gives it.
//!
//! The function that computes it is too hot to probe, because the scheduler calls it all the time.
//! So ugc copies the tables that the function reads, twice in a collection, and does the same sum.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use self::{
    globals::{BITMASK_OVERHEAD, BYTES_OF_SPACE, PHANTOM_BYTES, PHANTOM_STRIDE},
    thread_gc::{BASE_LOC, NEXT_LOC},
};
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
/// In every space but `space_code`, the full segments of an open allocation area are already
/// counted in the table of closed areas.
const CODE_SPACE: usize = 6;

/// `S_G`, in Chez Scheme's `c/globals.h`.
mod globals {
    /// A table of the bytes in closed allocation areas.
    pub const BYTES_OF_SPACE: usize = 0x2558;
    /// The bytes of each generation's mark bitmaps.
    pub const BITMASK_OVERHEAD: usize = 0x2a58;
    /// `bytesof[0][countof_phantom]`, and the distance to the same cell of the next generation.
    pub const PHANTOM_BYTES: usize = 0x3540;
    pub const PHANTOM_STRIDE: usize = 0xf0;
    pub const BYTES: u64 = 0x3e88;
}

/// A thread's context, `tc` in `s/cmacros.ss`: the bounds of the unused part of its nursery.
mod context {
    pub const AP: usize = 0x50;
    pub const REAL_EAP: usize = 0x90;
}

/// `thread_gc`, in `c/types.h`: the tables of where each of a thread's open allocation areas
/// starts, and of how far it is filled.
mod thread_gc {
    pub const BASE_LOC: usize = 0x20;
    pub const NEXT_LOC: usize = 0x4e0;
}

/// `S_G` from [`BYTES_OF_SPACE`] to the end of [`BITMASK_OVERHEAD`].
const CLOSED_TABLES: Field<Block<{ BITMASK_OVERHEAD - BYTES_OF_SPACE + GENERATIONS * WORD }>> =
    Field::new("closed_tables");
const PHANTOM_TABLE: Field<Block<{ (GENERATIONS - 1) * PHANTOM_STRIDE + WORD }>> =
    Field::new("phantom_table");
const AREA_TABLES: Field<Block<{ NEXT_LOC + TABLE }>> = Field::new("area_tables");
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
            [BYTES_OF_SPACE, PHANTOM_BYTES, context::AP, context::REAL_EAP, BASE_LOC, NEXT_LOC];
        ensure!(
            globals.size == globals::BYTES
                && expected.iter().all(|offset| offsets.contains(offset))
                && constants.contains(&(SEGMENT_BYTES as u64 - 1))
                && constants.contains(&(CODE_SPACE as u64)),
            UNKNOWN
        );
        // That pointer moves between releases. It is the only other field of the context in the
        // sum.
        let others = Vec::from_iter(offsets.range(context::REAL_EAP + 1..NEXT_LOC));
        let [&areas] = others[..] else { bail!(UNKNOWN) };
        Ok(Self { globals: globals.address, areas })
    }

    /// Reads what [`size`] needs, for the thread whose context is `thread`.
    pub fn probe<R>(&self, role: R, thread: Value) -> Probe<R> {
        let global = |offset: usize| Value::address(self.globals + offset as u64);
        let field = |offset: usize| thread.clone().load(offset as i32);
        Probe::new(role)
            .read(CLOSED_TABLES, global(BYTES_OF_SPACE))
            .read(PHANTOM_TABLE, global(PHANTOM_BYTES))
            .read(AREA_TABLES, field(self.areas))
            .read(NURSERY_NEXT, field(context::AP))
            .read(NURSERY_END, field(context::REAL_EAP))
    }
}

/// The bytes in use at a hit of [`Tables::probe`].
pub fn size(hit: &Hit) -> Option<u64> {
    let (globals, phantom, areas) =
        (hit.get(CLOSED_TABLES)?, hit.get(PHANTOM_TABLE)?, hit.get(AREA_TABLES)?);
    let mut bytes = i128::from(hit.get(NURSERY_NEXT)?) - i128::from(hit.get(NURSERY_END)?);
    for generation in 0..GENERATIONS {
        bytes += word(phantom, generation * PHANTOM_STRIDE)?;
        bytes -= word(globals, BITMASK_OVERHEAD - BYTES_OF_SPACE + generation * WORD)?;
        for space in 0..SPACES {
            let cell = (generation * SPACES + space) * WORD;
            let open = match word(areas, NEXT_LOC + cell)? {
                0 => 0,
                end => end - word(areas, BASE_LOC + cell)?,
            };
            bytes += word(globals, cell)?;
            bytes += if space == CODE_SPACE { open } else { open % SEGMENT_BYTES };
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
        let (plain, code) = (SPACES * WORD, CODE_SPACE * WORD);
        let blocks = [
            block(&[(TABLE - WORD, 1_000_000), (BITMASK_OVERHEAD - BYTES_OF_SPACE + WORD, 2_000)]),
            block(&[(7 * PHANTOM_STRIDE, 500_000)]),
            block(&[
                (BASE_LOC, 0x7000),
                (BASE_LOC + plain, 0x10000),
                (NEXT_LOC + plain, 0x18000 + 30),
                (BASE_LOC + code, 0x20000),
                (NEXT_LOC + code, 0x20000 + 40_000),
            ]),
        ];
        let mut hit = tables(1, blocks).with(NURSERY_NEXT, 100).with(NURSERY_END, 700);
        assert_eq!(size(&hit), Some(1_000_000 - 2_000 + 500_000 + 30 + 40_000 - 600));
        hit.blocks[1] = None;
        assert_eq!(size(&hit), None);
    }
}
