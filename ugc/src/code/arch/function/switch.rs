//! The `switch` statements that jump through a table.

use super::{Code, step::Held};
use crate::code::arch::instruction::{Effect, Flow, Operand, Slot};

/// These bound the work that a hostile file can cause.
const MAX_CASES: u64 = 1024;
const MAX_DEPTH: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    /// The address of its jump.
    pub jump: u64,
    /// Where each case begins, from that of the value 0. The code does not always say how long a
    /// table is, so other addresses in the function may follow.
    pub cases: Vec<u64>,
    /// The offset of the field that it switches on, if that is loaded just for it.
    pub field: Option<i32>,
}

impl Switch {
    pub(crate) const MAX_IN_FUNCTION: usize = 256;
}

impl Code<'_> {
    pub fn switches(&self) -> Vec<Switch> {
        let jumps = self.instructions.iter().filter(|it| it.flow == Flow::IndirectJump);
        jumps.take(Switch::MAX_IN_FUNCTION).filter_map(|it| self.switch_at(it.address)).collect()
    }

    /// The switch whose jump is the indirect one at `address`.
    pub(crate) fn switch_at(&self, address: u64) -> Option<Switch> {
        let jump = &self.instructions[self.position_of(address)?];
        let target = self.straight().steps_of(jump).last()?.result;
        let mut lookup = None;
        let mut case = |n| self.for_case(n, target, &mut lookup, MAX_DEPTH);
        let cases =
            (0..MAX_CASES).map_while(|n| case(n).filter(|&at| self.position_of(at).is_some()));
        let cases = Vec::from_iter(cases);
        let (lookup, index) = lookup.filter(|_| !cases.is_empty())?;
        Some(Switch { jump: address, cases, field: self.field_in(index, lookup) })
    }

    /// What `held` is when the table is indexed by `n`. `lookup` gets the address of the
    /// instruction that does so, and the register of its index.
    fn for_case(
        &self,
        n: u64,
        held: Held,
        lookup: &mut Option<(u64, Slot)>,
        depth: usize,
    ) -> Option<u64> {
        if let Some(constant) = held.address().or(held.number().map(|it| it as u64)) {
            return Some(constant);
        }
        let (step, depth) = (self.straight().definition(held)?, depth.checked_sub(1)?);
        let mut input = |position: usize| {
            let number = self.for_case(n, step.inputs[position], lookup, depth)?;
            Some(match step.effect.inputs()[position] {
                Operand::Register(part) => part.cut(number),
                _ => number,
            })
        };
        let result = match step.effect {
            Effect::Compute(_, operator, _) => operator.apply(input(0)?, input(1)?),
            Effect::Load(to, place) => {
                let (table, (index, shift)) = (input(0)?, place.index?);
                *lookup = Some((step.address, index.slot));
                let entry = table.wrapping_add_signed(place.offset).wrapping_add(n << shift);
                to.widen_from(place.bytes, self.memory.number_at(entry, place.bytes)?)
            }
            _ => return None,
        };
        Some(result.wrapping_add_signed(held.offset))
    }

    /// The offset of the field that `slot` holds at the instruction at `address`.
    fn field_in(&self, slot: Slot, address: u64) -> Option<i32> {
        let earlier = self.straight().steps().take_while(|step| step.address < address);
        let setter = earlier.filter(|it| it.effect.destination().is_some_and(|to| to.slot == slot));
        let load = self.straight().load_of(setter.last()?.result)?;
        load.global().is_none().then_some(load.effect.place()?.offset as i32)
    }
}
