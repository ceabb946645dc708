//! Where a function ends, and what it calls.
//!
//! A uretprobe would find the end for us, but it rewrites the return address on the target's
//! stack, which kills programs that move or switch stacks. So every way out gets a probe instead.

use std::ops::Range;

use anyhow::{Result, ensure};
use iced_x86::{EncodingKind, FlowControl, Instruction, Mnemonic, Register};

use super::{decode, decode_one};
use crate::binary::Binary;

/// How many cold parts and tail-called functions one function may lead to.
const MAX_PARTS: usize = 64;

/// An instruction by which a function ends. The stack pointer there is what it was at the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub address: u64,
    /// False for a tail call that cannot be followed: the result is not computed yet.
    pub has_result: bool,
}

/// Every exit of `function`, through its `.cold` parts and the functions that it tail-calls.
pub fn exits(binary: &Binary, function: &Range<u64>) -> Result<Vec<Exit>> {
    let mut parts = vec![function.clone()];
    let mut exits = Vec::new();
    let mut next = 0;
    while let Some(part) = parts.get(next) {
        next += 1;
        let code = decode(binary, part)?;
        for (position, instruction) in code.iter().enumerate() {
            let exit = |has_result| Exit { address: instruction.ip(), has_result };
            match instruction.flow_control() {
                FlowControl::Return => exits.push(exit(true)),
                FlowControl::IndirectBranch if is_tail_call(&code[..=position]) => {
                    exits.push(exit(false));
                }
                flow @ (FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch) => {
                    let target = instruction.near_branch_target();
                    if parts.iter().any(|part| part.contains(&target)) {
                        continue;
                    }
                    match binary.function_around(target) {
                        Some(part) => parts.push(part),
                        None if flow == FlowControl::UnconditionalBranch => exits.push(exit(false)),
                        None => anyhow::bail!("it may leave for unknown code at {target:#x}"),
                    }
                    ensure!(parts.len() <= MAX_PARTS, "it has more than {MAX_PARTS} parts");
                }
                _ => {}
            }
        }
    }
    ensure!(!exits.is_empty(), "it never returns");
    Ok(exits)
}

/// Tells the indirect jump that ends `code` from the jump of a `switch`.
fn is_tail_call(code: &[Instruction]) -> bool {
    let Some((jump, before)) = code.split_last() else { return false };
    if jump.is_ip_rel_memory_operand() {
        return true;
    }
    // A switch indexes a table, and keeps its stack frame.
    let is_straight = |earlier: &&Instruction| earlier.flow_control() == FlowControl::Next;
    let block: Vec<&Instruction> = before.iter().rev().take_while(is_straight).take(12).collect();
    let indexes = |instruction: &Instruction| instruction.memory_index() != Register::None;
    let releases_frame = |instruction: &&Instruction| match instruction.mnemonic() {
        Mnemonic::Pop | Mnemonic::Leave => true,
        Mnemonic::Add => instruction.op0_register() == Register::RSP,
        _ => false,
    };
    block.iter().any(releases_frame) || !(indexes(jump) || block.into_iter().take(4).any(indexes))
}

/// The functions that `function` or its cold parts call or jump to directly.
pub fn callees(binary: &Binary, function: &Range<u64>) -> Result<Vec<Range<u64>>> {
    let mut found: Vec<Range<u64>> = Vec::new();
    for instruction in decode(binary, function)? {
        let target = instruction.near_branch_target();
        let is_new =
            |target| !function.contains(target) && !found.iter().any(|f| f.contains(target));
        if target != 0 && is_new(&target) {
            found.extend(binary.function_around(target).filter(|callee| callee.start == target));
        }
    }
    Ok(found)
}

/// Whether `address` holds the `nop` that a USDT site is.
pub fn is_nop(binary: &Binary, address: u64) -> bool {
    decode_one(binary, address).is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Nop)
}

/// Whether every supported kernel can step over the instruction at `address`. Older ones take
/// some vector instructions for a `nop` or a branch, and skip them.
pub fn is_safe_to_probe(binary: &Binary, address: u64) -> bool {
    decode_one(binary, address).is_some_and(|instruction| {
        instruction.encoding() == EncodingKind::Legacy && instruction.mnemonic() != Mnemonic::Int3
    })
}
