//! Everything that depends on the CPU. It is given bytes and says what they mean. Finding the bytes
//! in a file is the job of `locate`.
//!
//! A [`Cpu`] translates its instructions into the few [`Effect`]s of [`instruction`], and [`Code`]
//! answers every question about a function from those. All CPUs are compiled on every machine, so
//! any file can be analysed anywhere.

mod aarch64;
mod abi;
mod evaluate;
mod function;
mod instruction;
mod x86;

use std::ops::Range;

use anyhow::{Result, bail};

use self::instruction::Listing;
pub use self::{
    aarch64::ARM64,
    abi::{Abi, GlibcThread},
    evaluate::evaluate,
    function::{
        Addition, Branch, Code, FlagBit, FlagChange, Landmark, Load, Nearby, Parameter, Store,
        Switch, Use,
    },
    x86::{I386, X86_64},
};
use super::value::Value;

/// The CPU of the running kernel.
pub static NATIVE: &dyn Cpu = cfg_select! {
    all(target_os = "linux", target_arch = "x86_64") => &X86_64,
    all(target_os = "linux", target_arch = "aarch64", target_endian = "little") => &ARM64,
    _ => compile_error!("ugc runs on Linux, on x86-64 or arm64"),
};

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

    /// The places in `bytes`, which lie at `address`, that may be what is `sought`. This is fast
    /// enough for a whole file, but only decoding the function around one tells whether it is real.
    fn suspects(&self, sought: Sought, bytes: &[u8], address: u64, memory: &dyn Memory)
    -> Vec<u64>;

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

/// Whether this machine checks where indirect branches land, as arm64 does with BTI.
pub fn checks_landings() -> bool {
    const HWCAP2_BTI: libc::c_ulong = 1 << 17;
    // SAFETY: it only reads what the kernel has passed to this process.
    cfg!(target_arch = "aarch64") && unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_BTI != 0
}

/// Finds the address of a symbol, unless it is missing or ambiguous.
pub type Resolve<'a> = &'a dyn Fn(&str) -> Option<u64>;

/// What a search through a file's code is for.
#[derive(Clone, Copy)]
pub enum Sought<'a> {
    /// Such a use of an address in this range.
    Use(Use, &'a Range<u64>),
    /// A call of this function, or a tail call, but no jump of a kind that leads within a function.
    Call(u64),
    /// An instruction that raises this flag.
    Raise(FlagBit),
}

/// The code and the constant data of a file, by address.
pub trait Memory {
    /// As many of the `count` bytes from `address` on as the file has.
    fn bytes_at(&self, address: u64, count: u64) -> Vec<u8>;
    /// The word at `address`, as it will be once the file is relocated.
    fn pointer_at(&self, address: u64) -> Option<u64>;
    /// Whether `address` is in the GOT, the table of addresses that the loader fills in.
    fn is_in_got(&self, address: u64) -> bool;
    /// The address from which position-independent code of 32 bits reaches all its data.
    fn got_base(&self) -> Option<u64>;
}

impl dyn Memory + '_ {
    /// The unsigned number of `bytes` at `address`.
    fn number_at(&self, address: u64, bytes: u8) -> Option<u64> {
        if bytes == 8 {
            return self.pointer_at(address);
        }
        let read = self.bytes_at(address, bytes.into());
        (read.len() == usize::from(bytes))
            .then(|| read.iter().rfold(0, |high, &low| high << 8 | u64::from(low)))
    }
}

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
            matches!(size.unsigned_abs(), 1 | 2 | 4 | 8).then_some(())?;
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
