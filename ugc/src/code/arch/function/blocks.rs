//! Basic blocks: runs of instructions that are entered only at their first, and left only at their
//! last.

use std::{collections::BTreeSet, ops::Range};

use super::Code;
use crate::code::arch::instruction::{Flow, Instruction};

pub struct Block {
    /// The positions of its instructions.
    pub range: Range<usize>,
    /// The blocks that may run next.
    pub successors: Vec<usize>,
    /// Whether several paths lead to it.
    pub is_join: bool,
}

/// The blocks of `code`, in order. A last, empty block stands for every jump table: each switch
/// leads to it, and it leads to each block that nothing else does.
pub fn of(code: &Code) -> Vec<Block> {
    let (instructions, length) = (&code.instructions, code.instructions.len());
    let targets = BTreeSet::from_iter(code.jumps().filter_map(|(_, to)| code.position_of(to)));
    let flow_before = |at: usize| Some(instructions[at.checked_sub(1)?].flow);
    let continues =
        |at| matches!(flow_before(at), Some(Flow::Next | Flow::Call(_) | Flow::IndirectCall));
    let starts = Vec::from_iter((0..length).filter(|at| targets.contains(at) || !continues(*at)));
    let ends = starts.iter().copied().skip(1).chain([length]);

    let block = |(&start, end): (&usize, usize)| {
        let direct = instructions[end - 1].successors();
        let direct = direct.filter_map(|to| starts.binary_search(&code.position_of(to)?).ok());
        let successors = direct.chain(code.is_switch(end - 1).then_some(starts.len())).collect();
        Block { range: start..end, successors, is_join: false }
    };
    let mut blocks = Vec::from_iter(starts.iter().zip(ends).map(block));
    let mut ways_in = vec![0; blocks.len() + 1];
    ways_in[0] += 1;
    for &next in blocks.iter().flat_map(|block| &block.successors) {
        ways_in[next] += 1;
    }

    let is_padding = |it: &Instruction| it.flow == Flow::Next && it.effects.is_empty();
    let is_case = |&n: &usize| {
        ways_in[n] == 0 && !instructions[blocks[n].range.clone()].iter().all(is_padding)
    };
    let cases = (0..blocks.len()).filter(is_case).collect();
    blocks.push(Block { range: length..length, successors: cases, is_join: false });
    for (block, ways) in blocks.iter_mut().zip(ways_in) {
        block.is_join = ways > 1;
    }
    blocks
}
