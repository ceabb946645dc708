//! Searches a binary's direct calls, for functions that have no symbol.

use std::collections::{HashSet, VecDeque};

use anyhow::Result;

use super::{Function, decode};
use crate::binary::Binary;

/// Bounds the work that a hostile or unusual file can cause.
const MAX_FUNCTIONS: usize = 2000;

/// The shortest chain of at most `depth` calls from `root` to a function that `is_goal`.
pub fn call_chain(
    binary: &Binary,
    root: Function,
    depth: usize,
    is_goal: impl Fn(&Function) -> bool,
) -> Option<Vec<Function>> {
    let mut seen = HashSet::from([root.start]);
    let mut chains = VecDeque::from([vec![root]]);
    while let Some(chain) = chains.pop_front().filter(|_| seen.len() < MAX_FUNCTIONS) {
        // Code that cannot be decoded leads nowhere.
        let next = callees(binary, chain.last()?).unwrap_or_default();
        for callee in next.into_iter().filter(|callee| seen.insert(callee.start)) {
            let is_found = is_goal(&callee);
            let longer = [&chain[..], &[callee]].concat();
            if is_found {
                return Some(longer);
            }
            if longer.len() <= depth {
                chains.push_back(longer);
            }
        }
    }
    None
}

/// The functions that `function` calls or jumps to directly.
pub fn callees(binary: &Binary, function: &Function) -> Result<Vec<Function>> {
    let mut found: Vec<Function> = Vec::new();
    for target in decode(binary, function)?.targets() {
        if !function.contains(&target) && !found.iter().any(|known| known.contains(&target)) {
            found.extend(binary.function_around(target).filter(|callee| callee.start == target));
        }
    }
    Ok(found)
}
