//! The collector's state from Python 3.13 on: whether it is busy, and what it has collected.

use anyhow::{Context, Result, bail, ensure};

use super::{
    debug_offsets::{self, DebugOffsets, Entries, IMPLAUSIBLE, is_free_threaded},
    probes::{COUNTS, IS_COLLECTING, Role},
};
use crate::{
    binary::Binary,
    code::locate,
    probe::{Memory, Probe, Value},
};

/// These mirror `_gc_runtime_state`, in `Include/internal/pycore_interp_structs.h`, or in 3.13
/// `pycore_gc.h`. Up to 3.14 a `gc_generation_stats` for each generation lies before `collecting`.
const GENERATION_STATS_BYTES: i32 = 24;
const INLINE_BYTES: u64 = 3 * GENERATION_STATS_BYTES as u64;
const MAX_ENABLED_OFFSET: u64 = 16;
/// From 3.15: `generation_stats` and `frame`, counted from `collecting`.
const STATS_POINTER: i32 = -8;
const FRAME: u64 = 8;
/// `GC_YOUNG_STATS_SIZE`, and `GC_OLD_STATS_SIZE` for each of the two older generations.
const RECORDS: [i32; 3] = [11, 3, 3];
/// Each of those has the total so far, after two times.
const COLLECTIONS_IN_RECORD: i32 = 16;

/// The offsets that lead from a thread's state to its interpreter's `collecting` flag.
pub struct GcState {
    interpreter: i32,
    pub collecting: i32,
    pub statistics: Statistics,
    pub has_gil: bool,
}

pub enum Statistics {
    /// Three structures, one for each generation, lie just before the flag. Each starts with its
    /// count.
    Inline,
    /// From 3.15, the word before the flag points to a ring of records for each generation. A ring
    /// is followed by the position of its latest record, which is at these offsets.
    Rings { positions: [i32; 3], record_bytes: i32 },
}

impl Statistics {
    /// For each generation, a number that changes whenever it is collected. `field` gives the word at
    /// an offset from the flag.
    fn counts(&self, field: impl Fn(i32) -> Value) -> [Value; 3] {
        match self {
            Self::Inline => {
                [0, 1, 2].map(|n| field(n * GENERATION_STATS_BYTES - INLINE_BYTES as i32))
            }
            Self::Rings { positions, .. } => {
                positions.map(|at| field(STATS_POINTER).load(at).byte())
            }
        }
    }

    /// How many collections there have been.
    pub fn collections(&self, memory: &Memory, field: impl Fn(i32) -> Value) -> Option<u64> {
        (0..).zip(self.counts(&field)).try_fold(0, |sum: u64, (generation, count)| {
            let count = memory.get(&count)?;
            let Self::Rings { positions, record_bytes } = self else {
                return sum.checked_add(count);
            };
            // The position moves on before its record is filled in, so the one before may be later.
            let (end, records) = (positions[generation], RECORDS[generation]);
            let total_in = |back: i32| {
                let record =
                    end - (records - (count as i32 - back).rem_euclid(records)) * record_bytes;
                memory.get(&field(STATS_POINTER).load(record + COLLECTIONS_IN_RECORD))
            };
            sum.checked_add(total_in(0)?.max(total_in(1)?))
        })
    }
}

impl GcState {
    pub fn locate(binary: &Binary, release: (u32, u32)) -> Result<Self> {
        let table = debug_offsets::read(binary)?;
        let interpreter = locate::symbol(binary, "PyThreadState_GetInterpreter")?.field()?;
        // The collector's state is a member of the interpreter, and has `enabled` among its first
        // fields. So it is the entry of the table that lies just below that offset.
        let enabled = locate::symbol(binary, "PyGC_IsEnabled")?.field()? as u64;
        let gc =
            table.into_iter().find(|&member| enabled.wrapping_sub(member) < MAX_ENABLED_OFFSET);
        let gc = gc.context("its _Py_DebugOffsets do not lead to the collector's state")?;

        let (size, collecting, statistics) = match Entries::of(release).gc {
            Some(start) => {
                let [size, collecting] = debug_offsets::group(&table, start);
                (size, collecting, Statistics::Inline)
            }
            None => with_rings(&table)?,
        };
        ensure!((INLINE_BYTES..size).contains(&collecting) && (gc | size) < 1 << 24, IMPLAUSIBLE);
        let has_gil = !is_free_threaded(binary);
        Ok(Self { interpreter, collecting: (gc + collecting) as i32, statistics, has_gil })
    }

    /// Makes `probe` read the flag and the counts.
    pub fn read(&self, probe: Probe<Role>, thread: Value) -> Probe<Role> {
        let field =
            |offset: i32| thread.clone().load(self.interpreter).load(self.collecting + offset);
        let counts = self.statistics.counts(field);
        let probe = probe.read(IS_COLLECTING, field(0).int());
        COUNTS.into_iter().zip(counts).fold(probe, |probe, (count, value)| probe.read(count, value))
    }
}

/// Finds the collector's group in the table by its shape. It has five entries: the state's size,
/// the offset of the `collecting` flag, that of `frame` (the word after the flag), the size of the
/// statistics, and the offset of the pointer to them (the word before the flag).
fn with_rings(table: &DebugOffsets) -> Result<(u64, u64, Statistics)> {
    let mut groups = table.array_windows().filter(|&&[size, flag, frame, _, statistics]| {
        (INLINE_BYTES..size).contains(&flag)
            && [statistics, frame]
                == [flag.wrapping_add_signed(STATS_POINTER.into()), flag.wrapping_add(FRAME)]
    });
    let (Some(&[size, flag, _, bytes, _]), None) = (groups.next(), groups.next()) else {
        bail!("its _Py_DebugOffsets do not describe the collector's state")
    };
    // Each position takes a word, and one more word ends the statistics.
    let (in_records, count) = (bytes.wrapping_sub(4 * 8), RECORDS.iter().sum::<i32>() as u64);
    ensure!(
        in_records < 1 << 16 && in_records % (8 * count) == 0,
        "it keeps its statistics in a way that ugc does not know"
    );
    let record_bytes = (in_records / count) as i32;
    let [young, middle, old] = RECORDS.map(|records| records * record_bytes);
    let positions = [young, young + 8 + middle, young + 8 + middle + 8 + old];
    Ok((size, flag, Statistics::Rings { positions, record_bytes }))
}
