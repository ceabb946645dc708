//! Searches a binary's direct calls, for functions that have no symbol.

use std::{
    collections::{HashSet, VecDeque},
    ops::Range,
};

use crate::{arch, binary::Binary};

pub type Function = Range<u64>;

/// Bounds the work that a strange file can cause.
const MAX_FUNCTIONS: usize = 2000;

/// The shortest chain of at most `depth` calls from `root` to a function that `is_goal`.
pub fn chain(
    binary: &Binary,
    root: Function,
    depth: usize,
    is_goal: impl Fn(&Function) -> bool,
) -> Option<Vec<Function>> {
    let mut seen = HashSet::from([root.start]);
    let mut chains = VecDeque::from([vec![root]]);
    while let Some(chain) = chains.pop_front().filter(|_| seen.len() < MAX_FUNCTIONS) {
        for callee in callees(binary, chain.last()?).filter(|callee| seen.insert(callee.start)) {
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

/// Code that cannot be decoded leads nowhere.
pub fn callees(binary: &Binary, function: &Function) -> impl Iterator<Item = Function> + use<> {
    arch::callees(binary, function).into_iter().flatten()
}
