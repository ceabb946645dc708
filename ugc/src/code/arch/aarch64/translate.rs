//! Tells what arm64's instructions do.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode::*, Operand as Field, SizeCode};

use super::{
    fields::{SPECIAL, base, number, part, register_bytes, shifted, slots, word_of},
    search::PAGE_BYTES,
    word::target,
};
use crate::code::arch::instruction::{
    Effect, Flow, Operand, Operator, Part, Place, Relation, Slot,
};

/// Adds the effects of the instruction `it`, which lies at `at`.
pub fn known(it: Instruction, at: u64, effects: &mut Vec<Effect>) -> Flow {
    Translator { it, at, effects }.translate()
}

/// The same for an instruction that the decoder does not know, such as one of a newer extension.
/// Most of those have their destination register in the lowest five bits.
pub fn unknown(word: u32, effects: &mut Vec<Effect>) -> Flow {
    effects.extend(
        part(Field::Register(SizeCode::X, word as u16 & 0x1f)).map(|it| Effect::overwrite(it.slot)),
    );
    effects.push(Effect::UNKNOWN_FLAGS);
    Flow::Next
}

struct Translator<'a> {
    it: Instruction,
    at: u64,
    effects: &'a mut Vec<Effect>,
}

impl Translator<'_> {
    fn translate(mut self) -> Flow {
        self.flow().unwrap_or_else(|| {
            let start = self.effects.len();
            if self.model().is_none() {
                self.effects.truncate(start);
                self.approximate();
            }
            self.write_back();
            Flow::Next
        })
    }

    /// `None` if control only goes on to the next instruction.
    fn flow(&mut self) -> Option<Flow> {
        let to = target(&self.it, self.at);
        let flow = match self.it.opcode {
            B => Flow::Jump(to?),
            BL => Flow::Call(to?),
            Bcc(condition) | BCcc(condition) => Flow::JumpIf(relation(condition), to?),
            CBZ | CBNZ | TBZ | TBNZ => Flow::JumpIf(None, to?),
            BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::IndirectJump,
            BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::IndirectCall,
            RET | RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR => {
                return Some(Flow::Return);
            }
            UDF | BRK | HLT => Flow::Stop,
            _ => return None,
        };
        self.effects.extend(part(self.it.operands[0]).map(Effect::read));
        Some(flow)
    }

    /// `None` if it is not one of the instructions that ugc follows.
    fn model(&mut self) -> Option<()> {
        let [first, second, third, fourth] = self.it.operands;
        let to = part(first);
        let effect = match self.it.opcode {
            HINT | PACIASP | PACIBSP | AUTIASP | AUTIBSP | DMB(_) | DSB(_) | ISB => return Some(()),
            PRFM | PRFUM => return Some(()),
            ADRP => {
                let page = target(&self.it, self.at & !(PAGE_BYTES - 1))?;
                Effect::Set(to?, Operand::Page(page))
            }
            ADR => Effect::Set(
                to?,
                match target(&self.it, self.at)? {
                    page if page.is_multiple_of(PAGE_BYTES) => Operand::Page(page),
                    address => Operand::Address(address),
                },
            ),
            MOVZ => Effect::Set(to?, Operand::Number(number(second)?)),
            MOVN => Effect::Set(to?, Operand::Number(!number(second)?)),
            MOVK => {
                let Field::ImmShift(_, shift) = second else { return None };
                let kept = [to?.into(), Operand::Number(!(0xffff << shift))];
                self.effects.push(Effect::Compute(to?, Operator::And, kept));
                Effect::Compute(to?, Operator::Or, [to?.into(), Operand::Number(number(second)?)])
            }
            ORR if matches!(second, Field::Register(_, SPECIAL)) => {
                Effect::Set(to?, self.source(third)?)
            }
            SUBS if to.is_none() => Effect::Compare([self.source(second)?, self.source(third)?]),
            ADD | SUB | AND | ORR | ADDS | SUBS | ANDS => {
                let operator = match self.it.opcode {
                    ADD | ADDS => Operator::Add,
                    SUB | SUBS => Operator::Subtract,
                    AND | ANDS => Operator::And,
                    _ => Operator::Or,
                };
                if matches!(self.it.opcode, ADDS | SUBS | ANDS) {
                    self.effects.push(Effect::UNKNOWN_FLAGS);
                }
                Effect::Compute(to?, operator, [self.source(second)?, self.source(third)?])
            }
            UBFM | SBFM => {
                return self.bit_field(to?, part(second)?, number(third)?, number(fourth)?);
            }
            CSEL => {
                let Field::ConditionCode(condition) = fourth else { return None };
                Effect::Choose(
                    to?,
                    relation(condition)?,
                    [self.source(second)?, self.source(third)?],
                )
            }
            FMOV | INS => {
                let (to, from) = (word_of(first)?, word_of(second)?);
                Effect::Set(to.part(8), from.part(8).into())
            }
            LDADD(_) => {
                self.effects.extend(to.map(Effect::read));
                self.effects.push(Effect::AtomicAdd(self.place(register_bytes(first)?)?));
                self.effects.extend(part(second).map(|old| Effect::overwrite(old.slot)));
                return Some(());
            }
            _ => return self.transfer(),
        };
        self.effects.push(effect);
        Some(())
    }

    /// Shifts, extensions and extractions are all one instruction. It rotates right by `rotation`,
    /// and keeps the source's bits up to `top`.
    fn bit_field(&mut self, to: Part, from: Part, rotation: i64, top: i64) -> Option<()> {
        let (bits, signed) = (8 * i64::from(to.bytes), self.it.opcode == SBFM);
        let compute =
            |how, left: Part, n| Effect::Compute(to, how, [left.into(), Operand::Number(n)]);
        let low = |count: i64| (u64::MAX >> (64 - count)) as i64;
        let whole_bytes = Part { bytes: (top as u8 + 1) / 8, signed, ..from };
        let is_extension = matches!(top, 7 | 15 | 31);
        match rotation {
            0 if is_extension => self.effects.push(Effect::Set(to, whole_bytes.into())),
            _ if is_extension && top < rotation => {
                self.effects.push(compute(Operator::ShiftLeft, whole_bytes, bits - rotation));
            }
            _ if signed => return None,
            _ if top < rotation => self.effects.extend([
                compute(Operator::And, from, low(top + 1)),
                compute(Operator::ShiftLeft, to, bits - rotation),
            ]),
            _ => self.effects.extend([
                compute(Operator::ShiftRight, from, rotation),
                compute(Operator::And, to, low(top - rotation + 1)),
            ]),
        }
        Some(())
    }

    /// A plain load or store, of one register or of two.
    fn transfer(&mut self) -> Option<()> {
        let [first, second, ..] = self.it.operands;
        let whole = register_bytes(first)?;
        let (is_load, bytes, signed) = match self.it.opcode {
            LDR | LDUR | LDAR | LDAPR | LDAPUR | LDP | LDNP => (true, whole, false),
            LDRB | LDURB | LDARB | LDAPRB => (true, 1, false),
            LDRH | LDURH | LDARH | LDAPRH => (true, 2, false),
            LDRSB | LDURSB => (true, 1, true),
            LDRSH | LDURSH => (true, 2, true),
            LDRSW | LDURSW | LDPSW => (true, 4, true),
            STR | STUR | STLR | STP | STNP => (false, whole, false),
            STRB | STURB | STLRB => (false, 1, false),
            STRH | STURH | STLRH => (false, 2, false),
            _ => return None,
        };
        let (mut place, start) = (self.place(bytes.min(8))?, self.effects.len());
        let base = place.base;
        let registers = [first, second].into_iter().filter(|it| register_bytes(*it).is_some());
        for register in registers {
            let parts = match slots(register)[..] {
                [low, high] if bytes == 16 => vec![Some(low.part(8)), Some(high.part(8))],
                [low, ..] => vec![Some(Part { slot: low, bytes: whole, signed })],
                [] => vec![None],
            };
            for part in parts {
                self.effects.push(match part {
                    _ if !is_load => {
                        Effect::Store(place, part.map_or(Operand::Number(0), Operand::from))
                    }
                    to => Effect::Load(to.unwrap_or(Slot::SCRATCH.part(8)), place),
                });
                place = place.next();
            }
        }
        // The first of two loads may overwrite the base of the second.
        let is_base = |to: Part| Operand::from(to.slot.part(8)) == base;
        if self.effects[start].destination().is_some_and(is_base) {
            self.effects[start..].reverse();
        }
        Some(())
    }

    /// For an instruction that ugc does not follow: names the registers and the memory that it may
    /// read or write, without saying what it computes.
    fn approximate(&mut self) {
        let (fields, place) = (self.it.operands, self.place(0));
        let written = match self.it.opcode {
            CCMP | CCMN | FCMP | FCMPE | FCCMP | FCCMPE | MSR => &fields[..0],
            // An atomic or exclusive access may write any of its registers.
            _ if place.is_some() => &fields[..],
            _ => &fields[..1],
        };
        let read = if written.len() == 1 { &fields[1..] } else { &fields[..] };
        let read = read.iter().filter_map(|&field| part(field).or(shifted(field).map(|it| it.0)));
        self.effects.extend(read.map(Effect::read));
        self.effects.extend(place.map(|place| Effect::Store(place, Operand::Unknown)));
        self.effects.extend(written.iter().flat_map(|&field| slots(field)).map(Effect::overwrite));
        self.effects.push(Effect::UNKNOWN_FLAGS);
    }

    /// An access may also move its base, before or after.
    fn write_back(&mut self) {
        self.effects.extend(self.it.operands.iter().find_map(|field| match *field {
            Field::RegPreIndex(n, distance, true) | Field::RegPostIndex(n, distance) => {
                Some(Effect::Compute(
                    base(n),
                    Operator::Add,
                    [base(n).into(), Operand::Number(distance.into())],
                ))
            }
            Field::RegPostIndexReg(n, _) => Some(Effect::overwrite(base(n).slot)),
            _ => None,
        }));
    }

    /// `field` as an input. One that is shifted is computed first.
    fn source(&mut self, field: Field) -> Option<Operand> {
        if let Field::Register(_, SPECIAL) | Field::RegShift(_, _, _, SPECIAL) = field {
            return Some(Operand::Number(0));
        }
        let Some((register, operator, bits)) = shifted(field) else {
            return part(field).map(Operand::from).or(number(field).map(Operand::Number));
        };
        if bits == 0 {
            return Some(register.into());
        }
        let (scratch, bits) = (Slot::SCRATCH.part(8), Operand::Number(bits.into()));
        self.effects.push(Effect::Compute(scratch, operator?, [register.into(), bits]));
        Some(scratch.into())
    }

    fn place(&self, bytes: u8) -> Option<Place> {
        self.it.operands.iter().find_map(|field| match *field {
            Field::RegPreIndex(n, offset, _) => Some(Place::at(base(n), offset.into(), bytes)),
            Field::RegPostIndex(n, _) | Field::RegPostIndexReg(n, _) => {
                Some(Place::at(base(n), 0, bytes))
            }
            Field::RegRegOffset(n, index, size, style, bits) => {
                let (index, ..) = shifted(Field::RegShift(style, bits, size, index))?;
                Some(Place { index: Some((index, bits)), ..Place::at(base(n), 0, bytes) })
            }
            Field::PCOffset(_) => {
                Some(Place::at(Operand::Address(target(&self.it, self.at)?), 0, bytes))
            }
            _ => None,
        })
    }
}

fn relation(condition: u8) -> Option<Relation> {
    Some(match condition {
        0 => Relation::Equal,
        1 => Relation::NotEqual,
        2 => Relation::AtLeast,
        3 => Relation::Below,
        8 => Relation::Above,
        9 => Relation::AtMost,
        _ => return None,
    })
}
