//! The operands of an instruction, which are called its fields here.

use yaxpeax_arm::armv8::a64::{Operand as Field, SIMDSizeCode, ShiftStyle, SizeCode};

use crate::code::arch::instruction::{Operator, Part, Slot};

/// As a register's number, this is the stack pointer in some fields, and zero in the others.
pub const SPECIAL: u16 = 31;

pub fn number(field: Field) -> Option<i64> {
    match field {
        Field::Immediate(number) => Some(number.into()),
        Field::Imm16(number) => Some(number.into()),
        Field::Imm64(number) => Some(number as i64),
        Field::ImmShift(number, shift) => Some(i64::from(number) << shift),
        _ => None,
    }
}

pub fn base(number: u16) -> Part {
    Slot(number as u8).part(8)
}

/// `None` for all but a general register, and for the one that is always zero.
pub fn part(field: Field) -> Option<Part> {
    match field {
        Field::Register(_, number @ ..SPECIAL) | Field::RegisterOrSP(_, number) => {
            Some(Slot(number as u8).part(register_bytes(field)?))
        }
        _ => None,
    }
}

/// The part of a register that `field` takes, and how and how far it shifts that.
pub fn shifted(field: Field) -> Option<(Part, Option<Operator>, u8)> {
    use ShiftStyle::*;
    let Field::RegShift(style, bits, size, number) = field else { return None };
    let whole = part(Field::Register(size, number))?;
    let bytes = match style {
        UXTB | SXTB => 1,
        UXTH | SXTH => 2,
        UXTW | SXTW => 4,
        _ => whole.bytes,
    };
    let operator = match style {
        ASR | ROR => None,
        LSR => Some(Operator::ShiftRight),
        _ => Some(Operator::ShiftLeft),
    };
    Some((Part { bytes, signed: matches!(style, SXTB | SXTH | SXTW), ..whole }, operator, bits))
}

pub fn register_bytes(field: Field) -> Option<u8> {
    match field {
        Field::Register(size, _) | Field::RegisterOrSP(size, _) => {
            Some(if size == SizeCode::X { 8 } else { 4 })
        }
        Field::SIMDRegister(size, _) => Some(match size {
            SIMDSizeCode::B => 1,
            SIMDSizeCode::H => 2,
            SIMDSizeCode::S => 4,
            SIMDSizeCode::D => 8,
            SIMDSizeCode::Q => 16,
        }),
        _ => None,
    }
}

/// The one whole word that `field` names, in a general register or in a vector.
pub fn word_of(field: Field) -> Option<Slot> {
    match field {
        Field::SIMDRegisterElementsLane(_, n, SIMDSizeCode::D, lane) => {
            Slot::vector(n.into()).get(usize::from(lane)).copied()
        }
        _ => slots(field).first().copied().filter(|_| register_bytes(field) == Some(8)),
    }
}

/// All the registers that `field` names.
pub fn slots(field: Field) -> Vec<Slot> {
    let vectors = |first: u16, count: u8| {
        (0..count).flat_map(|n| Slot::vector(usize::from(first) + usize::from(n))).collect()
    };
    match field {
        Field::RegisterPair(_, n) => (n..(n + 2).min(SPECIAL)).map(|n| Slot(n as u8)).collect(),
        Field::SIMDRegister(_, n)
        | Field::SIMDRegisterElements(_, n, _)
        | Field::SIMDRegisterElementsLane(_, n, ..) => vectors(n, 1),
        Field::SIMDRegisterGroup(_, n, _, count) | Field::SIMDRegisterGroupLane(n, _, count, _) => {
            vectors(n, count)
        }
        _ => Vec::from_iter(part(field).map(|it| it.slot)),
    }
}
