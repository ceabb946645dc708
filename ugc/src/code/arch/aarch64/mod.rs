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
mod word;

use anyhow::Result;

use self::word::NOP;
use super::{Abi, Cpu, Memory, Pattern, Resolve, Simulated, instruction::Listing};
use crate::code::value::Value;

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

    fn prefilter(&self, pattern: Pattern, bytes: &[u8], address: u64, _: &dyn Memory) -> Vec<u64> {
        search::prefilter(pattern, bytes, address)
    }
}
