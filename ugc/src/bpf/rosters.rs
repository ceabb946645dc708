//! The kernel program's table of rosters, and the listing of threads that they are chosen from.

use std::{
    fs::File,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::Mutex,
};

use anyhow::{Result, bail};
use aya::maps::{Array, HashMap, Map, MapData};
use bytemuck::Zeroable;
use ugc_common::{LISTING_THREADS, Listing, NamedThread, Roster};

use super::sys::{self, Plain};
use crate::sys::threads::lock;

/// The kernel has no more thread ids than this.
const MAX_THREADS: usize = 1 << 22;

pub struct RosterTable {
    lister: OwnedFd,
    listing: Mutex<Array<MapData, Plain<Listing>>>,
    rosters: Mutex<HashMap<MapData, u32, Plain<Roster>>>,
}

impl RosterTable {
    pub(super) fn new(lister: OwnedFd, listing: MapData, rosters: MapData) -> Result<Self> {
        Ok(Self {
            lister,
            listing: Mutex::new(Map::Array(listing).try_into()?),
            rosters: Mutex::new(Map::HashMap(rosters).try_into()?),
        })
    }

    /// The threads of the process that `proc_file` belongs to, oldest first.
    pub fn list_threads(&self, proc_file: &File) -> Result<Vec<NamedThread>> {
        let mut threads: Vec<NamedThread> = Vec::new();
        while threads.len() < MAX_THREADS {
            let listing = self.run_lister(Listing {
                descriptor: proc_file.as_raw_fd() as u64,
                after: threads.last().map_or(0, |last| last.thread.task),
                ..Listing::zeroed()
            })?;
            threads.extend(&listing.threads[..listing.count as usize]);
            if listing.is_finished != 0 {
                return Ok(threads);
            }
            if (listing.count as usize) < LISTING_THREADS {
                break;
            }
        }
        bail!("a thread exited while they were listed")
    }

    fn run_lister(&self, request: Listing) -> Result<Listing> {
        let mut listing = lock(&self.listing);
        listing.set(0, Plain(request), 0)?;
        sys::run_once(self.lister.as_fd(), &[])?;
        Ok(listing.get(&0, 0)?.0)
    }

    pub fn get(&self, attachment: u32) -> Result<Roster> {
        Ok(lock(&self.rosters).get(&attachment, 0)?.0)
    }

    pub fn set(&self, attachment: u32, roster: Roster) -> Result<()> {
        Ok(lock(&self.rosters).insert(attachment, Plain(roster), 0)?)
    }

    pub fn remove(&self, attachment: u32) {
        let _ = lock(&self.rosters).remove(&attachment);
    }
}
