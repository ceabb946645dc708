//! The instructions that arm64's kernel can probe without harm.

use anyhow::{Context, Result, bail, ensure};
use yaxpeax_arm::armv8::a64::{Opcode::*, Operand};

use super::word::{INSTRUCTION_BYTES, NOP, decode, target, word_at, words};
use crate::code::arch::{Memory, Simulated};

/// Arm promises progress only if an exclusive load and its store are at most this far apart.
const MAX_EXCLUSIVE_BYTES: u64 = 128;
/// The encoding of `bti`. Its four kinds differ only in bits 6 and 7.
const LANDING_PAD: u32 = 0xd503_241f;

pub fn check(address: u64, memory: &dyn Memory) -> Result<()> {
    let word = word_at(memory, address).filter(|_| address.is_multiple_of(INSTRUCTION_BYTES));
    let instruction = word.and_then(decode).context("it is no instruction that ugc knows")?;
    let is_literal = matches!(instruction.operands[1], Operand::PCOffset(_));
    match instruction.opcode {
        // Kernels before 6.12 read the literal as if it were their own memory.
        LDR | LDRSW | PRFM if is_literal => bail!("the kernel cannot probe a load of a literal"),
        RETAA | RETAB | BRAA | BRAAZ | BRAB | BRABZ | BLRAA | BLRAAZ | BLRAB | BLRABZ | AUTIASP
        | AUTIBSP | AUTIAZ | AUTIBZ | AUTIA1716 | AUTIB1716 => {
            bail!("the kernel cannot probe an instruction that authenticates a pointer")
        }
        PACIASP | PACIBSP | PACIAZ | PACIBZ | PACIA1716 | PACIB1716 | XPACLRI | B | BL | Bcc(_)
        | BR | BLR | RET | CBZ | CBNZ | TBZ | TBNZ | MRS | DMB(_) | DSB(_) | ISB => {}
        HINT if word.is_some_and(|it| it == NOP || it & !0xc0 == LANDING_PAD) => {}
        UDF => bail!("it is no instruction that can run"),
        _ => ensure!(
            !word.is_some_and(is_for_system),
            "the kernel cannot probe a system instruction"
        ),
    }
    ensure!(
        !is_in_exclusive_sequence(address, memory),
        "a trap between an exclusive load and its store would make the program retry for ever"
    );
    Ok(())
}

pub fn simulated(address: u64, memory: &dyn Memory) -> Option<Simulated> {
    let word = word_at(memory, address)?;
    let (instruction, next) = (decode(word)?, address.wrapping_add(INSTRUCTION_BYTES));
    let successors = match instruction.opcode {
        RET | BR | BLR => return Some(Simulated::Leaves),
        B | BL => vec![target(&instruction, address)?],
        Bcc(_) | CBZ | CBNZ | TBZ | TBNZ => vec![next, target(&instruction, address)?],
        ADR | ADRP => vec![next],
        _ if word == NOP => vec![next],
        _ => return None,
    };
    Some(Simulated::GoesOn(successors))
}

/// The group of encodings that has the branches, the traps, the hints and the system instructions.
fn is_for_system(word: u32) -> bool {
    word >> 26 & 7 == 5
}

#[derive(PartialEq)]
enum Boundary {
    ExclusiveLoad,
    ExclusiveStore,
    /// No sequence goes on past this.
    Other,
}

/// Whether `address` is an exclusive load, its store, or lies between them. The kernel checks this
/// for a kprobe, but not for a uprobe.
fn is_in_exclusive_sequence(address: u64, memory: &dyn Memory) -> bool {
    let boundary = |(_, word)| match decode(word)?.opcode {
        LDXR | LDXRB | LDXRH | LDXP | LDAXR | LDAXRB | LDAXRH | LDAXP => {
            Some(Boundary::ExclusiveLoad)
        }
        STXR | STXRB | STXRH | STXP | STLXR | STLXRB | STLXRH | STLXP => {
            Some(Boundary::ExclusiveStore)
        }
        B | BL | BR | BLR | RET | RETAA | RETAB | CLREX | UDF => Some(Boundary::Other),
        _ => None,
    };
    let earlier = (1..=MAX_EXCLUSIVE_BYTES / INSTRUCTION_BYTES).map_while(|n| {
        let at = address.checked_sub(n * INSTRUCTION_BYTES)?;
        Some((at, word_at(memory, at)?))
    });
    let later = memory.bytes_at(address, MAX_EXCLUSIVE_BYTES);
    let is_load = words(&later, address).next().and_then(boundary) == Some(Boundary::ExclusiveLoad);
    is_load
        || { earlier }.find_map(boundary) == Some(Boundary::ExclusiveLoad)
        || words(&later, address).find_map(boundary) == Some(Boundary::ExclusiveStore)
}
