//! x86-64, and the programs of 32 bits that its kernel runs too.

mod frame;
mod operand;
mod register;
mod search;
#[cfg(test)]
mod tests;
mod translate;

use anyhow::{Context, Result, ensure};
use iced_x86::{Code, EncodingKind, Instruction, Mnemonic, Register};

use super::{Abi, Cpu, MAX_INSTRUCTION_BYTES, Memory, Pattern, Resolve, instruction::Listing};
use crate::code::value::Value;

pub static X86_64: X86 = X86(&register::ABI_64);
pub static I386: X86 = X86(&register::ABI_32);

pub struct X86(&'static Abi);

impl X86 {
    fn is_64_bit(&self) -> bool {
        self.0.word_bytes == 8
    }

    fn instruction_at(&self, address: u64, memory: &dyn Memory) -> Option<Instruction> {
        translate::decode(self.0, &memory.bytes_at(address, MAX_INSTRUCTION_BYTES), address).next()
    }
}

impl Cpu for X86 {
    fn abi(&self) -> &'static Abi {
        self.0
    }

    fn decode(&self, bytes: &[u8], address: u64, memory: &dyn Memory) -> Listing {
        translate::all(self.0, translate::decode(self.0, bytes, address), memory)
    }

    fn check_probe(&self, address: u64, memory: &dyn Memory) -> Result<()> {
        let first = self.instruction_at(address, memory);
        let first = first.filter(|first| first.mnemonic() != Mnemonic::Int3);
        ensure!(
            first.context("it is no instruction that can run")?.encoding() == EncodingKind::Legacy,
            "older kernels take such a vector instruction for a branch or a nop, and skip it"
        );
        Ok(())
    }

    fn is_stepped(&self, address: u64, memory: &dyn Memory) -> bool {
        /// The kernel refuses to probe a branch that has this prefix.
        const OPERAND_SIZE: u8 = 0x66;
        let is_emulated = |it: Instruction| {
            let is_branch =
                it.is_call_near() || it.is_jmp_short_or_near() || it.is_jcc_short_or_near();
            (is_branch || matches!(it.code(), Code::Nopd | Code::Push_r64))
                && memory.bytes_at(address, 1) != [OPERAND_SIZE]
        };
        self.is_64_bit() && !self.instruction_at(address, memory).is_some_and(is_emulated)
    }

    fn reads_guard(&self, address: u64, memory: &dyn Memory) -> bool {
        /// Where glibc and musl keep the stack protector's guard: at `%fs:0x28`.
        const GUARD: (Register, Register, u64) = (Register::FS, Register::None, 0x28);
        let place =
            |it: Instruction| (it.segment_prefix(), it.memory_base(), it.memory_displacement64());
        self.instruction_at(address, memory).map(place) == Some(GUARD)
    }

    fn is_nop(&self, bytes: &[u8]) -> bool {
        translate::decode(self.0, bytes, 0)
            .next()
            .is_some_and(|first| first.mnemonic() == Mnemonic::Nop)
    }

    fn operand(&self, text: &str, resolve: Resolve) -> Option<Value> {
        operand::parse(text, self.0.word_bytes, resolve)
    }

    fn prefilter(&self, pattern: Pattern, bytes: &[u8], at: u64, memory: &dyn Memory) -> Vec<u64> {
        let got = if self.is_64_bit() { None } else { memory.got_base() };
        search::prefilter(pattern, bytes, at, got)
    }

    fn last_prologue(&self, bytes: &[u8]) -> Option<usize> {
        frame::last_prologue(bytes).filter(|_| self.is_64_bit())
    }

    fn end_of_framed_function(&self, bytes: &[u8], at: u64, memory: &dyn Memory) -> Result<u64> {
        frame::end_of_framed_function(bytes, at, memory)
    }
}
