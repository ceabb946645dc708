//! A function's instructions. The other files of this module each add one kind of question.

use std::cell::OnceCell;

use anyhow::{Result, ensure};

use super::step::Values;
use crate::code::arch::{
    Abi, Cpu, Memory,
    instruction::{Effect, Instruction, Listing},
};

/// A function, or a part of one.
pub struct Code<'a> {
    pub(super) abi: &'static Abi,
    pub(super) memory: &'a dyn Memory,
    pub(super) instructions: Vec<Instruction>,
    pub(super) effects: Vec<Effect>,
    /// The results of the two data-flow analyses, each run on first use.
    pub(super) straight: OnceCell<Vec<Values>>,
    pub(super) certain: OnceCell<Vec<Values>>,
}

impl<'a> Code<'a> {
    /// Decodes `bytes`, which lie at `address`. It is an error if the bounds of some instructions
    /// would be a guess.
    pub fn decode(cpu: &dyn Cpu, bytes: &[u8], address: u64, file: &'a dyn Memory) -> Result<Self> {
        let code = Self::of(cpu.abi(), cpu.decode(bytes, address, file), file);
        let end = code.instructions.last().map_or(address, |last| last.end);
        let is_whole = end.wrapping_sub(address) == bytes.len() as u64;
        ensure!(is_whole, "the bytes at {end:#x} are not an instruction");
        Ok(code)
    }

    pub(crate) fn of(abi: &'static Abi, listing: Listing, memory: &'a dyn Memory) -> Self {
        let (Listing { instructions, effects }, empty) = (listing, OnceCell::new);
        Self { abi, memory, instructions, effects, straight: empty(), certain: empty() }
    }

    pub(super) fn position_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |it| it.address).ok()
    }

    pub(super) fn effects_of(&self, instruction: &Instruction) -> &[Effect] {
        &self.effects[instruction.effects.clone()]
    }
}
