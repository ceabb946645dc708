//! The cold parts of functions.
//!
//! A compiler moves a function's unlikely branches, such as those that log, far away from the rest.
//! The unwind table lists such a part as if it were a function. It can be told from one because
//! it starts with a stack frame already set up.

use anyhow::{Result, bail, ensure};

use super::{Function, abi, decode, decoding::MAX_FUNCTION_BYTES, scan};
use crate::{
    binary::{Binary, Frame},
    code::arch::Use,
};

/// How many cold parts one search may meet.
const MAX_PARTS: usize = 32;

/// Asks the symbols first, which often spares reading the unwind table.
fn is_cold_part(binary: &Binary, code: &Function) -> bool {
    binary.symbol_around(code.start).is_none_or(|symbol| !symbol.is_entry_point())
        && has_frame(binary, code.start)
}

/// Whether the stack is not as at a function's entry, by the unwind table.
pub fn has_frame(binary: &Binary, address: u64) -> bool {
    let (abi, frame) = (abi(binary), binary.unwind().and_then(|it| it.frame(address)));
    frame.is_some_and(|Frame { top: (register, offset), .. }| {
        (abi.dwarf_register(register), offset)
            != (Some(abi.stack_pointer), abi.bytes_pushed_by_call())
    })
}

/// `function`, followed by its cold parts.
pub fn parts_of(binary: &Binary, function: &Function) -> Result<Vec<Function>> {
    let mut parts = vec![function.clone()];
    for (_, target) in decode(binary, function)?.jumps() {
        if !parts.iter().any(|part| part.contains(&target)) {
            parts.extend(binary.function_around(target).filter(|to| is_cold_part(binary, to)));
            ensure!(parts.len() <= MAX_PARTS, "it has more than {MAX_PARTS} parts");
        }
    }
    Ok(parts)
}

/// Replaces each cold part in `pieces` by its function, which is the only one that jumps into it.
pub fn whole_functions(binary: &Binary, pieces: Vec<Function>) -> Result<Vec<Function>> {
    let (cold, mut functions): (Vec<_>, Vec<_>) =
        pieces.into_iter().partition(|piece| is_cold_part(binary, piece));
    ensure!(cold.len() <= MAX_PARTS, "more than {MAX_PARTS} cold parts match");
    ensure!(
        cold.iter().all(|part| part.end - part.start <= MAX_FUNCTION_BYTES),
        "a matching cold part is too large"
    );
    // Code that the scan could not check can be ignored here. Only one function jumps into a cold
    // part, so one that is confirmed to do so is its owner.
    let entering = scan::users(binary, &[Use::Branch], &cold)?.confirmed;
    for part in &cold {
        let mut owners = entering.iter().filter(|(code, targets)| {
            !is_cold_part(binary, code) && targets.iter().any(|target| part.contains(target))
        });
        let (Some((owner, _)), None) = (owners.next(), owners.next()) else {
            bail!("the cold part at {:#x} matches, but ugc cannot tell its function", part.start)
        };
        functions.push(owner.clone());
    }
    functions.sort_by_key(|function| function.start);
    functions.dedup();
    Ok(functions)
}
