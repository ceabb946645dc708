//! The instructions that refer to an address, and a fast search for them in undecoded code.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};
use memchr::memmem;

use super::Code;

/// The operand that holds an address, or a distance to one, has this many bytes.
const OPERAND_BYTES: usize = 4;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const LEA: u8 = 0x8d;
const LOAD: u8 = 0x8b;

/// What an instruction does with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It calls the address, or jumps to it.
    Branch,
    /// It takes the address, as of a string that it passes on.
    Pointer,
    /// The same by a constant, which only code that is not position-independent can do.
    Constant,
    /// It loads the variable at the address.
    Load,
}

impl Use {
    /// The places in `bytes`, which lie at `address`, that look like such a use of one of
    /// `targets`. None is missed, but only decoding the function around one tells whether it is
    /// real.
    pub fn suspects(self, bytes: &[u8], address: u64, targets: &Range<u64>) -> Vec<u64> {
        let place = |at: usize| address.wrapping_add(at as u64);
        let origin = |at| if self == Self::Constant { 0 } else { place(at + OPERAND_BYTES) };
        let mut found = operands_reaching(bytes, origin, targets);
        found.retain(|&at| self.may_follow(&bytes[..at]));
        if self == Self::Branch {
            found.extend(short_jumps_reaching(bytes, address, targets));
        }
        found.into_iter().map(place).collect()
    }

    /// Whether the bytes before an operand end like the opcode of such a use.
    fn may_follow(self, before: &[u8]) -> bool {
        match (self, before) {
            (Self::Branch, [.., CALL | JUMP] | [.., 0x0f, 0x80..=0x8f]) => true,
            (Self::Pointer, [.., LEA, mode]) | (Self::Load, [.., LOAD, mode]) => mode & 0xc7 == 5,
            // The opcode of a store is some way before its constant, so any bytes may come between.
            (Self::Constant, _) => true,
            _ => false,
        }
    }

    fn target_of(self, instruction: &Instruction) -> Option<u64> {
        match (self, instruction.mnemonic()) {
            (Self::Load, _) if instruction.op0_kind() != OpKind::Register => None,
            (Self::Branch, _) => Some(instruction.near_branch_target()).filter(|&to| to != 0),
            (Self::Pointer, Mnemonic::Lea) | (Self::Load, Mnemonic::Mov)
                if instruction.is_ip_rel_memory_operand() =>
            {
                Some(instruction.ip_rel_memory_address())
            }
            (Self::Constant, Mnemonic::Mov) => instruction.try_immediate(1).ok(),
            (Self::Constant, Mnemonic::Push) => instruction.try_immediate(0).ok(),
            _ => None,
        }
    }
}

impl Code {
    /// Each such use in this code: the address of its instruction, and the address that it uses.
    pub fn uses(&self, kind: Use) -> impl Iterator<Item = (u64, u64)> {
        self.instructions.iter().filter_map(move |it| Some((it.ip(), kind.target_of(it)?)))
    }
}

/// Whether `bytes`, which lie at `address`, hold the five bytes of a call of `function`, or of a
/// tail call. A short or conditional jump does not count, since those lead within a function.
pub fn may_call(bytes: &[u8], address: u64, function: u64) -> bool {
    let origin = |at: usize| address.wrapping_add((at + OPERAND_BYTES) as u64);
    let operands = operands_reaching(bytes, origin, &(function..function.saturating_add(1)));
    operands.into_iter().any(|at| matches!(bytes[..at], [.., CALL | JUMP]))
}

/// The positions of the signed operands that lead to one of `targets`, if added to their `origin`.
///
/// Within a short stretch of code all such operands have much the same upper half. So this searches
/// for those two bytes, which is many times faster than to do the sum at every position.
fn operands_reaching(
    bytes: &[u8],
    origin: impl Fn(usize) -> u64,
    targets: &Range<u64>,
) -> Vec<usize> {
    const STRETCH: usize = 1 << 14;
    let mut found = Vec::new();
    for start in (0..bytes.len()).step_by(STRETCH) {
        let stretch = &bytes[start..bytes.len().min(start + STRETCH + OPERAND_BYTES - 1)];
        let upper_half = |target: u64, at| target.wrapping_sub(origin(at)) as i64 >> 16;
        for half in upper_half(targets.start, start + STRETCH)..=upper_half(targets.end, start) {
            let needle = (half as u16).to_le_bytes();
            let finder = memmem::Finder::new(&needle);
            // Matches may overlap, which `find_iter` does not allow for.
            let mut at = 0;
            while let Some(skipped) = stretch.get(at + 2..).and_then(|rest| finder.find(rest)) {
                at += skipped;
                let operand =
                    i32::from_le_bytes([stretch[at], stretch[at + 1], needle[0], needle[1]]);
                if targets.contains(&origin(start + at).wrapping_add_signed(operand.into())) {
                    found.push(start + at);
                }
                at += 1;
            }
        }
    }
    found
}

/// A tail call of a function that lies nearby may have an operand of one byte.
fn short_jumps_reaching(bytes: &[u8], address: u64, targets: &Range<u64>) -> Vec<usize> {
    const REACH: u64 = 130;
    let position = |place: u64| place.saturating_sub(address).min(bytes.len() as u64) as usize;
    let near = position(targets.start.saturating_sub(REACH)).max(1)
        ..position(targets.end.saturating_add(REACH));
    let reaches = |&at: &usize| {
        let target = address.wrapping_add_signed(at as i64 + 1 + i64::from(bytes[at] as i8));
        matches!(bytes[at - 1], SHORT_JUMP | 0x70..=0x7f) && targets.contains(&target)
    };
    near.filter(reaches).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// The opcodes of `call`, `jmp`, `jne`, `lea` and `mov` from `…(%rip)`, `mov $…` and `push $…`.
    const FORMS: [(Use, &[u8]); 7] = [
        (Use::Branch, &[CALL]),
        (Use::Branch, &[JUMP]),
        (Use::Branch, &[0x0f, 0x85]),
        (Use::Pointer, &[0x48, LEA, 0x3d]),
        (Use::Load, &[0x48, LOAD, 0x3d]),
        (Use::Constant, &[0xbe]),
        (Use::Constant, &[0x68]),
    ];

    /// Decodes `instruction` after some `nop`s, and requires the search to find what decoding does.
    fn assert_is_suspected(kind: Use, nops: usize, instruction: &[u8], address: u64, width: u64) {
        let start = address + nops as u64;
        let (_, target) = Code::decode(instruction, start).unwrap().uses(kind).next().unwrap();
        let bytes = [&vec![0x90; nops], instruction].concat();
        let is_in_it =
            |targets| kind.suspects(&bytes, address, &targets).iter().any(|&at| at > start);
        assert!(is_in_it(target - width..target + 1) && is_in_it(target..target + 1 + width));
        assert!(kind == Use::Constant || !is_in_it(target + 1..target + 2));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_search_misses_no_use_that_decoding_finds(
            (kind, opcode) in prop::sample::select(&FORMS[..]),
            operand in prop_oneof![any::<i32>(), -0x2_0000..0x2_0000],
            nops in prop_oneof![0..9usize, 0x3ff0..0x4010usize],
            address in 1u64 << 32..1 << 33,
            width in 0..3000u64,
        ) {
            let operand = if kind == Use::Constant { operand & i32::MAX | 0x1000 } else { operand };
            let instruction = [opcode, &operand.to_le_bytes()].concat();
            assert_is_suspected(kind, nops, &instruction, address, width);
        }

        #[test]
        fn nor_a_short_jump(distance in any::<u8>(), nops in 0..300usize) {
            assert_is_suspected(Use::Branch, nops, &[SHORT_JUMP, distance], 0x1000, 0);
        }
    }
}
