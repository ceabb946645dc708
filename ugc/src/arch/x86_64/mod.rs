mod evaluate;
mod flagged;
mod flow;
mod inspect;
mod landmarks;
mod operand;
mod register;

use anyhow::{Context, Result, ensure};
use iced_x86::{Decoder, DecoderOptions, Instruction};

pub use self::{
    evaluate::evaluate,
    flagged::{Flagged, flagged},
    flow::{Exit, callees, exits, is_nop, is_safe_to_probe},
    inspect::{Load, displacements, first_int_argument, loads, named_fields, referenced_addresses},
    landmarks::{Landmark, landmarks},
    operand::parse_operands,
    register::{INSTRUCTION_POINTER, RETURN_REGISTER, Register, STACK_POINTER, argument},
};
use crate::binary::Binary;

pub const ELF_MACHINE: u16 = object::elf::EM_X86_64;
pub const RELATIVE_RELOCATION: u32 = object::elf::R_X86_64_RELATIVE;

const MAX_FUNCTION_BYTES: u64 = 1 << 20;

/// Decodes a whole function. Anything in it that is not code fails it: every boundary after that
/// would be a guess.
fn decode(binary: &Binary, code: &std::ops::Range<u64>) -> Result<Vec<Instruction>> {
    let size = code.end.saturating_sub(code.start);
    ensure!((1..=MAX_FUNCTION_BYTES).contains(&size), "its size is given as {size} bytes");
    let bytes = binary.read(code.start, size).context("its code is not in the file")?;
    let decoder = Decoder::with_ip(64, &bytes, code.start, DecoderOptions::NONE);
    let instructions: Vec<Instruction> = decoder.into_iter().collect();
    if let Some(invalid) = instructions.iter().find(|instruction| instruction.is_invalid()) {
        anyhow::bail!("the bytes at {:#x} are not an instruction", invalid.ip());
    }
    Ok(instructions)
}

fn decode_one(binary: &Binary, address: u64) -> Option<Instruction> {
    const LONGEST_INSTRUCTION: u64 = 15;
    let bytes = binary.read_up_to(address, LONGEST_INSTRUCTION)?;
    let instruction = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}
