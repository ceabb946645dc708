//! What attaching needs from the kernel. Tests stand in for it, and so need no root.

use std::sync::Arc;

use anyhow::Result;

use super::{
    catalog::{Found, Loader},
    proof::Instructions,
};
use crate::{
    launch::Held,
    probe::Plan,
    process::{Ending, Ids, Image, MappedFile, Process},
};

/// Puts probes into processes. It is called on threads that may block.
pub trait Prober: Send + Sync {
    /// Returns `None` if the process is still starting, and it is not yet safe to probe it.
    fn attach(&self, request: &AttachRequest) -> Result<Option<Box<dyn Probes>>>;

    /// Whether the process still has a breakpoint on each of `instructions`.
    fn is_probed(&self, instructions: &Instructions, ids: Ids, mapped: &MappedFile)
    -> Result<bool>;

    /// Whether probes go on firing once a process's first thread has exited.
    fn outlives_first_thread(&self) -> bool;
}

/// One plan, for one process.
pub struct AttachRequest<'a> {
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

    /// How their process ended, if it has.
    fn ending(&self) -> Option<Ending>;
}
