//! Where control may go from a function's instructions.

use super::{Code, step::Step};
use crate::code::arch::instruction::{Effect, Flow, Instruction, Operand, Operator, Slot};

/// An instruction that may leave a function for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    Return,
    IndirectTailCall,
    /// A direct jump, whose target may be in the same function or in another.
    Jump {
        target: u64,
        is_conditional: bool,
    },
}

impl Instruction {
    /// The instructions that may run next in the same call. The cases of a `switch` that jumps
    /// through a table are not among them.
    pub(super) fn successors(&self) -> impl Iterator<Item = u64> + use<> {
        let both = match self.flow {
            Flow::Next | Flow::Call(_) | Flow::IndirectCall => [Some(self.end), None],
            Flow::JumpIf(_, target) => [Some(self.end), Some(target)],
            Flow::Jump(target) => [None, Some(target)],
            Flow::IndirectJump | Flow::Return | Flow::Stop => [None, None],
        };
        both.into_iter().flatten()
    }
}

impl Code<'_> {
    /// The branches in this code, by their addresses.
    pub fn branches(&self) -> Vec<(u64, Branch)> {
        let branch = |(position, instruction): (usize, &Instruction)| {
            let branch = match instruction.flow {
                Flow::Return => Branch::Return,
                Flow::IndirectJump if !self.is_switch(position) => Branch::IndirectTailCall,
                Flow::Jump(target) => Branch::Jump { target, is_conditional: false },
                Flow::JumpIf(_, target) => Branch::Jump { target, is_conditional: true },
                _ => return None,
            };
            Some((instruction.address, branch))
        };
        self.instructions.iter().enumerate().filter_map(branch).collect()
    }

    /// Where the instruction at `call` returns to. `None` for a tail call.
    pub fn return_address_of(&self, call: u64) -> Option<u64> {
        let instruction = &self.instructions[self.position_of(call)?];
        self.position_of(instruction.end).filter(|_| matches!(instruction.flow, Flow::Call(_)))?;
        Some(instruction.end)
    }

    /// Each direct jump: its address, and its target.
    pub fn jumps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.instructions.iter().filter_map(|instruction| match instruction.flow {
            Flow::Jump(target) | Flow::JumpIf(_, target) => Some((instruction.address, target)),
            _ => None,
        })
    }

    /// Each instruction's address, and those of the instructions that may run next.
    pub fn successors(&self) -> impl Iterator<Item = (u64, Vec<u64>)> {
        self.instructions.iter().map(|it| (it.address, it.successors().collect()))
    }

    /// Whether the instruction at `position` is the indirect jump of a `switch`, and no tail call.
    /// A switch indexes a table, and keeps its stack frame.
    pub(super) fn is_switch(&self, position: usize) -> bool {
        let jump = &self.instructions[position];
        let indexes_table = |target: Step| match target.effect {
            Effect::Load(_, place) | Effect::Point(_, place) => place.index.is_some(),
            Effect::Compute(_, operator, _) => operator == Operator::Add,
            _ => false,
        };
        jump.flow == Flow::IndirectJump
            && self.target_of(jump).is_some_and(indexes_table)
            && !self.follows_epilogue(position)
    }

    /// Whether the instructions that lead straight to the one at `position` release the stack
    /// frame.
    pub(super) fn follows_epilogue(&self, position: usize) -> bool {
        const MAX_EPILOGUE: usize = 12;
        let stack_pointer = Slot::from(self.abi.stack_pointer);
        let releases_frame = |effect: &Effect| {
            let grows_it = matches!(
                effect,
                Effect::Compute(_, Operator::Subtract | Operator::And, _)
                    | Effect::Compute(_, Operator::Add, [_, Operand::Number(..0)])
            );
            effect.destination().is_some_and(|to| to.slot == stack_pointer) && !grows_it
        };
        let before = self.instructions[..position].iter().rev();
        let block = before.take_while(|it| it.flow == Flow::Next).take(MAX_EPILOGUE);
        block.flat_map(|it| self.effects_of(it)).any(releases_frame)
    }

    /// The step that computes where an indirect jump or call leads.
    pub(super) fn target_of(&self, branch: &Instruction) -> Option<Step> {
        let trace = self.straight();
        trace.definition(trace.steps_of(branch).last()?.result)
    }
}
