//! The signatures of the kernel program's global functions, which the verifier must be told.
//!
//! The compiler could describe them in BTF, but it would add the path and the text of each line of
//! source. The object would be three times as large, and would differ between machines.

use crate::{
    hits::{Capture, RawHit, Sample},
    threads::{NamedThread, Roster},
};

/// The sizes of two structures that are private to the program.
pub const REGISTERS_BYTES: usize = 168;
pub const CURSOR_BYTES: usize = 40;

#[derive(Clone, Copy)]
pub enum Argument {
    Number,
    /// To this many bytes.
    Pointer(usize),
}

use Argument::{Number, Pointer};

const fn to<T>() -> Argument {
    Pointer(size_of::<T>())
}

pub const GLOBAL_FUNCTIONS: [(&str, &[Argument]); 8] = [
    ("evaluate", &[Pointer(REGISTERS_BYTES), to::<[u64; 2]>(), to::<Capture>(), to::<u64>()]),
    ("log_loss", &[Number]),
    ("take_sample", &[to::<RawHit>()]),
    ("add_thread", &[to::<Roster>(), Number, Number, Number, to::<Sample>()]),
    ("enrol_new_threads", &[to::<Roster>(), Number]),
    ("enrol_and_go_back", &[to::<Roster>(), Pointer(CURSOR_BYTES)]),
    ("enrol_and_go_on", &[to::<Roster>(), Pointer(CURSOR_BYTES)]),
    ("describe_thread", &[Number, Number, to::<NamedThread>()]),
];
