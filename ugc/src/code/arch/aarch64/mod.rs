//! arm64. Every instruction has four bytes, so data among the code hides no boundary.

mod fields;
mod listing;
mod operand;
mod probe;
mod register;
mod search;
#[cfg(test)]
mod tests;
mod translate;

use anyhow::Result;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Operand};

use super::{Abi, Cpu, Listing, Memory, Resolve, Simulated, Sought};
use crate::code::value::Value;

const INSTRUCTION_BYTES: u64 = 4;
const NOP: u32 = 0xd503_201f;

pub static ARM64: Arm64 = Arm64;

pub struct Arm64;

impl Cpu for Arm64 {
    fn abi(&self) -> &'static Abi {
        &register::ABI
    }

    fn decode(&self, bytes: &[u8], address: u64, memory: &dyn Memory) -> Listing {
        listing::of(bytes, address, memory)
    }

    fn check_probe(&self, address: u64, memory: &dyn Memory) -> Result<()> {
        probe::check(address, memory)
    }

    fn simulated(&self, address: u64, memory: &dyn Memory) -> Option<Simulated> {
        probe::simulated(address, memory)
    }

    fn is_nop(&self, bytes: &[u8]) -> bool {
        bytes.starts_with(&NOP.to_le_bytes())
    }

    fn operand(&self, text: &str, _: Resolve) -> Option<Value> {
        operand::parse(text)
    }

    fn suspects(&self, sought: Sought, bytes: &[u8], address: u64, _: &dyn Memory) -> Vec<u64> {
        search::suspects(sought, bytes, address)
    }
}

/// Each whole word of `bytes`, which lie at `address`, with its own address.
fn words(bytes: &[u8], address: u64) -> impl DoubleEndedIterator<Item = (u64, u32)> {
    let at = move |n: usize| address.wrapping_add(n as u64 * INSTRUCTION_BYTES);
    bytes.as_chunks().0.iter().enumerate().map(move |(n, word)| (at(n), u32::from_le_bytes(*word)))
}

fn word_at(memory: &dyn Memory, address: u64) -> Option<u32> {
    Some(memory.number_at(address, INSTRUCTION_BYTES as u8)? as u32)
}

/// The address that `instruction`, which lies at `at`, gives as a distance from itself.
fn target(instruction: &Instruction, at: u64) -> Option<u64> {
    instruction.operands.iter().find_map(|field| match field {
        Operand::PCOffset(distance) => Some(at.wrapping_add_signed(*distance)),
        _ => None,
    })
}

fn decode(word: u32) -> Option<Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes())).ok()
}
