//! Finds the code that runs with a flag raised: from `p->flag = 1` to `p->flag = 0`.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use iced_x86::{Instruction, Mnemonic, OpKind};

use super::decode;
use crate::binary::Binary;

/// The opcode of `or` and of `and`, for a byte in memory and a constant.
const BYTE_ARITHMETIC: u8 = 0x80;
/// Bounds the work that a strange file can cause.
const MAX_SUSPECTS: usize = 256;

pub struct Flagged {
    pub function: Range<u64>,
    /// The instructions that raise and lower the flag.
    pub raise: u64,
    pub lower: u64,
    /// The functions that are called in between.
    pub calls: Vec<u64>,
}

/// Every stretch in the file in which `mask` is set in the byte at `offset` of some structure.
pub fn flagged(binary: &Binary, offset: i8, mask: u8) -> Result<Vec<Flagged>> {
    let text = binary.section(".text").context("it has no .text section")?;
    let bytes = binary.contents(text).context("its code cannot be read")?;
    // Such an instruction ends with the offset and the mask. Only decoding tells if it is one.
    let ending = [offset as u8, mask];
    let suspects = memchr::memmem::find_iter(&bytes, &ending)
        .filter(|&at| bytes[at.saturating_sub(3)..at].contains(&BYTE_ARITHMETIC));
    let suspects: Vec<usize> = suspects.take(MAX_SUSPECTS + 1).collect();
    ensure!(suspects.len() <= MAX_SUSPECTS, "too much of its code raises such a flag");
    let mut functions: Vec<Range<u64>> = (suspects.into_iter())
        .filter_map(|at| binary.function_around(text.address.wrapping_add(at as u64)))
        .collect();
    functions.dedup();

    let mut found = Vec::new();
    for function in functions {
        let code = decode(binary, &function)?;
        let changes = |instruction: &Instruction, mnemonic, constant| {
            (instruction.mnemonic(), instruction.op0_kind(), instruction.op1_kind())
                == (mnemonic, OpKind::Memory, OpKind::Immediate8)
                && instruction.memory_displacement64() == offset as u64
                && instruction.immediate8() == constant
        };
        let raises = |instruction: &Instruction| changes(instruction, Mnemonic::Or, mask);
        let lowers = |instruction: &Instruction| changes(instruction, Mnemonic::And, !mask);
        // A function that only ever raises such a flag has to do with another structure.
        if !code.iter().any(lowers) {
            continue;
        }
        let edges: Vec<usize> =
            (0..code.len()).filter(|&n| raises(&code[n]) || lowers(&code[n])).collect();
        for pair in edges.chunks(2) {
            match &code[pair[0]..=pair[pair.len() - 1]] {
                [raise, between @ .., lower] if raises(raise) && lowers(lower) => {
                    let calls = between.iter().filter(|instruction| instruction.is_call_near());
                    found.push(Flagged {
                        function: function.clone(),
                        raise: raise.ip(),
                        lower: lower.ip(),
                        calls: calls.map(Instruction::near_branch_target).collect(),
                    });
                }
                _ => bail!("the code at {:#x} does not raise and lower it in turn", function.start),
            }
        }
    }
    Ok(found)
}
