//! What CPython's probes mean, and what they read. The plan and the pairing share these.

use crate::probe::{Count, Field, Flag, Word};

pub const OLDEST_GENERATION: u64 = 2;

/// The generation that the caller asks for.
pub const GENERATION: Field<Word> = Field::new("generation");
pub const COLLECTED: Field<Count> = Field::new("collected");
/// A `_PyGC_Reason`.
pub const REASON: Field<Word> = Field::new("reason");
/// The interpreter's `collecting` flag, which is set while any thread collects.
pub const IS_COLLECTING: Field<Flag> = Field::new("is_collecting");
pub const IS_FINALIZING: Field<Flag> = Field::new("is_finalizing");
/// For each generation, a number that changes whenever it is collected.
pub const COUNTS: [Field<Word>; 3] =
    [Field::new("count_0"), Field::new("count_1"), Field::new("count_2")];

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// The two USDT probes.
    Start,
    Done,
    /// The entry and the exits of the collector, before 3.13.
    Enter,
    Return,
    /// The same from 3.13, where only [`COUNTS`] tells whether a call collected.
    EnterCounted,
    ReturnCounted,
    /// The entry and the exits of a function by which the program asks for a collection.
    Asked,
    Answered,
}
