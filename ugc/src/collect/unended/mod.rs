//! Follows the pauses of one process that have begun and not ended.
//!
//! A pairing knows only that no end has come. But the thread may have died, or left the pause
//! without firing a probe, as by `longjmp`. So each time that the ring buffer is drained, a
//! [`check`] looks at the thread, and [`states`] keeps the results. A pause whose end is never seen
//! is reported as a *partial stall*, which lasts until the last check that found the thread in it.

mod at_attach;
mod check;
mod pauses;
mod states;

pub use self::{at_attach::ThreadsAtAttach, pauses::UnendedPauses};
