//! Where the function around an address begins and ends.
//!
//! Symbols and the unwind table say so. Bun and some builds of Deno have neither, but keep frame
//! pointers. A prologue is a weaker promise than a table, because the same bytes can be a part of
//! another instruction, and a breakpoint there would corrupt that. So it takes two more proofs: the
//! paths from the prologue lead as far as the address, and something calls the prologue.

use anyhow::{Context, Result, ensure};

use super::{Function, cpu, scan};
use crate::binary::Binary;

/// How far a prologue is sought, and followed.
const MAX_BYTES: u64 = 256 << 10;
/// Enough for one prologue, and not for a second.
const MAX_PROLOGUE_BYTES: u64 = 8;
const MAX_PROOFS: usize = 16;

/// The function, or the cold part of one, that holds `address`. Before it may get a probe, it must
/// also pass [`prove_start`].
pub fn around(binary: &Binary, address: u64) -> Result<Function> {
    binary
        .function_around(address)
        .map_or_else(|| by_frame(binary, address).context("no unwind table covers it"), Ok)
}

/// The function that a call of `address` enters.
pub fn called_at(binary: &Binary, address: u64) -> Option<Function> {
    let by_table = binary.function_around(address);
    let by_prologue = || {
        let bytes = binary.read(address, MAX_PROLOGUE_BYTES)?;
        (cpu(binary).last_prologue(&bytes)? == 0).then(|| starting_at(binary, address).ok())?
    };
    by_table.or_else(by_prologue).filter(|function| function.start == address)
}

/// Fails unless `function` really starts where it seems to. Without a symbol or an unwind entry,
/// that takes a search of all the file's code for a call of it. So only the first [`MAX_PROOFS`]
/// results of a search are checked, and `rank` says which this is, counting from 1.
pub fn prove_start(binary: &Binary, function: &Function, rank: usize) -> Result<()> {
    let start = function.start;
    if binary.function_around(start).is_some() {
        return Ok(());
    }
    ensure!(rank <= MAX_PROOFS, "no unwind table covers it, and ugc checks only {MAX_PROOFS} such");
    ensure!(
        scan::is_called(binary, start)?,
        "no unwind table covers it, and nothing calls the prologue at {start:#x}"
    );
    Ok(())
}

fn by_frame(binary: &Binary, address: u64) -> Result<Function> {
    let section = binary.code().find(|section| section.range().contains(&address));
    let from = address
        .saturating_sub(MAX_BYTES)
        .max(section.context("it is not in a section of code")?.address);
    let before = binary.read(from, address - from).unwrap_or_default();
    let prologue = cpu(binary).last_prologue(&before).context("no prologue comes before it")?;
    let function = starting_at(binary, from + prologue as u64)?;
    ensure!(
        function.contains(&address),
        "the nearest prologue, at {:#x}, does not lead to it",
        function.start
    );
    Ok(function)
}

fn starting_at(binary: &Binary, start: u64) -> Result<Function> {
    let bytes = binary.read_up_to(start, MAX_BYTES).unwrap_or_default();
    Ok(start..cpu(binary).end_of_framed_function(&bytes, start, binary)?)
}
