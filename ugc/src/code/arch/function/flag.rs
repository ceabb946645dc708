//! Recognises the instructions that set and clear one bit of a C bit-field.

use super::{Code, trace::Step};
use crate::code::arch::instruction::{Effect, Flow, Operator};

/// The bit `mask`, in the byte at `offset` of some structure.
#[derive(Clone, Copy)]
pub struct FlagBit {
    pub offset: i8,
    pub mask: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagChange {
    Raise,
    Lower,
}

impl FlagBit {
    /// A compiler may change it by way of the byte, or of the two bytes, that hold it.
    pub(in crate::code::arch) const MAX_ACCESS_BYTES: u8 = 2;
}

impl Code<'_> {
    /// The instructions that store a change of `flag`, by their addresses.
    pub fn flag_changes(&self, flag: FlagBit) -> Vec<(u64, FlagChange)> {
        let change = |step: Step| {
            let Effect::Store(place, _) = step.effect else { return None };
            let byte = u8::try_from(i64::from(flag.offset).checked_sub(place.offset)?).ok()?;
            (byte < place.bytes && place.bytes <= FlagBit::MAX_ACCESS_BYTES).then_some(())?;
            let bit = u64::from(flag.mask) << (8 * byte);
            let arithmetic = self.straight().maker(self, step.inputs[1])?;
            let between = self.position_of(arithmetic.address)?..self.position_of(step.address)?;
            self.instructions.get(between)?.iter().all(|it| it.flow == Flow::Next).then_some(())?;
            let stored_bits = (1 << (8 * place.bytes)) - 1;
            let change = match (arithmetic.effect, arithmetic.inputs[1].number()? as u64) {
                (Effect::Compute(_, Operator::Or, _), mask) if mask & stored_bits == bit => {
                    FlagChange::Raise
                }
                (Effect::Compute(_, Operator::And, _), mask) if !mask & stored_bits == bit => {
                    FlagChange::Lower
                }
                _ => return None,
            };
            Some((step.address, change))
        };
        self.straight().steps(self).filter_map(change).collect()
    }
}
