//! A process that stands still, as the session sees it.

use std::{
    num::NonZeroUsize,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use nix::sys::mman::{self, MapFlags, ProtFlags};

use super::{
    mailbox::Mailbox,
    protocol::{Cause, Request, StopId, Verdict},
};

/// With more stops than this at once, the oldest seem to have ended.
const SLOTS: usize = 4096;

/// A stopped process that waits for the session. Dropping this resumes it, with
/// [`Verdict::Unknown`].
pub struct Stop {
    pub pid: u32,
    pub cause: Cause,
    held: Held,
    verdict: Verdict,
    mailbox: Mailbox<Request>,
}

impl Stop {
    pub(super) fn new(pid: u32, cause: Cause, held: Held, mailbox: Mailbox<Request>) -> Self {
        Self { pid, cause, held, verdict: Verdict::Unknown, mailbox }
    }

    /// A handle that tells, from any thread, whether this stop still lasts.
    pub fn held(&self) -> Held {
        self.held.clone()
    }

    /// Resumes the process, by dropping `self` with the verdict set.
    pub fn resume(mut self, verdict: Verdict) {
        self.verdict = verdict;
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        self.held.end();
        self.mailbox.send(Request::Resume(self.held.id, self.verdict));
    }
}

/// The stops that still last, in memory that ugc shares with the holder. A message that one has
/// ended could arrive after the process has run on.
#[derive(Clone, Copy)]
pub(super) struct StopTable(&'static [AtomicU64; SLOTS]);

impl StopTable {
    pub fn new() -> nix::Result<Self> {
        let length = NonZeroUsize::new(size_of::<[AtomicU64; SLOTS]>()).expect("there are slots");
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the mapping is zeroed, aligned and never removed.
        unsafe {
            Ok(Self(
                mman::mmap_anonymous(None, length, access, MapFlags::MAP_SHARED)?.cast().as_ref(),
            ))
        }
    }

    pub fn get(&self, id: StopId) -> Held {
        Held { id, slot: &self.0[id as usize % SLOTS] }
    }

    pub fn begin(&self, id: StopId) -> Held {
        let held = self.get(id);
        held.slot.store(id, SeqCst);
        held
    }

    pub fn end_all(&self) {
        self.0.iter().for_each(|slot| slot.store(0, SeqCst));
    }
}

/// Tells whether one stop still lasts.
#[derive(Clone, Debug)]
pub struct Held {
    pub(super) id: StopId,
    slot: &'static AtomicU64,
}

impl Held {
    /// Must be called before the process is resumed.
    pub(super) fn end(&self) {
        let _ = self.slot.compare_exchange(self.id, 0, SeqCst, SeqCst);
    }

    /// If true, the process has stood still ever since the stop, and so during all that the caller
    /// did before asking. After [`Cause::Load`], that holds only for the thread that stopped.
    pub fn is_still_stopped(&self) -> bool {
        self.slot.load(SeqCst) == self.id
    }
}
