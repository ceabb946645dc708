//! Reads and decodes single instructions.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Operand};

use crate::code::arch::Memory;

pub const INSTRUCTION_BYTES: u64 = 4;
pub const NOP: u32 = 0xd503_201f;

/// Each whole word of `bytes`, which lie at `address`, with its own address.
pub fn words(bytes: &[u8], address: u64) -> impl DoubleEndedIterator<Item = (u64, u32)> {
    let at = move |n: usize| address.wrapping_add(n as u64 * INSTRUCTION_BYTES);
    bytes.as_chunks().0.iter().enumerate().map(move |(n, word)| (at(n), u32::from_le_bytes(*word)))
}

pub fn word_at(memory: &dyn Memory, address: u64) -> Option<u32> {
    Some(memory.number_at(address, INSTRUCTION_BYTES as u8)? as u32)
}

/// The address that `instruction`, which lies at `at`, gives as a distance from itself.
pub fn target(instruction: &Instruction, at: u64) -> Option<u64> {
    instruction.operands.iter().find_map(|field| match field {
        Operand::PCOffset(distance) => Some(at.wrapping_add_signed(*distance)),
        _ => None,
    })
}

pub fn decode(word: u32) -> Option<Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes())).ok()
}
