//! What CRuby's probes mean, and what they read. The plan and the pairing share these.

use crate::probe::{Field, Word};

/// The number of cycles so far.
pub const CYCLE: Field<Word> = Field::new("cycle");
/// The first byte of the collector's flags.
pub const FLAGS: Field<Word> = Field::new("flags");
/// The bits of [`FLAGS`] that hold the stage that the cycle is in. They are 0 between cycles.
pub const STAGE_BITS: u64 = 3;
/// `latest_gc_info`: bits for what triggered the cycle, and for why it is a major one.
pub const LATEST_INFO: Field<Word> = Field::new("latest_info");
/// The second byte of the collector's flags, which has `during_minor_gc`.
pub const MORE_FLAGS: Field<Word> = Field::new("more_flags");
/// What has counted against the malloc limit since the last cycle began.
pub const MALLOC_INCREASE: Field<Word> = Field::new("malloc_increase");
pub const MARKED_SLOTS: Field<Word> = Field::new("marked_slots");

/// The bits of [`LATEST_INFO`], `GPR_FLAG_*` in `gc.c`, with Ruby's words for them.
pub const MAJOR_BY: [(u64, &str); 5] =
    [(1, "nofree"), (2, "oldgen"), (4, "shady"), (8, "force"), (0x20, "oldmalloc")];
pub const TRIGGERED_BY: [(u64, &str); 5] =
    [(0x100, "newobj"), (0x200, "malloc"), (0x400, "method"), (0x800, "capi"), (0x1000, "stress")];
/// The triggers by which a program asks for a cycle.
pub const ASKED_FOR: &[&str] = &["method", "capi"];
/// A bit of [`MORE_FLAGS`].
pub const DURING_MINOR_GC: u8 = 0x04;

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Begin(Stage),
    End(Stage),
    /// A pause begins, which is a step of marking if the cycle is in that stage.
    Resume,
    /// The entry of a function, or of a part of one, that pauses the program if there is work to
    /// do.
    Enter,
    /// Inside such a function, marking is over and sweeping starts.
    Sweep,
    Return,
    /// A modular collector asks Ruby to mark the roots. This probe only takes the cycle's stack.
    Roots,
    /// Ruby is out of memory, and raises an error. That leaves any pause by a `longjmp`.
    OutOfMemory,
}

impl Role {
    /// These probes take a stack, which all the cycle's pauses then share.
    pub fn may_start_cycle(self) -> bool {
        matches!(self, Self::Begin(Stage::Mark) | Self::Enter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Mark,
    Sweep,
}
