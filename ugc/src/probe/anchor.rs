//! Ties a pause to its thread's stack.
//!
//! Where a pause runs the program's own code, such as a finalizer, its end may never come: that
//! code may `longjmp`, throw, switch stacks or call `exec`. No probe fires then, but the stack
//! shows it. A call that is still in progress has its return address where it had it at the begin.

use super::{Field, Hit, Probe, Word};
use crate::{
    binary::Binary,
    code::locate,
    probe::{Base, Value},
};

const RETURN_SLOT: Field<Word> = Field::new("return_slot");
const RETURN_ADDRESS: Field<Word> = Field::new("return_address");

/// The stack at the begin of a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub stack_pointer: u64,
    /// The call that lasts at least as long as the pause, if there is one.
    pub frame: Option<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Where on the stack the return address is.
    pub return_slot: u64,
    pub return_address: u64,
}

impl Frame {
    /// Whether `word`, read from the return slot, is still the return address. Only the lower half
    /// is compared: on arm64 the upper may have been signed since, and in a 32-bit program it is an
    /// argument.
    pub fn is_intact(&self, word: u64) -> bool {
        word as u32 == self.return_address as u32
    }
}

impl Anchor {
    /// The anchor at the hit `begin`. It has a frame only if the hit's probe is
    /// [`Probe::anchored`].
    pub fn at(begin: &Hit) -> Self {
        let frame = begin.get(RETURN_SLOT).zip(begin.get(RETURN_ADDRESS));
        Self {
            stack_pointer: begin.stack_pointer,
            frame: frame.map(|(return_slot, return_address)| Frame { return_slot, return_address }),
        }
    }
}

impl<R> Probe<R> {
    /// Has the probe read an [`Anchor`]. It must be at the entry of a function whose call holds the
    /// whole pause.
    pub fn anchored(self) -> Self {
        Self { is_anchored_at_entry: true, ..self }
    }

    /// As [`Self::anchored`], for the instruction `begin` inside a function. There is no anchor
    /// unless that also holds one of `ends`, because the call may then return before the pause
    /// ends.
    pub fn anchored_inside(self, binary: &Binary, begin: u64, ends: &[u64]) -> Self {
        let slot = slot_from_inside(binary, begin, ends);
        self.read(RETURN_ADDRESS, slot.clone().map(|slot| slot.load(0))).read(RETURN_SLOT, slot)
    }

    /// Adds the reads for [`Self::anchored`], which depend on the function at `entry`.
    pub(super) fn anchored_at(self, binary: &Binary, entry: u64) -> Self {
        let slot = if self.is_anchored_at_entry { slot_from_entry(binary, entry) } else { None };
        let return_address = slot.as_ref().map(|_| Value::of(Base::ReturnAddress));
        self.read(RETURN_ADDRESS, return_address).read(RETURN_SLOT, slot)
    }
}

/// The return slot, as seen from `entry`. On a CPU with a link register, the unwind table tells
/// where the function is going to save that.
fn slot_from_entry(binary: &Binary, entry: u64) -> Option<Value> {
    let abi = locate::abi(binary);
    if abi.link.is_none() {
        return Some(abi.stack_pointer.into());
    }
    let frames = binary.unwind()?.frames_around(entry)?;
    let mut slots = Vec::from_iter(frames.iter().filter_map(|frame| frame.return_slot));
    slots.dedup();
    let [displacement] = slots[..] else { return None };
    Some(Value { displacement, ..abi.stack_pointer.into() })
}

/// The return slot, as seen from the instruction `begin`, by the unwind table.
fn slot_from_inside(binary: &Binary, begin: u64, ends: &[u64]) -> Option<Value> {
    let function = binary.function_around(begin)?;
    ends.iter().find(|end| function.contains(end))?;
    let frame = binary.unwind()?.frame(begin)?;
    let (register, top) = frame.top;
    let register = locate::abi(binary).dwarf_register(register)?;
    Some(Value { displacement: top.wrapping_add(frame.return_slot?), ..register.into() })
}
