//! Recognises the instructions that set and clear one bit of a C bit-field.

use super::{Code, step::Step};
use crate::code::arch::{
    FlagBit,
    instruction::{Effect, Flow, Operator},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagChange {
    Raise,
    Lower,
}

impl Code<'_> {
    /// The instructions that store a change of `flag`, by their addresses.
    pub fn flag_changes(&self, flag: FlagBit) -> Vec<(u64, FlagChange)> {
        let change = |step: Step| {
            let Effect::Store(place, _) = step.effect else { return None };
            let byte = u8::try_from(i64::from(flag.offset).checked_sub(place.offset)?).ok()?;
            if byte >= place.bytes || place.bytes > FlagBit::MAX_ACCESS_BYTES {
                return None;
            }
            let bit = u64::from(flag.mask) << (8 * byte);
            let arithmetic = self.straight().definition(step.inputs[1])?;
            let between = self.position_of(arithmetic.address)?..self.position_of(step.address)?;
            if self.instructions.get(between)?.iter().any(|it| it.flow != Flow::Next) {
                return None;
            }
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
        self.straight().steps().filter_map(change).collect()
    }
}
