//! What a trace needs from the kernel. Tests stand in for it, and so need no root.

use std::sync::Arc;

use anyhow::Result;

use super::{Found, Instructions, Loader};
use crate::{
    bpf::{self, Delivery, Ring},
    launch::Held,
    probe::Plan,
    process::{Ids, Image, MappedFile, Process},
};

/// Puts probes into processes. It is called on threads that may block.
pub trait Prober: Send + Sync {
    /// Returns `None` if the process is still starting, and it is not yet safe to probe it.
    fn attach(&self, order: &Order) -> Result<Option<Box<dyn Probes>>>;

    /// Whether the process still has a breakpoint on each of `instructions`.
    fn is_probed(&self, instructions: &Instructions, ids: Ids, mapped: &MappedFile)
    -> Result<bool>;

    /// Whether probes go on firing once a process's first thread has exited.
    fn outlives_first_thread(&self) -> bool;
}

/// One plan, for one process.
pub struct Order<'a> {
    /// The number that its hits will carry.
    pub attachment: u32,
    pub process: &'a Arc<Process>,
    pub ids: Ids,
    /// What the process ran when the look began.
    pub image: Option<Image>,
    pub found: &'a Found,
    pub plan: &'a Plan,
    pub loader: Option<&'a Loader>,
    /// The stop at which a command's process is held, just after loading code.
    pub held: Option<&'a Held>,
}

/// The probes of one attachment. Dropping them blocks until the kernel has removed them.
pub trait Probes: Send {
    /// False once they can never fire again. This does not block.
    fn are_live(&self) -> bool;
}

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

impl Probes for bpf::SiteLinks {
    fn are_live(&self) -> bool {
        !self.are_orphaned()
    }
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
