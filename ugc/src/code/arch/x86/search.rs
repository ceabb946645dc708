//! A fast search for instructions in undecoded code. It misses none.

use std::ops::Range;

use memchr::memmem;

use crate::code::arch::{FlagBit, Pattern, Use};

/// The operand that holds an address, or a distance to one, has this many bytes.
const OPERAND_BYTES: usize = 4;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const LEA: u8 = 0x8d;
const LOAD: u8 = 0x8b;
/// The opcode of `or` and of `and`, for a byte in memory and a constant.
const BYTE_ARITHMETIC: u8 = 0x80;
/// The same for a register, and the opcode that stores a register's lowest byte.
const REGISTER_ARITHMETIC: u8 = 0x83;
const BYTE_STORE: u8 = 0x88;
/// A compiler may put a few other instructions between that arithmetic and the store.
const MAX_BYTES_TO_STORE: usize = 12;

/// See [`crate::code::arch::Cpu::prefilter`]. `got` is given for 32-bit code, which addresses its
/// data relative to the GOT, and not to the instruction.
pub fn prefilter(pattern: Pattern, bytes: &[u8], address: u64, got: Option<u64>) -> Vec<u64> {
    let place = |at: usize| address.wrapping_add(at as u64);
    let next = |at| place(at + OPERAND_BYTES);
    let preceded = |mut found: Vec<usize>, fits: fn(&[u8]) -> bool| {
        found.retain(|&at| fits(&bytes[..at]));
        found
    };
    let found = match (pattern, got) {
        (Pattern::Raise(flag), _) => possible_raises(flag, bytes),
        (Pattern::Call(function), _) => {
            let found = operands_reaching(bytes, next, &(function..function.saturating_add(1)));
            preceded(found, |before| matches!(before, [.., CALL | JUMP]))
        }
        (Pattern::Use(Use::Branch, targets), _) => {
            let long = preceded(operands_reaching(bytes, next, targets), |before| {
                matches!(before, [.., CALL | JUMP] | [.., 0x0f, 0x80..=0x8f])
            });
            [long, short_jumps_reaching(bytes, address, targets)].concat()
        }
        // The opcode of a store is some way before its constant, so any bytes may come between.
        (Pattern::Use(Use::Constant, targets), _) => operands_reaching(bytes, |_| 0, targets),
        (Pattern::Use(_, targets), Some(got)) => operands_reaching(bytes, |_| got, targets),
        (Pattern::Use(Use::Pointer, targets), None) => {
            let found = operands_reaching(bytes, next, targets);
            preceded(found, |before| matches!(before, [.., LEA, mode] if mode & 0xc7 == 5))
        }
        (Pattern::Use(Use::Load, targets), None) => {
            let found = operands_reaching(bytes, next, targets);
            preceded(found, |before| matches!(before, [.., LOAD, mode] if mode & 0xc7 == 5))
        }
    };
    found.into_iter().map(place).collect()
}

/// A flag is raised in memory, or in a register that is then stored. A compiler does that where it
/// has just tested the flag.
fn possible_raises(flag: FlagBit, bytes: &[u8]) -> Vec<usize> {
    let is_one = |&at: &usize| match (&bytes[at.saturating_sub(4)..at], &bytes[at + 1..]) {
        ([opcode @ .., offset], _) if *offset == flag.offset as u8 => {
            opcode.contains(&BYTE_ARITHMETIC)
        }
        ([.., REGISTER_ARITHMETIC, _], after) => {
            after.iter().take(MAX_BYTES_TO_STORE).any(|&it| it == BYTE_STORE)
        }
        _ => false,
    };
    memchr::memchr_iter(flag.mask, bytes).filter(is_one).collect()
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
    use crate::{
        code::arch::{Code, X86_64},
        testing::{Image, seeded},
    };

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
    fn assert_passes_prefilter(
        kind: Use,
        nops: usize,
        instruction: &[u8],
        address: u64,
        width: u64,
    ) {
        let start = address + nops as u64;
        let file = Image(Vec::new());
        let (_, target) = Code::decode(&X86_64, instruction, start, &file).unwrap().uses(kind)[0];
        let bytes = [&vec![0x90; nops], instruction].concat();
        let is_in_it = |targets| {
            prefilter(Pattern::Use(kind, &targets), &bytes, address, None)
                .iter()
                .any(|&at| at > start)
        };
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
            assert_passes_prefilter(kind, nops, &instruction, address, width);
        }

        #[test]
        fn nor_a_short_jump(distance in any::<u8>(), nops in 0..300usize) {
            assert_passes_prefilter(Use::Branch, nops, &[SHORT_JUMP, distance], 0x1000, 0);
        }
    }
}
