//! Where hits come from. Tests stand in for the kernel, and so need no root.

use crate::bpf::{Delivery, Ring};

/// The hits of all probes, oldest first.
pub trait Hits {
    /// Hands the oldest hit to `take`, unless there is none or it is still being written.
    fn next(&mut self, take: &mut dyn FnMut(&Delivery));

    fn is_empty(&self) -> bool;

    /// How many hits have been lost since the start.
    fn lost(&self) -> u64;

    /// What [`Delivery::losses`] is now for a hit of `attachment`.
    fn losses_of(&self, attachment: u32) -> u32;
}

impl Hits for Ring {
    fn next(&mut self, take: &mut dyn FnMut(&Delivery)) {
        Ring::next(self, take);
    }

    fn is_empty(&self) -> bool {
        Ring::is_empty(self)
    }

    fn lost(&self) -> u64 {
        Ring::lost(self)
    }

    fn losses_of(&self, attachment: u32) -> u32 {
        Ring::losses_of(self, attachment)
    }
}
