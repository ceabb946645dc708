//! What an instruction does, in terms that all CPUs share.
//!
//! Only the instructions that ugc looks for are modelled exactly. Any other still names each
//! register that it reads or writes and the memory that it touches, with [`Operand::Unknown`] for
//! what it computes.

use std::ops::Range;

use crate::code::value::Register;

/// A sequence of instructions.
#[derive(Default)]
pub struct Listing {
    pub(super) instructions: Vec<Instruction>,
    pub(super) effects: Vec<Effect>,
}

impl Listing {
    /// Ends the instruction whose effects have just been added.
    pub(super) fn finish(&mut self, bytes: Range<u64>, flow: Flow) {
        let effects = self.instructions.last().map_or(0, |it| it.effects.end)..self.effects.len();
        self.instructions.push(Instruction { address: bytes.start, end: bytes.end, effects, flow });
    }

    /// The length of the first instruction, in bytes.
    pub fn first_length(&self) -> Option<usize> {
        self.instructions.first().map(|first| (first.end - first.address) as usize)
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub address: u64,
    /// The address that follows it.
    pub end: u64,
    /// The positions of its effects in its listing. They all happen before its `flow`.
    pub effects: Range<usize>,
    pub flow: Flow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call(u64),
    Jump(u64),
    JumpIf(Option<Relation>, u64),
    /// The last effect of an indirect call or jump puts the target in [`Slot::SCRATCH`].
    IndirectCall,
    IndirectJump,
    Return,
    /// A trap, or data among the code.
    Stop,
}

impl Flow {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::IndirectCall)
    }
}

/// A condition on the last two numbers that were compared, taken as unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Set(Part, Operand),
    Compute(Part, Operator, [Operand; 2]),
    /// The first operand if the relation holds, and else the second.
    Choose(Part, Relation, [Operand; 2]),
    /// The address of the place.
    Point(Part, Place),
    /// The part's `signed` says how the number is widened.
    Load(Part, Place),
    Store(Place, Operand),
    AtomicAdd(Place),
    Compare([Operand; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    And,
    Or,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Unknown,
    Number(i64),
    /// An address in the file.
    Address(u64),
    /// The upper bits of an address in the file, to which another instruction adds the rest.
    Page(u64),
    Register(Part),
}

/// `bytes` at `base + (index << shift) + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub base: Operand,
    pub index: Option<(Part, u8)>,
    pub offset: i64,
    pub bytes: u8,
}

/// The low `bytes` of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub slot: Slot,
    pub bytes: u8,
    pub signed: bool,
}

/// A general register by its position in `struct pt_regs`, or a word of a vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub u8);

impl Slot {
    /// The general registers come first, and no CPU has more.
    pub const GENERAL: usize = 32;
    /// Holds what an instruction needs only between its own effects.
    pub const SCRATCH: Self = Self(Self::GENERAL as u8);
    const VECTORS: usize = 32;
    pub const COUNT: usize = Self::GENERAL + 1 + 2 * Self::VECTORS;

    /// The two words of vector register `n`. A compiler may move two fields at once through it.
    pub fn vector(n: usize) -> [Self; 2] {
        [1, 2].map(|word| Self((Self::GENERAL + 2 * (n % Self::VECTORS) + word) as u8))
    }

    pub fn is_vector(self) -> bool {
        self.0 > Self::SCRATCH.0
    }

    pub const fn part(self, bytes: u8) -> Part {
        Part { slot: self, bytes, signed: false }
    }
}

impl From<Register> for Slot {
    fn from(register: Register) -> Self {
        Self(register.position())
    }
}

impl From<Part> for Operand {
    fn from(part: Part) -> Self {
        Self::Register(part)
    }
}

impl Part {
    /// `number` cut to this part, and widened again.
    pub fn cut(self, number: u64) -> u64 {
        let unused = 64 - 8 * u32::from(self.bytes.clamp(1, 8));
        let high = number << unused;
        if self.signed { (high as i64 >> unused) as u64 } else { high >> unused }
    }

    /// What a load of `bytes` into this part makes of `number`.
    pub fn widen_from(self, bytes: u8, number: u64) -> u64 {
        Self { bytes, ..self }.cut(number)
    }
}

impl Place {
    pub fn at(base: impl Into<Operand>, offset: i64, bytes: u8) -> Self {
        Self { base: base.into(), index: None, offset, bytes }
    }

    /// The place of the same size that follows it.
    pub fn next(self) -> Self {
        Self { offset: self.offset.wrapping_add(self.bytes.into()), ..self }
    }
}

impl Operator {
    pub fn apply(self, left: u64, right: u64) -> u64 {
        match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::ShiftLeft => left.wrapping_shl(right as u32),
            Self::ShiftRight => left.wrapping_shr(right as u32),
        }
    }
}

impl Effect {
    pub const UNKNOWN_FLAGS: Self = Self::Compare([Operand::Unknown; 2]);

    /// An effect that only shows that `operand` is read.
    pub fn read(operand: impl Into<Operand>) -> Self {
        Self::Set(Slot::SCRATCH.part(8), operand.into())
    }

    /// An effect that writes an unknown value to `slot`.
    pub fn overwrite(slot: Slot) -> Self {
        Self::Set(slot.part(8), Operand::Unknown)
    }

    pub fn destination(&self) -> Option<Part> {
        match *self {
            Self::Set(to, _) | Self::Compute(to, ..) | Self::Choose(to, ..) => Some(to),
            Self::Point(to, _) | Self::Load(to, _) => Some(to),
            Self::Store(..) | Self::AtomicAdd(_) | Self::Compare(_) => None,
        }
    }

    pub fn place(&self) -> Option<Place> {
        match *self {
            Self::Point(_, place) | Self::Load(_, place) => Some(place),
            Self::Store(place, _) | Self::AtomicAdd(place) => Some(place),
            _ => None,
        }
    }

    /// What it reads. If it has a place, the first is the base of that.
    pub fn inputs(&self) -> [Operand; 2] {
        match *self {
            Self::Set(_, from) => [from, Operand::Unknown],
            Self::Compute(_, _, both) | Self::Choose(_, _, both) | Self::Compare(both) => both,
            Self::Store(place, value) => [place.base, value],
            Self::Point(_, place) | Self::Load(_, place) | Self::AtomicAdd(place) => {
                [place.base, Operand::Unknown]
            }
        }
    }
}
