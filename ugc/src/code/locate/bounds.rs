//! Where the function around an address begins and ends.
//!
//! Symbols and the unwind table say so. Bun and some builds of Deno have neither, but keep frame
//! pointers. The bytes of a prologue can also be a part of another instruction, which a breakpoint
//! would corrupt. So a prologue counts only if the paths from it lead as far as the address, and
//! something calls it.

use anyhow::{Context, Result, ensure};

use super::{Function, cpu};
use crate::binary::Binary;

/// How far a prologue is sought, and followed.
const MAX_BYTES: u64 = 256 << 10;
/// Enough for one prologue, and not for a second.
const MAX_PROLOGUE_BYTES: u64 = 8;

/// The function, or the cold part of one, that holds `address`. If it was found by its prologue,
/// the caller must also check that something calls it.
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
        cpu(binary).last_prologue(&bytes).filter(|&at| at == 0)?;
        starting_at(binary, address).ok()
    };
    by_table.or_else(by_prologue).filter(|function| function.start == address)
}

fn by_frame(binary: &Binary, address: u64) -> Result<Function> {
    let section = binary.code().find(|section| section.range().contains(&address));
    let from = address
        .saturating_sub(MAX_BYTES)
        .max(section.context("it is not in a section of code")?.address);
    let before = binary.read(from, address - from).context("its code is not in the file")?;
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
    let bytes = binary.read_up_to(start, MAX_BYTES).context("its code is not in the file")?;
    Ok(start..cpu(binary).end_of_framed_function(&bytes, start, binary)?)
}
