//! Which words of a function are its instructions.

use std::collections::BTreeSet;

use yaxpeax_arm::armv8::a64::{Instruction, Opcode::*};

use super::{
    fields::register_bytes,
    translate,
    word::{INSTRUCTION_BYTES, decode, target, word_at, words},
};
use crate::code::arch::{
    Memory,
    instruction::{Flow, Listing},
};

pub fn of(bytes: &[u8], address: u64, memory: &dyn Memory) -> Listing {
    let own = address..address.saturating_add(bytes.len() as u64);
    let decoded = Vec::from_iter(words(bytes, address).map(|(at, word)| {
        let instruction = decode(word);
        let moved = instruction.and_then(|it| in_veneer(&it, at, |to| !own.contains(&to), memory));
        (at, word, moved.or(instruction))
    }));
    let data = data_among(&decoded);
    let mut listing = Listing::default();
    for (at, word, instruction) in decoded {
        let flow = match instruction {
            _ if data.contains(&at) => Flow::Stop,
            Some(instruction) => translate::known(instruction, at, &mut listing.effects),
            None => translate::unknown(word, &mut listing.effects),
        };
        listing.finish(at..at.wrapping_add(INSTRUCTION_BYTES), flow);
    }
    listing
}

/// To work round errata of the Cortex-A53, a linker may move an instruction out of its function
/// into a veneer, and jump there and back. That jump must not be taken for a tail call. If `jump`
/// is such a one, this returns the instruction that was moved.
fn in_veneer(
    jump: &Instruction,
    at: u64,
    is_outside: impl Fn(u64) -> bool,
    memory: &dyn Memory,
) -> Option<Instruction> {
    let veneer = target(jump, at).filter(|&to| jump.opcode == B && is_outside(to))?;
    let after = veneer.wrapping_add(INSTRUCTION_BYTES);
    let back = decode(word_at(memory, after)?).filter(|back| back.opcode == B)?;
    if target(&back, after)? != at.wrapping_add(INSTRUCTION_BYTES) {
        return None;
    }
    decode(word_at(memory, veneer)?).filter(|moved| target(moved, veneer).is_none())
}

/// The addresses of the words that are data, which Go and assembly code keep inside functions. Such
/// a word can look like a jump, and a probe on it would corrupt it. A word is data if an
/// instruction loads it, or if it lies in an unreachable stretch that has a word which does not
/// decode.
fn data_among(decoded: &[(u64, u32, Option<Instruction>)]) -> BTreeSet<u64> {
    let (mut data, mut targets) = (BTreeSet::new(), BTreeSet::new());
    for (at, _, instruction) in decoded {
        let Some((it, to)) = instruction.and_then(|it| Some((it, target(&it, *at)?))) else {
            continue;
        };
        match (it.opcode, register_bytes(it.operands[0])) {
            (LDR, Some(bytes)) => data.extend((to..to.saturating_add(bytes.into())).step_by(4)),
            (LDRSW, _) => data.extend([to]),
            (ADR | ADRP, _) => {}
            _ => targets.extend([to]),
        }
    }
    let ends_flow = |it: Instruction| matches!(it.opcode, B | BR | RET | RETAA | RETAB | UDF);
    // The decoder has none of the instructions of SVE.
    let is_vector = |word: u32| word >> 25 & 0xf == 2;
    let is_junk = |(_, word, it): &(u64, u32, Option<_>)| it.is_none() && !is_vector(*word);
    for stretch in decoded.chunk_by(|_, (next, ..)| !targets.contains(next)) {
        let end = stretch.iter().position(|(_, _, it)| it.is_some_and(ends_flow));
        let unreached = end.map_or(&[][..], |end| &stretch[end + 1..]);
        if unreached.iter().any(is_junk) {
            data.extend(unreached.iter().map(|(at, ..)| at));
        }
    }
    data
}
