//! The instructions that always run just after another one, or just before it, and what differs
//! there. A probe on one of those sees the same event, and may cost less.

use super::Code;
use crate::code::{
    arch::instruction::{Effect, Flow, Instruction, Operand, Operator, Place, Relation, Slot},
    value::Register,
};

/// A probe moves over at most this many instructions, which take a few nanoseconds.
const MAX_DISTANCE: usize = 12;
/// A stack protector loads its guard at most this many instructions before it branches.
const MAX_GUARD_DISTANCE: usize = 3;

/// An instruction near another, and what the instructions between the two do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nearby {
    pub address: u64,
    /// What to add to the stack pointer here to get its value at the other instruction.
    pub stack_shift: i32,
    pub memory_differs: bool,
    overwritten: Vec<Slot>,
}

impl Nearby {
    /// Whether `register` has the same value at both instructions. The stack pointer always counts
    /// as kept, because [`Self::stack_shift`] makes up for its change.
    pub fn keeps(&self, register: Register) -> bool {
        !self.overwritten.contains(&register.into())
    }
}

impl Code<'_> {
    /// The first instruction from `address` on that `fits`, unless control may branch before it.
    /// A call never fits. The caller must check that nothing jumps in between the two.
    pub fn next_that(&self, address: u64, fits: impl Fn(u64) -> bool) -> Option<Nearby> {
        let run = &self.instructions[self.position_of(address)?..];
        let mut candidates = run.iter().take(MAX_DISTANCE + 1);
        let distance = candidates.position(|it| it.flow != Flow::Next || fits(it.address))?;
        let (between, found) = (&run[..distance], &run[distance]);
        let nearby = self.across(between, found.address)?;
        (fits(found.address) && !matches!(found.flow, Flow::Call(_)))
            .then_some(Nearby { stack_shift: nearby.stack_shift.checked_neg()?, ..nearby })
    }

    /// The stack protector's conditional branch just before the return at `address`. It either
    /// falls through to that return or aborts the program. The caller must check that nothing jumps
    /// in between the two.
    pub fn stack_check_before(
        &self,
        address: u64,
        reads_guard: impl Fn(u64) -> bool,
    ) -> Option<Nearby> {
        let end =
            self.position_of(address).filter(|&at| self.instructions[at].flow == Flow::Return)?;
        let straight_before = |at: usize, limit| {
            self.instructions[..at].iter().rev().take(limit).take_while(|it| it.flow == Flow::Next)
        };
        let position = end.checked_sub(straight_before(end, MAX_DISTANCE).count() + 1)?;
        let branch = &self.instructions[position];
        let is_check = matches!(branch.flow, Flow::JumpIf(Some(Relation::NotEqual), _))
            && straight_before(position, MAX_GUARD_DISTANCE).any(|it| reads_guard(it.address));
        self.across(&self.instructions[position..end], branch.address).filter(|_| is_check)
    }

    /// What `instructions` do, for a probe at `address` that runs before them. `None` if they move
    /// the stack pointer by an unknown amount.
    fn across(&self, instructions: &[Instruction], address: u64) -> Option<Nearby> {
        let stack_pointer = Slot::from(self.abi.stack_pointer);
        let mut nearby =
            Nearby { address, stack_shift: 0, memory_differs: false, overwritten: Vec::new() };
        for effect in instructions.iter().flat_map(|it| self.effects_of(it)) {
            // A system call or a string instruction may take any time.
            if matches!(effect, Effect::Store(Place { base: Operand::Unknown, .. }, _)) {
                return None;
            }
            match effect.destination().map(|part| part.slot) {
                Some(slot) if slot == stack_pointer => {
                    nearby.stack_shift = nearby.stack_shift.checked_add(growth(effect)?)?;
                }
                Some(slot) => nearby.overwritten.push(slot),
                None => nearby.memory_differs |= !matches!(effect, Effect::Compare(_)),
            }
        }
        Some(nearby)
    }

    /// The addresses that this code may jump to. `None` if one of its jumps may lead anywhere.
    pub fn jump_targets(&self) -> Option<Vec<u64>> {
        let mut targets = Vec::from_iter(self.jumps().map(|(_, target)| target));
        let switches = self.switches();
        for (position, jump) in self.instructions.iter().enumerate() {
            if jump.flow == Flow::IndirectJump {
                match switches.iter().find(|switch| switch.jump == jump.address) {
                    Some(switch) => targets.extend(&switch.cases),
                    // A tail call leaves the function.
                    None if self.follows_epilogue(position) => {}
                    None => return None,
                }
            }
        }
        Some(targets)
    }
}

/// The constant that `effect` adds to its register.
fn growth(effect: &Effect) -> Option<i32> {
    let Effect::Compute(_, operator, [_, Operand::Number(amount)]) = *effect else { return None };
    match operator {
        Operator::Add => amount.try_into().ok(),
        Operator::Subtract => amount.checked_neg()?.try_into().ok(),
        _ => None,
    }
}
