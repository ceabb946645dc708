//! The bounds of a function that no table describes, from the way it keeps its frame pointer.
//!
//! Such a function begins with `push %rbp; mov %rsp, %rbp`, and pops that again on every way out.
//! Its end is as far as control can get from there. The next prologue is no guide to that, because
//! a function without a frame may lie between.

use std::{cell::LazyCell, collections::HashSet};

use anyhow::{Context, Result, bail};
use iced_x86::{FlowControl, Instruction, Mnemonic, Register};
use memchr::memmem;

use super::{register::ABI_64, translate};
use crate::code::arch::{Code, Memory, Switch};

const PROLOGUE: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
/// `endbr64`, which may come before it.
const LANDING_PAD: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const FUNCTION_ALIGNMENT: u64 = 16;

/// Where in `bytes` the last function with a frame seems to begin. Data may look the same.
pub fn last_prologue(bytes: &[u8]) -> Option<usize> {
    let at = memmem::rfind(bytes, PROLOGUE)?;
    Some(bytes[..at].strip_suffix(LANDING_PAD).map_or(at, <[u8]>::len))
}

/// The end of the function with a frame that `bytes`, which lie at `address`, begin with.
pub fn end_of_framed_function(bytes: &[u8], address: u64, memory: &dyn Memory) -> Result<u64> {
    let body = if bytes.starts_with(LANDING_PAD) { LANDING_PAD.len() } else { 0 } + PROLOGUE.len();
    let rest = bytes.get(body..).context("it is cut short")?;
    let rest = &rest[..memmem::find(rest, PROLOGUE).unwrap_or(rest.len())];
    let instructions =
        translate::decode(&ABI_64, rest, address.wrapping_add(body as u64)).collect();
    let mut code = Body { instructions };

    let offender = match code.follow(memory) {
        Ok(end) => return Ok(end),
        Err(offender) => offender,
    };
    // A call that never returns looks like any other, and what follows it is the next function.
    if let Some(length) = code.length_up_to_final_call(offender) {
        code.instructions.truncate(length);
        if let Ok(end) = code.follow(memory) {
            return Ok(end);
        }
    }
    bail!("the instruction at {offender:#x} does not keep to the frame that begins at {address:#x}")
}

/// What follows a prologue, up to the next.
struct Body {
    instructions: Vec<Instruction>,
}

impl Body {
    /// Follows every path through it, and returns the end of the furthest.
    /// The error is the address of an instruction that a function with a frame would not have.
    fn follow(&self, memory: &dyn Memory) -> Result<u64, u64> {
        let (mut pending, mut seen, mut end) = (vec![(0, true)], HashSet::new(), 0);
        let mut switches = 0..Switch::MAX_IN_FUNCTION;
        let code = LazyCell::new(|| {
            let listing = translate::all(&ABI_64, self.instructions.iter().copied(), memory);
            Code::of(&ABI_64, listing, memory)
        });
        while let Some((position, had_frame)) = pending.pop() {
            let instruction = self.instructions.get(position).ok_or(end)?;
            if !seen.insert((position, had_frame)) {
                continue;
            }
            end = end.max(instruction.next_ip());
            let offender = instruction.ip();
            let has_frame = match (instruction.mnemonic(), instruction.op0_register()) {
                (Mnemonic::Push, Register::RBP) => return Err(offender),
                (Mnemonic::Pop, Register::RBP) | (Mnemonic::Leave, _) => false,
                _ => had_frame,
            };
            let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
            let successors = match (instruction.flow_control(), has_frame) {
                (FlowControl::Return, true) => return Err(offender),
                (FlowControl::UnconditionalBranch, true) => vec![target],
                (FlowControl::ConditionalBranch, true) => vec![next, target],
                (FlowControl::IndirectBranch, true) => {
                    switches.next().and_then(|_| code.switch_at(offender)).ok_or(offender)?.cases
                }
                _ if is_call(instruction) && position + 1 == self.instructions.len() => vec![],
                _ if is_call(instruction) => vec![next],
                (FlowControl::Next | FlowControl::ConditionalBranch, _) => vec![next],
                // A return, a tail call or a trap.
                _ => vec![],
            };
            for successor in successors {
                pending.push((self.position_of(successor).ok_or(offender)?, has_frame));
            }
        }
        Ok(end)
    }

    fn position_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }

    /// How many instructions there are up to the last call before `address` that may end a
    /// function, because another could begin right after it or after some padding.
    fn length_up_to_final_call(&self, address: u64) -> Option<usize> {
        let may_be_final = |pair: &[Instruction]| {
            is_call(&pair[0])
                && pair[0].ip() < address
                && (pair[1].ip().is_multiple_of(FUNCTION_ALIGNMENT)
                    || pair[1].mnemonic() == Mnemonic::Nop)
        };
        Some(self.instructions.windows(2).rposition(may_be_final)? + 1)
    }
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Image;

    const RETURN: &[u8] = &[0x5d, 0xc3];
    const CALL: &[u8] = &[0xe8, 0, 1, 0, 0];
    /// Functions without a frame: one that only returns, one that has another use for `%rbp`, and
    /// one that ends with a tail call.
    const NEIGHBOURS: [&[u8]; 3] = [&[0xc3], &[0x55, 0x5d, 0xc3], &[0xe9, 0, 1, 0, 0]];

    fn end(parts: &[&[u8]]) -> Result<u64> {
        let bytes = [PROLOGUE, &parts.concat()].concat();
        end_of_framed_function(&bytes, 0, &Image(bytes.clone()))
    }

    #[test]
    fn a_function_goes_on_beyond_a_return_or_a_trap_that_it_can_jump_over() {
        assert_eq!(end(&[&[0x74, 3], RETURN, &[0xcc], RETURN, &[0xcc]]).unwrap(), 11);
    }

    #[test]
    fn the_cases_of_a_switch_belong_to_it() {
        let jump = &[0xff, 0x24, 0xc5, 16, 0, 0, 0][..];
        let table = bytemuck::cast_slice(&[11u64, 13]);
        assert_eq!(end(&[jump, RETURN, RETURN, &[0xcc], table]).unwrap(), 15);
    }

    #[test]
    fn a_neighbour_without_a_frame_is_left_out() {
        for neighbour in NEIGHBOURS {
            assert_eq!(end(&[RETURN, neighbour]).unwrap(), 6);
            assert_eq!(end(&[&[0x5d, 0xeb, 0], neighbour]).unwrap(), 7, "after a tail call");
            assert_eq!(end(&[CALL, &[0x90], neighbour]).unwrap(), 9, "after padding");
            assert_eq!(end(&[&[0x90; 7], CALL, neighbour]).unwrap(), 16, "without padding");
        }
    }

    #[test]
    fn code_that_cannot_be_followed_has_no_end() {
        let into_an_instruction = &[0x74, 1, 0xe8, 0, 1, 0, 0, 0x5d, 0xc3][..];
        let (through_a_register, not_code) = (&[0xff, 0xe0][..], &[0x90, 0x06][..]);
        for body in
            NEIGHBOURS.into_iter().chain([into_an_instruction, through_a_register, not_code])
        {
            assert!(end(&[body]).is_err(), "{body:x?}");
        }
    }

    #[test]
    fn a_landing_pad_is_a_part_of_the_prologue() {
        let bytes = [PROLOGUE, RETURN, LANDING_PAD, PROLOGUE, RETURN].concat();
        assert_eq!(last_prologue(&bytes), Some(6));
        assert_eq!(end_of_framed_function(&bytes[6..], 6, &Image(vec![])).unwrap(), 16);
    }
}
