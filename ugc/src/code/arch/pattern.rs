//! What a search of a file's code can look for.

use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// Such a use of an address in this range.
    Use(Use, &'a Range<u64>),
    /// A call of this function, or a tail call, but no jump of a kind that leads within a function.
    Call(u64),
    /// An instruction that raises this flag.
    Raise(FlagBit),
}

/// What an instruction does with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It calls the address, or jumps to it.
    Branch,
    /// It takes the address, as of a string that it passes on.
    Pointer,
    /// It takes the address as an immediate, which position-independent code cannot do.
    Constant,
    /// It loads the variable at the address.
    Load,
}

/// The bit `mask`, in the byte at `offset` of some structure.
#[derive(Clone, Copy)]
pub struct FlagBit {
    pub offset: i8,
    pub mask: u8,
}

impl FlagBit {
    /// A compiler may change it by way of the byte, or of the two bytes, that hold it.
    pub(super) const MAX_ACCESS_BYTES: u8 = 2;
}
