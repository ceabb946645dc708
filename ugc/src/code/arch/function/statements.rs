//! Finds statements of a runtime's source in its code: a call, or an assignment to a global.
//! They say where to probe inside a function, and where a stripped build keeps its variables.

use std::iter;

use super::{
    Code,
    trace::{Held, Step},
};
use crate::code::arch::instruction::{Effect, Flow, Instruction, Operator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landmark {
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

/// An addition to a 32-bit global counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addition {
    /// `counter += 1`
    OneTo(u64),
    /// `total += n`
    SomeTo(u64),
}

impl Code<'_> {
    /// The landmarks in this code, each with the address of the instruction that completes it.
    pub fn landmarks(&self) -> Vec<(u64, Landmark)> {
        let instructions = self.instructions.iter();
        instructions.flat_map(|it| iter::repeat(it.address).zip(self.landmarks_of(it))).collect()
    }

    /// The landmarks from `address` on.
    pub fn landmarks_from(&self, address: u64) -> impl Iterator<Item = Landmark> {
        let first = self.instructions.partition_point(|it| it.address < address);
        self.instructions[first..].iter().flat_map(|it| self.landmarks_of(it))
    }

    fn landmarks_of(&self, instruction: &Instruction) -> impl Iterator<Item = Landmark> {
        let call = match instruction.flow {
            Flow::Call(function) => Some(Landmark::Call { function }),
            _ => None,
        };
        let steps = self.certain().steps_of(self, instruction);
        steps.filter_map(|step| self.landmark(step)).chain(call)
    }

    fn landmark(&self, step: Step) -> Option<Landmark> {
        match step.effect {
            Effect::Store(place, _) if place.bytes == 8 => {
                let (to, stored) = (step.global()?, step.inputs[1]);
                let constant =
                    stored.number().map(|it| Landmark::Constant { value: it as u64, to });
                constant.or_else(|| Some(Landmark::Copy { from: self.global_in(stored, 8)?, to }))
            }
            Effect::AtomicAdd(place) if place.bytes == 8 && place.index.is_none() => {
                Some(match step.global() {
                    Some(total) => Landmark::AtomicAdd { total },
                    None => Landmark::AtomicAddToField { offset: step.location()?.offset as u64 },
                })
            }
            _ => step.pointer().map(|of| Landmark::Address { of }),
        }
    }

    /// The additions, each with the address of the instruction that writes its result.
    pub fn additions(&self) -> Vec<(u64, Addition)> {
        let addition = |step: Step| {
            matches!(step.effect, Effect::Store(place, _) if place.bytes == 4).then_some(())?;
            let (counter, sum) = (step.global()?, step.inputs[1]);
            let is_counter = |held| self.global_in(Held { offset: 0, ..held }, 4) == Some(counter);
            let adds_to_it = |maker: Step| {
                matches!(maker.effect, Effect::Compute(_, Operator::Add, _))
                    && maker.inputs.into_iter().any(is_counter)
            };
            let addition = match is_counter(sum) {
                true if sum.offset == 1 => Addition::OneTo(counter),
                true if sum.offset > 1 => Addition::SomeTo(counter),
                _ if self.certain().maker(self, sum).is_some_and(adds_to_it) => {
                    Addition::SomeTo(counter)
                }
                _ => return None,
            };
            Some((step.address, addition))
        };
        self.certain().steps(self).filter_map(addition).collect()
    }

    /// The global of `bytes` whose contents are `held`.
    fn global_in(&self, held: Held, bytes: u8) -> Option<u64> {
        let load = self.certain().load_of(self, held)?;
        load.global().filter(|_| load.effect.place().is_some_and(|place| place.bytes == bytes))
    }
}
