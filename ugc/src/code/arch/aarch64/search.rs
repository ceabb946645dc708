//! A fast search for instructions in undecoded code.
//!
//! An address takes two instructions: `adrp` for its page, and one for the rest. They may lie far
//! apart, so a search for a pointer matches every use of its page.

use std::ops::Range;

use yaxpeax_arm::armv8::a64::{Opcode, Operand};

use super::word::{decode, words};
use crate::code::arch::{FlagBit, Pattern, Use};

pub const PAGE_BYTES: u64 = 4096;

pub fn prefilter(pattern: Pattern, bytes: &[u8], address: u64) -> Vec<u64> {
    let is_one = |at: u64, word: u32| match pattern {
        Pattern::Call(function) => word >> 26 & 0x1f == 5 && target(at, word) == Some(function),
        Pattern::Use(Use::Branch, targets) => {
            target(at, word).is_some_and(|it| targets.contains(&it))
        }
        Pattern::Use(Use::Pointer, targets) => is_near(at, word, targets),
        Pattern::Use(Use::Load, targets) => may_load(at, word, targets, bytes, address),
        Pattern::Use(Use::Constant, _) => false,
        Pattern::Raise(flag) => may_raise(word, flag),
    };
    words(bytes, address).filter(|&(at, word)| is_one(at, word)).map(|(at, _)| at).collect()
}

/// The signed number in `count` bits of `word`, from the bit `lowest` up.
fn signed(word: u32, lowest: u32, count: u32) -> i64 {
    ((word << (32 - lowest - count)) as i32 >> (32 - count)).into()
}

/// Where a direct branch leads. Decoding every word of a file would take many times longer.
fn target(at: u64, word: u32) -> Option<u64> {
    let distance = match word >> 24 & 0x7f {
        // `b` and `bl`; `b.cond`, `cbz` and `cbnz`; `tbz` and `tbnz`.
        0x14..=0x17 => signed(word, 0, 26),
        0x54 | 0x34 | 0x35 => signed(word, 5, 19),
        0x36 | 0x37 => signed(word, 5, 14),
        _ => return None,
    };
    Some(at.wrapping_add_signed(4 * distance))
}

/// Whether `word` is an `adrp` of a page that holds one of `targets`, or an `adr` of one of them.
/// A linker may also turn the first into the second.
fn is_near(at: u64, word: u32, targets: &Range<u64>) -> bool {
    let distance = signed(word, 5, 19) << 2 | i64::from(word >> 29 & 3);
    let address = match word >> 24 & 0x9f {
        0x90 => (at & !(PAGE_BYTES - 1)).wrapping_add_signed(distance * PAGE_BYTES as i64),
        0x10 => at.wrapping_add_signed(distance),
        _ => return false,
    };
    targets.contains(&address) || address == targets.start & !(PAGE_BYTES - 1)
}

/// Whether `word` may load the word at the first of `targets`. The pages of the GOT are used all
/// over a file, so here the rest of the address must fit too, in a load close to the `adrp`.
fn may_load(at: u64, word: u32, targets: &Range<u64>, bytes: &[u8], start: u64) -> bool {
    const MAX_DISTANCE: usize = 1024;
    const LOAD_WORD: u32 = 0xf940_0000;
    is_near(at, word, targets) && {
        let rest = (targets.start % PAGE_BYTES / 8) as u32;
        let load = LOAD_WORD | rest << 10 | (word & 0x1f) << 5;
        let after = &bytes[at.wrapping_sub(start) as usize..];
        // The load may also be in the next piece of the file.
        after.len() < MAX_DISTANCE
            || words(&after[..MAX_DISTANCE], at).any(|(_, word)| word & !0x1f == load)
    }
}

/// Whether `word` is an `orr` of the flag's bit, in a register that holds its byte or two bytes.
fn may_raise(word: u32, flag: FlagBit) -> bool {
    const OR_WITH_CONSTANT: u32 = 0x64;
    let is_bit = |mask: u32| {
        (0..FlagBit::MAX_ACCESS_BYTES).any(|byte| mask == u32::from(flag.mask) << (8 * byte))
    };
    word >> 23 == OR_WITH_CONSTANT
        && decode(word).is_some_and(|it| {
            matches!((it.opcode, it.operands[2]), (Opcode::ORR, Operand::Immediate(n)) if is_bit(n))
        })
}
