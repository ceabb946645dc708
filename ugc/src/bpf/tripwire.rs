//! A uprobe that stops its process with `SIGSTOP`, and tells ugc so. Whoever sets one must resume
//! the process.

use std::{
    fs::File,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use aya::maps::{HashMap, Map, MapData};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ugc_common::{TRIPS_BYTES, Trigger};

use super::{
    attach::{LinkKind, Links},
    ring_buffer::RingBuffer,
    support::explain,
    sys::{Plain, Uprobe},
};
use crate::{probe::Tripwire, sys::threads::lock};

type Triggers = Arc<Mutex<HashMap<MapData, u32, Plain<Trigger>>>>;

pub struct Tripwires {
    program: OwnedFd,
    link_kind: LinkKind,
    triggers: Triggers,
}

pub struct ArmedTripwire {
    id: u32,
    links: Option<Links>,
    triggers: Triggers,
}

/// Tells which tripwires have fired.
pub struct Trips(RingBuffer);

impl Tripwires {
    pub(super) fn new(program: OwnedFd, link_kind: LinkKind, triggers: MapData) -> Result<Self> {
        let triggers = Arc::new(Mutex::new(Map::HashMap(triggers).try_into()?));
        Ok(Self { program, link_kind, triggers })
    }

    pub fn set(&self, id: u32, pid: u32, file: &File, wire: &Tripwire) -> Result<ArmedTripwire> {
        lock(&self.triggers).insert(id, Plain(wire.trigger), 0).context("cannot set a tripwire")?;
        let mut tripwire = ArmedTripwire { id, links: None, triggers: self.triggers.clone() };
        let probe = Uprobe { offset: wire.offset, semaphore: 0, cookie: id.into() };
        let links =
            self.link_kind.attach(pid, file, &[(self.program.as_fd(), &[("its start", probe)])]);
        tripwire.links = Some(links.map_err(explain)?);
        Ok(tripwire)
    }
}

impl ArmedTripwire {
    pub fn has_fired(&self) -> bool {
        let trigger = lock(&self.triggers).get(&self.id, 0);
        trigger.is_ok_and(|Plain(trigger)| trigger.has_fired != 0)
    }

    pub fn is_orphaned(&self) -> bool {
        self.links.as_ref().is_none_or(Links::are_orphaned)
    }

    /// Blocks until the probe is gone, and no thread runs its program. From then on
    /// [`Self::has_fired`] is final, and the signal has been sent if it says so.
    pub fn take_out(&mut self) {
        self.links = None;
    }
}

impl Drop for ArmedTripwire {
    fn drop(&mut self) {
        let _ = lock(&self.triggers).remove(&self.id);
    }
}

impl Trips {
    pub(super) fn new(ring: MapData) -> Result<Self> {
        Ok(Self(RingBuffer::new(ring, TRIPS_BYTES, size_of::<u32>())?))
    }

    /// Waits for a tripwire to fire, and returns its id.
    pub fn wait(&mut self) -> u32 {
        loop {
            if let Some(id) = self.0.next(bytemuck::pod_read_unaligned) {
                return id;
            }
            let _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
        }
    }
}
