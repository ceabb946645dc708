//! Finds statements of a runtime's source in its code: a call, or an assignment to a global.
//! They say where to probe inside a function, and where a stripped build keeps its variables.

use std::iter;

use super::{
    Code,
    step::{Held, Step},
};
use crate::code::{
    arch::instruction::{Effect, Flow, Instruction, Operand, Operator, Part, Place},
    value::Value,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    /// `function()`
    Call { function: u64 },
    /// `to = from`, of 64 bits.
    Copy { from: u64, to: u64 },
    /// `to = value`, of 64 bits.
    Constant { value: u64, to: u64 },
    /// `&global`
    Address { of: u64 },
    /// `atomic_add(&total, n)`, of 64 bits.
    AtomicAdd { total: u64 },
    /// `atomic_add(&structure->field, n)`, of 64 bits.
    AtomicAddToField { offset: u64 },
}

/// An addition to a 32-bit counter, which is a global or a field. Its address is given as a probe
/// would read it at the instruction that writes the sum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Addition {
    /// `counter += 1`
    OneTo(Value),
    /// `total += n`
    SomeTo(Value),
}

impl Code<'_> {
    /// The statements recognised in this code, each with the address of the instruction that
    /// completes it.
    pub fn statements(&self) -> Vec<(u64, Statement)> {
        let instructions = self.instructions.iter();
        instructions.flat_map(|it| iter::repeat(it.address).zip(self.statements_of(it))).collect()
    }

    /// The statements from `address` on.
    pub fn statements_from(&self, address: u64) -> impl Iterator<Item = Statement> {
        let first = self.instructions.partition_point(|it| it.address < address);
        self.instructions[first..].iter().flat_map(|it| self.statements_of(it))
    }

    fn statements_of(&self, instruction: &Instruction) -> impl Iterator<Item = Statement> {
        let call = match instruction.flow {
            Flow::Call(function) => Some(Statement::Call { function }),
            _ => None,
        };
        let steps = self.certain().steps_of(instruction);
        steps.filter_map(|step| self.statement(step)).chain(call)
    }

    fn statement(&self, step: Step) -> Option<Statement> {
        match step.effect {
            Effect::Store(place, _) if place.bytes == 8 => {
                let (to, stored) = (step.global()?, step.inputs[1]);
                let constant =
                    stored.number().map(|it| Statement::Constant { value: it as u64, to });
                constant.or_else(|| Some(Statement::Copy { from: self.global_in(stored)?, to }))
            }
            Effect::AtomicAdd(place) if place.bytes == 8 && place.index.is_none() => {
                Some(match step.global() {
                    Some(total) => Statement::AtomicAdd { total },
                    None => Statement::AtomicAddToField { offset: step.location()?.offset as u64 },
                })
            }
            _ => step.pointer().map(|of| Statement::Address { of }),
        }
    }

    /// The additions, each with the address of the instruction that writes its result.
    pub fn additions(&self) -> Vec<(u64, Addition)> {
        let addition = |step: Step| {
            let Effect::Store(place @ Place { bytes: 4, .. }, _) = step.effect else { return None };
            let counter =
                step.global().map(Value::address).or_else(|| self.field_address(&step))?;
            let sum = step.inputs[1];
            let is_counter = |held| {
                self.certain().load_of(Held { offset: 0, ..held }).is_some_and(|load| {
                    let shape = |place: Place| (place.index, place.bytes);
                    (load.location(), load.effect.place().map(shape))
                        == (step.location(), Some(shape(place)))
                })
            };
            let adds_to_it = |definition: Step| {
                matches!(definition.effect, Effect::Compute(_, Operator::Add, _))
                    && definition.inputs.into_iter().any(is_counter)
            };
            let addition = match is_counter(sum) {
                true if sum.offset == 1 => Addition::OneTo(counter),
                true if sum.offset > 1 => Addition::SomeTo(counter),
                _ if self.certain().definition(sum).is_some_and(adds_to_it) => {
                    Addition::SomeTo(counter)
                }
                _ => return None,
            };
            Some((step.address, addition))
        };
        self.certain().steps().filter_map(addition).collect()
    }

    /// The address that `step` accesses, by the registers that it uses, unless that is on the stack.
    fn field_address(&self, step: &Step) -> Option<Value> {
        let place = step.effect.place().filter(|_| !self.is_on_stack(step))?;
        let register = |part: Part| {
            self.abi.by_dwarf_number.iter().copied().find(|&it| part.slot == it.into())
        };
        let Operand::Register(base) = place.base else { return None };
        let index = match place.index {
            Some((index, shift)) => Some((register(index)?, 1 << shift)),
            None => None,
        };
        Some(Value { index, displacement: place.offset, ..register(base)?.into() })
    }

    /// The global word whose contents are `held`.
    fn global_in(&self, held: Held) -> Option<u64> {
        let load = self.certain().load_of(held)?;
        load.global().filter(|_| load.effect.place().is_some_and(|place| place.bytes == 8))
    }
}
