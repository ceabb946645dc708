//! What each CPU must provide.

use anyhow::{Result, bail};

use super::{Abi, Memory, Pattern, instruction::Listing};
use crate::code::value::Value;

/// Enough for an instruction of any CPU, and for the prologue of a function.
pub const MAX_INSTRUCTION_BYTES: u64 = 16;

pub trait Cpu: Sync {
    fn abi(&self) -> &'static Abi;

    /// Translates `bytes`, which lie at `address`, as far as they can be told to be instructions.
    fn decode(&self, bytes: &[u8], address: u64, memory: &dyn Memory) -> Listing;

    /// Fails with the reason unless every supported kernel can probe the instruction at `address`
    /// without harm to the program.
    fn check_probe(&self, address: u64, memory: &dyn Memory) -> Result<()>;

    /// On a CPU with BTI: what the instruction at `address` does, if a kernel may simulate it for a
    /// probe, and so never run it.
    fn simulated(&self, _address: u64, _: &dyn Memory) -> Option<Simulated> {
        None
    }

    /// Whether a probe at `address` costs a single step on some supported kernel, and is worth
    /// moving to an instruction that every one of them emulates.
    fn is_stepped(&self, _address: u64, _: &dyn Memory) -> bool {
        false
    }

    /// Whether the instruction at `address` reads the value that a stack protector checks for.
    fn reads_guard(&self, _address: u64, _: &dyn Memory) -> bool {
        false
    }

    /// Whether `bytes` start with a `nop`, as the site of a USDT probe does.
    fn is_nop(&self, bytes: &[u8]) -> bool;

    /// The place that a USDT note names, in the syntax of this CPU's assembler.
    fn operand(&self, text: &str, resolve: Resolve) -> Option<Value>;

    /// The places in `bytes`, which lie at `address`, that may match `pattern`. This is fast enough
    /// for a whole file, but has false positives, which only decoding can rule out.
    fn prefilter(
        &self,
        pattern: Pattern,
        bytes: &[u8],
        address: u64,
        memory: &dyn Memory,
    ) -> Vec<u64>;

    /// Where in `bytes` the last function with a frame pointer seems to begin. This and
    /// [`Self::end_of_framed_function`] stand in for an unwind table, on a CPU that allows it.
    fn last_prologue(&self, _bytes: &[u8]) -> Option<usize> {
        None
    }

    /// The end of the function with a frame pointer that `bytes`, which lie at `address`, begin.
    fn end_of_framed_function(&self, _: &[u8], address: u64, _: &dyn Memory) -> Result<u64> {
        bail!("only an unwind table could say where the function at {address:#x} ends")
    }
}

pub enum Simulated {
    /// It returns, or branches through a register.
    Leaves,
    /// One of these instructions follows it.
    GoesOn(Vec<u64>),
}

/// Finds the address of a symbol, unless it is missing or ambiguous.
pub type Resolve<'a> = &'a dyn Fn(&str) -> Option<u64>;

impl dyn Cpu {
    /// Parses a USDT note's operands, each of which is `SIZE@PLACE`. One that cannot be read keeps
    /// its position, as [`Value::UNREADABLE`].
    pub fn parse_operands(&self, text: &str, resolve: Resolve) -> Vec<Value> {
        let parse = |operand: &str| {
            // The first version of the format had no sizes.
            let (size, place) = match operand.split_once('@') {
                Some((size, place)) => (size.parse::<i8>().ok()?, place),
                None => (self.abi().word_bytes as i8, operand),
            };
            if !matches!(size.unsigned_abs(), 1 | 2 | 4 | 8) {
                return None;
            }
            Some(self.operand(place, resolve)?.sized(size.unsigned_abs(), size < 0))
        };
        let mut in_brackets = false;
        let separates = move |c: char| {
            in_brackets = "([".contains(c) || (in_brackets && !")]".contains(c));
            c == ' ' && !in_brackets
        };
        let operands = text.split(separates).filter(|operand| !operand.is_empty());
        operands.map(|operand| parse(operand).unwrap_or(Value::UNREADABLE)).collect()
    }
}
