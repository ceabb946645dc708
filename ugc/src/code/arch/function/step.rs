//! The symbolic values that the data-flow analysis computes with.

use crate::code::arch::instruction::{Effect, Slot};

/// What a register holds: `origin + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    pub origin: Origin,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Unknown,
    Zero,
    /// The address at which the file is loaded.
    File,
    /// The result of an `adrp`: a page of the file, without the low bits of the address.
    Page,
    /// Different pages on different paths.
    Pages,
    /// What this register held at the function's entry.
    Entry(Slot),
    /// The result of the effect at this position.
    Made(u32),
}

impl Held {
    pub const fn of(origin: Origin, offset: i64) -> Self {
        Self { origin, offset }
    }

    pub fn number(self) -> Option<i64> {
        (self.origin == Origin::Zero).then_some(self.offset)
    }

    pub fn address(self) -> Option<u64> {
        (self.origin == Origin::File).then_some(self.offset as u64)
    }

    pub fn plus(self, offset: i64) -> Self {
        let origin = if self.origin == Origin::Page { Origin::File } else { self.origin };
        Self::of(origin, self.offset.wrapping_add(offset))
    }

    /// This address as a structure and an offset in it. A global is a structure of its own.
    pub fn split(self) -> (Self, i32) {
        match self.origin {
            Origin::File => (self, 0),
            origin => (Self::of(origin, 0), self.offset as i32),
        }
    }

    /// The value of a register where two paths meet. An `adrp` page wins over any other value: the
    /// instruction that adds the low bits always needs the page, so a path that brings something
    /// else is never taken, such as one from a call that does not return.
    pub fn meet(self, other: Self) -> Self {
        match (self.origin, other.origin) {
            _ if self == other => self,
            (Origin::Pages, _) | (_, Origin::Pages) | (Origin::Page, Origin::Page) => {
                Self::of(Origin::Pages, 0)
            }
            (Origin::Page, _) => self,
            (_, Origin::Page) => other,
            _ => Self::default(),
        }
    }
}

/// One effect, with the values that it meets.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The address of its instruction.
    pub address: u64,
    pub effect: Effect,
    /// See [`Effect::inputs`].
    pub inputs: [Held; 2],
    pub result: Held,
}

impl Step {
    /// The address that it accesses in memory, leaving out any index register.
    pub fn location(&self) -> Option<Held> {
        Some(self.inputs[0].plus(self.effect.place()?.offset))
    }

    /// The variable that it accesses.
    pub fn global(&self) -> Option<u64> {
        self.effect.place().filter(|place| place.index.is_none())?;
        self.location()?.address()
    }
}

/// The two inputs of an effect, and its result.
#[derive(Clone, Copy, Default)]
pub struct Values {
    pub inputs: [Held; 2],
    pub result: Held,
}
