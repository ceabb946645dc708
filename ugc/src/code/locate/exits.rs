//! Finds where a function ends.
//!
//! A uretprobe would fire at the end without this, but it rewrites the return address on the
//! target's stack, which kills programs that move or switch stacks. So every exit gets a uprobe.

use anyhow::{Result, bail, ensure};

use super::{Function, decode};
use crate::{binary::Binary, code::arch::Branch};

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
pub fn exits(binary: &Binary, function: &Function) -> Result<Vec<Exit>> {
    exits_through(binary, function, |_| true)
}

/// As [`exits`], but a jump to code that does not pass `follows` is an exit.
pub(super) fn exits_through(
    binary: &Binary,
    function: &Function,
    follows: impl Fn(&Function) -> bool,
) -> Result<Vec<Exit>> {
    let mut parts = vec![function.clone()];
    let mut exits = Vec::new();
    let mut next = 0;
    while let Some(part) = parts.get(next) {
        next += 1;
        for (address, branch) in decode(binary, part)?.branches() {
            let exit = |has_result| Exit { address, has_result };
            match branch {
                Branch::Return => exits.push(exit(true)),
                Branch::IndirectTailCall => exits.push(exit(false)),
                Branch::Jump { target, .. } if parts.iter().any(|part| part.contains(&target)) => {}
                Branch::Jump { target, is_conditional } => {
                    match binary.function_around(target).filter(&follows) {
                        Some(part) => parts.push(part),
                        None if !is_conditional => exits.push(exit(false)),
                        None => bail!("it may leave for unknown code at {target:#x}"),
                    }
                    ensure!(parts.len() <= MAX_PARTS, "it has more than {MAX_PARTS} parts");
                }
            }
        }
    }
    ensure!(!exits.is_empty(), "it never returns");
    Ok(exits)
}
