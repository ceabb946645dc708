mod counters;
mod evaluate;
mod flag;
mod flow;
mod frame;
mod inspect;
mod landmarks;
mod operand;
mod reference;
mod register;
mod switch;
mod track;

use anyhow::{Result, bail};
use iced_x86::{Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic};

pub use self::{
    counters::Addition,
    evaluate::{Memory, evaluate},
    flag::{FlagBit, FlagChange},
    flow::Branch,
    frame::{MAX_PROLOGUE_BYTES, end_of_framed_function, last_prologue},
    inspect::{Parameter, VirtualCall},
    landmarks::Landmark,
    operand::parse_operands,
    reference::{Use, may_call},
    register::{
        FRAME_POINTER, GLIBC_FIRST_KEY, GLIBC_MODULE_VECTOR, HOTSPOT_SLOTS, INSTRUCTION_POINTER,
        RETURN_REGISTER, SAVED_REGISTERS, STACK_POINTER, THREAD_POINTER_FIELD,
        UNWIND_RULE_AT_ENTRY, argument, dwarf_register, first_go_argument, return_address,
        return_slot_at_entry,
    },
    switch::Switch,
    track::{Load, Store},
};

pub const MAX_INSTRUCTION_BYTES: u64 = 15;
/// What a uprobe writes over the first byte of its instruction: `int3`.
pub const BREAKPOINT: u8 = 0xcc;

/// The decoded instructions of a function, or of a part of one.
pub struct Code {
    instructions: Vec<Instruction>,
}

impl Code {
    /// Decodes `bytes`, which lie at `address`. Bytes that are no instruction are an error, because
    /// every instruction boundary after them would be a guess.
    pub fn decode(bytes: &[u8], address: u64) -> Result<Self> {
        let decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
        let instructions: Vec<Instruction> = decoder.into_iter().collect();
        if let Some(invalid) = instructions.iter().find(|instruction| instruction.is_invalid()) {
            bail!("the bytes at {:#x} are not an instruction", invalid.ip());
        }
        Ok(Self { instructions })
    }

    /// The instructions from `address` on.
    pub fn onwards_from(&self, address: u64) -> Self {
        let start = self.instructions.partition_point(|it| it.ip() < address);
        Self { instructions: self.instructions[start..].to_vec() }
    }

    fn position_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }
}

fn decode_first(bytes: &[u8], address: u64) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

/// Whether `bytes` start with a `nop`, as the site of a USDT probe does.
pub fn is_nop(bytes: &[u8]) -> bool {
    decode_first(bytes, 0).is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Nop)
}

/// Whether every supported kernel can step over the instruction that `bytes` start with. Older
/// kernels take some vector instructions for a `nop` or a branch, and skip them.
pub fn is_safe_to_probe(bytes: &[u8]) -> bool {
    decode_first(bytes, 0).is_some_and(|instruction| {
        instruction.encoding() == EncodingKind::Legacy && instruction.mnemonic() != Mnemonic::Int3
    })
}
