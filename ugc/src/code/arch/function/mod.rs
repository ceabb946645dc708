//! The decoded instructions of a function, and all that ugc asks about them. Nothing here knows a
//! CPU.

mod blocks;
mod data;
mod flag;
mod flow;
mod nearby;
mod signature;
mod statements;
mod switch;
mod trace;

use std::cell::OnceCell;

use anyhow::{Result, ensure};

use self::trace::Trace;
pub use self::{
    data::{Load, Store, Use},
    flag::{FlagBit, FlagChange},
    flow::Branch,
    nearby::Nearby,
    signature::Parameter,
    statements::{Addition, Landmark},
    switch::Switch,
};
use super::{
    Abi, Cpu, Memory,
    instruction::{Effect, Instruction, Listing},
};

/// A function, or a part of one.
pub struct Code<'a> {
    abi: &'static Abi,
    memory: &'a dyn Memory,
    instructions: Vec<Instruction>,
    effects: Vec<Effect>,
    straight: OnceCell<Trace>,
    certain: OnceCell<Trace>,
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

    pub(super) fn of(abi: &'static Abi, listing: Listing, memory: &'a dyn Memory) -> Self {
        let (Listing { instructions, effects }, empty) = (listing, OnceCell::new);
        Self { abi, memory, instructions, effects, straight: empty(), certain: empty() }
    }

    /// What the registers hold if the instructions run one after the other, and take no branch.
    fn straight(&self) -> &Trace {
        self.straight.get_or_init(|| Trace::straight(self))
    }

    /// What the registers hold whichever path is taken.
    fn certain(&self) -> &Trace {
        self.certain.get_or_init(|| Trace::of_every_path(self))
    }

    fn position_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |it| it.address).ok()
    }

    fn effects_of(&self, instruction: &Instruction) -> &[Effect] {
        &self.effects[instruction.effects.clone()]
    }
}
