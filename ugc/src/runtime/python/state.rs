//! The collector's state from Python 3.13 on: whether it is busy, and what it has collected.

use anyhow::{Context, Result, bail, ensure};

use super::{COUNTS, IS_COLLECTING, Role};
use crate::{binary::Binary, locate, runtime::plan::Probe, value::Value};

/// `_Py_DebugOffsets`, the first member of `_PyRuntime`. It has the sizes of structures and the
/// offsets of their fields, but does not say which is which, and each release adds some.
type DebugOffsets = [u64; 192];

/// Every release starts them with a cookie, its version, and whether it is free-threaded.
pub fn debug_offsets(binary: &Binary) -> Option<DebugOffsets> {
    let table: [[u64; 96]; 2] = binary.value_at(binary.symbol("_PyRuntime").ok()?.address)?;
    (table[0][0].to_le_bytes() == *b"xdebugpy").then(|| *table.as_flattened().as_array().unwrap())
}

pub fn is_free_threaded(binary: &Binary) -> bool {
    debug_offsets(binary).is_some_and(|[_, _, is_free_threaded, ..]| is_free_threaded != 0)
}

/// The offsets that lead from a thread's state to its interpreter's `collecting` flag.
pub struct GcState {
    interpreter: i32,
    pub collecting: i32,
    statistics: Statistics,
    pub has_gil: bool,
}

enum Statistics {
    /// Three structures, one for each generation, lie just before the flag. Each starts with its
    /// count.
    Inline,
    /// From 3.15, the word before the flag points to a ring of records for each generation. A ring
    /// is followed by the position of its latest record, which is at these offsets.
    Rings([i32; 3]),
}

impl GcState {
    pub fn locate(binary: &Binary, release: (u32, u32)) -> Result<Self> {
        let table = debug_offsets(binary).context("it has no debug offsets")?;
        let interpreter = locate::symbol(binary, "PyThreadState_GetInterpreter")?.field()?;
        // The collector's state is the member of the interpreter that starts with `enabled`, or
        // nearly.
        let enabled = locate::symbol(binary, "PyGC_IsEnabled")?.field()? as u64;
        let gc = table.into_iter().find(|&member| enabled.wrapping_sub(member) < 16);
        let gc = gc.context("its debug offsets do not lead to the collector")?;

        let (size, collecting, statistics) = match release {
            (3, 13) => (table[71], table[72], Statistics::Inline),
            (3, 14) => (table[81], table[82], Statistics::Inline),
            _ => with_rings(&table)?,
        };
        ensure!((72..size).contains(&collecting) && (gc | size) < 1 << 24, "odd debug offsets");
        let has_gil = !is_free_threaded(binary);
        Ok(Self { interpreter, collecting: (gc + collecting) as i32, statistics, has_gil })
    }

    /// Makes `probe` read the flag and the counts.
    pub fn read(&self, probe: Probe<Role>, thread: Value) -> Probe<Role> {
        let field =
            |offset: i32| thread.clone().load(self.interpreter).load(self.collecting + offset);
        let counts = match self.statistics {
            Statistics::Inline => [-72, -48, -24].map(field),
            Statistics::Rings(positions) => positions.map(|at| field(-8).load(at).byte()),
        };
        let probe = probe.read(IS_COLLECTING, field(0).int());
        COUNTS.into_iter().zip(counts).fold(probe, |probe, (count, value)| probe.read(count, value))
    }
}

/// Finds the entries for the collector by their shape: its size, and then the offsets of the flag
/// and of `frame`, which follows that, and the size and the offset of the statistics, which precede
/// it.
fn with_rings(table: &DebugOffsets) -> Result<(u64, u64, Statistics)> {
    const RECORDS: [i32; 3] = [11, 3, 3];
    let mut groups = table.array_windows().filter(|&&[size, flag, frame, _, statistics]| {
        (72..size).contains(&flag) && [statistics, frame] == [flag - 8, flag.wrapping_add(8)]
    });
    let (Some(&[size, flag, _, bytes, _]), None) = (groups.next(), groups.next()) else {
        bail!("its debug offsets do not describe the collector")
    };
    // Each position takes a word, and one more word ends the statistics.
    let (in_records, count) = (bytes.wrapping_sub(4 * 8), RECORDS.iter().sum::<i32>() as u64);
    ensure!(
        in_records < 1 << 16 && in_records % (8 * count) == 0,
        "it keeps its statistics in a way that ugc does not know"
    );
    let [young, middle, old] = RECORDS.map(|records| records * (in_records / count) as i32);
    let positions = [young, young + 8 + middle, young + 8 + middle + 8 + old];
    Ok((size, flag, Statistics::Rings(positions)))
}
